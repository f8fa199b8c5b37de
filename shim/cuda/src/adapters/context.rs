//! Contexts.

use core::ptr;

use super::{INVALID, REFUSED, once_initialized};
use crate::sys::*;

pub(super) unsafe fn cuCtxCreate_v4(
    call: impl row::cuCtxCreate_v4,
    context: *mut CUcontext,
    params: *mut CUctxCreateParams,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        let (affinity, count) = match params.as_ref() {
            None => (ptr::null_mut(), 0),
            Some(params) if !params.cigParams.is_null() => return REFUSED,
            Some(params) => (params.execAffinityParams, params.numExecAffinityParams),
        };
        call.cuCtxCreate_v3(context, affinity, count, flags, device)
    }
}

pub(super) unsafe fn cuCtxCreate_v3(
    call: impl row::cuCtxCreate_v3,
    context: *mut CUcontext,
    affinity: *mut CUexecAffinityParam,
    count: i32,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    match count {
        // SAFETY: the older calls ask no more of these arguments than this entry point does.
        ..=0 => unsafe { call.cuCtxCreate_v2(context, flags, device) },
        _ if affinity.is_null() => once_initialized(call, INVALID),
        _ => REFUSED,
    }
}

pub(super) unsafe fn cuCtxGetDevice_v2(
    call: impl row::cuCtxGetDevice_v2,
    device: *mut CUdevice,
    context: CUcontext,
) -> CUresult {
    // SAFETY: `context` is null or a context.
    unsafe { within(call, context, || call.cuCtxGetDevice(device)) }
}

pub(super) unsafe fn cuCtxSynchronize_v2(
    call: impl row::cuCtxSynchronize_v2,
    context: CUcontext,
) -> CUresult {
    // SAFETY: `context` is null or a context.
    unsafe { within(call, context, || call.cuCtxSynchronize()) }
}

/// Runs `work` with `context` current, or the current one for null, and leaves the thread's stack
/// of contexts as it was whatever the result.
///
/// # Safety
///
/// `context` is null or a context.
pub(super) unsafe fn within(
    call: impl calls::cuCtxPushCurrent_v2 + calls::cuCtxPopCurrent_v2,
    context: CUcontext,
    work: impl FnOnce() -> CUresult,
) -> CUresult {
    if context.is_null() {
        return work();
    }
    // SAFETY: `context` is a context. The pop's pointer is to a temporary of the right type.
    unsafe {
        attempt!(call.cuCtxPushCurrent_v2(context));
        let result = work();
        let popped = call.cuCtxPopCurrent_v2(&mut ptr::null_mut());
        attempt!(result);
        popped
    }
}
