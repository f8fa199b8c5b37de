//! Adapters.

use core::ffi::{c_char, c_void};

use cushim_abi::Symbol;

use crate::Address;
use crate::proc_address::{cuGetProcAddress, cuGetProcAddress_v2};
use crate::sys::*;

/// The adapter of each symbol in the catalogue.
pub(crate) fn address(symbol: Symbol) -> Option<Address> {
    include!(concat!(env!("OUT_DIR"), "/adapters.rs"))
}

unsafe extern "C" fn cuCtxCreate_v4(
    context: *mut CUcontext,
    params: *mut CUctxCreateParams,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    // SAFETY: the caller's arguments.
    unsafe {
        match params.as_ref() {
            None => call::cuCtxCreate_v3(context, core::ptr::null_mut(), 0, flags, device),
            Some(it) if it.cigParams.is_null() => call::cuCtxCreate_v3(
                context,
                it.execAffinityParams,
                it.numExecAffinityParams,
                flags,
                device,
            ),
            Some(_) => CUDA_ERROR_NOT_SUPPORTED,
        }
    }
}

unsafe extern "C" fn cuCtxCreate_v3(
    context: *mut CUcontext,
    _: *mut CUexecAffinityParam,
    count: i32,
    flags: u32,
    device: CUdevice,
) -> CUresult {
    if count != 0 {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    // SAFETY: the caller's arguments.
    unsafe { call::cuCtxCreate_v2(context, flags, device) }
}
