//! Contexts.

use core::ptr;

use super::{INVALID, REFUSED, once_initialized};
use crate::sys::*;

pub(super) unsafe extern "C" fn cuCtxCreate_v4(
    context: *mut CUcontext,
    params: *mut CUctxCreateParams,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        let (affinity, count) = match params.as_ref() {
            None => (ptr::null_mut(), 0),
            Some(it) if !it.cigParams.is_null() => return REFUSED,
            Some(it) => (it.execAffinityParams, it.numExecAffinityParams),
        };
        call::cuCtxCreate_v3(context, affinity, count, flags, device)
    }
}

pub(super) unsafe extern "C" fn cuCtxCreate_v3(
    context: *mut CUcontext,
    affinity: *mut CUexecAffinityParam,
    count: i32,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    match count {
        // SAFETY: the caller's.
        ..=0 => unsafe { call::cuCtxCreate_v2(context, flags, device) },
        _ if affinity.is_null() => once_initialized(INVALID),
        _ => REFUSED,
    }
}

pub(super) unsafe extern "C" fn cuCtxGetDevice_v2(
    device: *mut CUdevice,
    context: CUcontext,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe { within(context, || call::cuCtxGetDevice(device)) }
}

pub(super) unsafe extern "C" fn cuCtxSynchronize_v2(context: CUcontext) -> CUresult {
    // SAFETY: the caller's.
    unsafe { within(context, || call::cuCtxSynchronize()) }
}

/// Runs `work` with `context` current, or the current one for null, and leaves the thread's stack
/// of contexts as it was whatever the result.
///
/// # Safety
///
/// `context` is null or a context.
unsafe fn within(context: CUcontext, work: impl FnOnce() -> CUresult) -> CUresult {
    if context.is_null() {
        return work();
    }
    // SAFETY: the caller's. The pop's pointer is to a temporary of the right type.
    unsafe {
        attempt!(call::cuCtxPushCurrent_v2(context));
        let result = work();
        let popped = call::cuCtxPopCurrent_v2(&mut ptr::null_mut());
        attempt!(result);
        popped
    }
}
