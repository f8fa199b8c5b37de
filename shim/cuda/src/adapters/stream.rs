//! Streams, their captures, and events.

use core::ptr;

use cushim_abi::Symbol;

use super::context::within;
use super::edge::{default_edges, is_default};
use super::{INVALID, REFUSED, is_available, once_initialized, put};
use crate::sys::*;

/// `CU_STREAM_LEGACY`.
pub(super) const LEGACY_STREAM: CUstream = ptr::without_provenance_mut(1);
/// `CU_STREAM_PER_THREAD`.
const PER_THREAD_STREAM: CUstream = ptr::without_provenance_mut(2);

/// `stream` for a call that would not take the null handle for the per-thread stream.
pub(super) fn explicit(call: impl Caller, stream: CUstream) -> CUstream {
    if call.is_per_thread() && stream.is_null() { PER_THREAD_STREAM } else { stream }
}

/// Makes a call that a capture in global mode forbids on every other stream too, and is ruined by,
/// unless this thread is in relaxed mode.
pub(super) fn beside_captures(
    call: impl calls::cuThreadExchangeStreamCaptureMode,
    work: impl FnOnce() -> CUresult,
) -> CUresult {
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a local.
    let mut exchange = || unsafe { call.cuThreadExchangeStreamCaptureMode(&mut mode) };
    attempt!(exchange());
    let (result, restored) = (work(), exchange());
    attempt!(result);
    restored
}

/// Refuses a stream that is being captured, for entry points that a capture treats differently
/// from the older calls.
///
/// # Safety
///
/// `stream` is a handle that the driver may be given.
pub(super) unsafe fn require_no_capture(
    call: impl calls::cuStreamIsCapturing,
    stream: CUstream,
) -> CUresult {
    let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the driver may be given `stream`. The rest are locals.
    attempt!(unsafe { call.cuStreamIsCapturing(stream, &mut status) });
    if status == CU_STREAM_CAPTURE_STATUS_NONE { CUDA_SUCCESS } else { REFUSED }
}

pub(super) unsafe fn cuEventElapsedTime_v2(
    call: impl row::cuEventElapsedTime_v2,
    milliseconds: *mut f32,
    start: CUevent,
    end: CUevent,
) -> CUresult {
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The new
    // call is merely free not to report unrelated pending errors.
    unsafe { call.cuEventElapsedTime(milliseconds, start, end) }
}

pub(super) unsafe fn cuEventRecordWithFlags(
    call: impl row::cuEventRecordWithFlags,
    event: CUevent,
    stream: CUstream,
    flags: u32,
) -> CUresult {
    match flags {
        // SAFETY: the older calls ask no more of these arguments than this entry point does.
        CU_EVENT_RECORD_DEFAULT => unsafe { call.cuEventRecord(event, stream) },
        CU_EVENT_RECORD_EXTERNAL => REFUSED,
        _ => once_initialized(call, INVALID),
    }
}

pub(super) unsafe fn cuStreamGetCtx_v2(
    call: impl row::cuStreamGetCtx_v2,
    stream: CUstream,
    context: *mut CUcontext,
    green: *mut CUgreenCtx,
) -> CUresult {
    if context.is_null() && green.is_null() {
        return INVALID;
    }
    // SAFETY: the outputs are null or valid. The rest are locals.
    unsafe {
        // For a green context the new call gives the primary one, which the old calls cannot name
        // without retaining it. A driver that lacks this query has no green contexts.
        if is_available(call, Symbol::cuStreamGetGreenCtx) {
            let mut found = ptr::null_mut();
            attempt!(call.cuStreamGetGreenCtx(explicit(call, stream), &mut found));
            if !found.is_null() {
                return REFUSED;
            }
        }
        let mut found = ptr::null_mut();
        attempt!(call.cuStreamGetCtx(stream, &mut found));
        put(context, found);
        put(green, ptr::null_mut());
    }
    CUDA_SUCCESS
}

pub(super) unsafe fn cuStreamGetDevice(
    call: impl row::cuStreamGetDevice,
    stream: CUstream,
    device: *mut CUdevice,
) -> CUresult {
    if device.is_null() {
        return INVALID;
    }
    let (mut context, mut green) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The rest
    // are locals.
    unsafe {
        attempt!(require_no_capture(call, stream));
        attempt!(call.cuStreamGetCtx_v2(stream, &mut context, &mut green));
        within(call, context, || call.cuCtxGetDevice(device))
    }
}

pub(super) unsafe fn cuStreamGetCaptureInfo_v3(
    call: impl row::cuStreamGetCaptureInfo_v3,
    stream: CUstream,
    status: *mut CUstreamCaptureStatus,
    id: *mut u64,
    graph: *mut CUgraph,
    nodes: *mut *const CUgraphNode,
    edges: *mut *const CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    // SAFETY: the outputs are null or valid. The rest are locals. `status` is written when the call
    // succeeds.
    unsafe {
        if edges.is_null() {
            return call.cuStreamGetCaptureInfo_v2(stream, status, id, graph, nodes, count);
        }
        let mut own_count = 0;
        let count = if count.is_null() { &raw mut own_count } else { count };
        attempt!(call.cuStreamGetCaptureInfo_v2(stream, status, id, graph, nodes, count));
        if *status == CU_STREAM_CAPTURE_STATUS_ACTIVE {
            if nodes.is_null() {
                return INVALID;
            }
            let Some(data) = default_edges(*count) else { return CUDA_ERROR_OUT_OF_MEMORY };
            edges.write(if (*nodes).is_null() { ptr::null() } else { data });
        }
    }
    CUDA_SUCCESS
}

pub(super) unsafe fn cuStreamGetCaptureInfo_v2(
    call: impl row::cuStreamGetCaptureInfo_v2,
    stream: CUstream,
    status: *mut CUstreamCaptureStatus,
    id: *mut u64,
    graph: *mut CUgraph,
    nodes: *mut *const CUgraphNode,
    count: *mut usize,
) -> CUresult {
    // SAFETY: the outputs are null or valid. The rest are locals.
    unsafe {
        // The extra outputs mean nothing unless a capture is active, and then they cannot be had.
        if !(graph.is_null() && nodes.is_null() && count.is_null() || status.is_null()) {
            let mut found = CU_STREAM_CAPTURE_STATUS_NONE;
            if call.cuStreamGetCaptureInfo(stream, &mut found, &mut 0) == CUDA_SUCCESS
                && found == CU_STREAM_CAPTURE_STATUS_ACTIVE
            {
                return REFUSED;
            }
        }
        // The old call's documentation does not let `id` be null.
        let mut own_id = 0;
        call.cuStreamGetCaptureInfo(stream, status, if id.is_null() { &raw mut own_id } else { id })
    }
}

pub(super) unsafe fn cuStreamUpdateCaptureDependencies_v2(
    call: impl row::cuStreamUpdateCaptureDependencies_v2,
    stream: CUstream,
    nodes: *mut CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
    flags: u32,
) -> CUresult {
    // SAFETY: `edges` is null or has `count` items, and the rest is passed on.
    unsafe {
        if !is_default(edges, count) {
            return REFUSED;
        }
        call.cuStreamUpdateCaptureDependencies(stream, nodes, count, flags)
    }
}
