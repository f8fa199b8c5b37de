//! What the exports do on a host with no driver.

use core::ffi::{CStr, c_char, c_int};
use core::ptr;

use cushim_abi::{Symbol, error};
use cushim_dispatch::Address;

use crate::sys::*;

pub(crate) fn target(symbol: Symbol) -> Address {
    match symbol {
        Symbol::cuInit => no_device as Address,
        Symbol::cuDriverGetVersion => driver_version as Address,
        Symbol::cuGetErrorName => error_name as Address,
        Symbol::cuGetErrorString => error_string as Address,
        _ => not_initialized as Address,
    }
}

extern "C" fn no_device() -> CUresult {
    CUDA_ERROR_NO_DEVICE
}

extern "C" fn not_initialized() -> CUresult {
    CUDA_ERROR_NOT_INITIALIZED
}

unsafe extern "C" fn driver_version(version: *mut c_int) -> CUresult {
    if version.is_null() {
        return CUDA_ERROR_INVALID_VALUE;
    }
    // SAFETY: the API asks for a valid pointer.
    unsafe { version.write(0) };
    CUDA_SUCCESS
}

unsafe extern "C" fn error_name(code: CUresult, out: *mut *const c_char) -> CUresult {
    // SAFETY: the API asks for a valid pointer.
    unsafe { answer(error::name(code), out) }
}

unsafe extern "C" fn error_string(code: CUresult, out: *mut *const c_char) -> CUresult {
    let text = match code {
        CUDA_ERROR_NO_DEVICE => Some(c"no CUDA driver was found; `cuda-shim doctor` says why"),
        _ => error::description(code),
    };
    // SAFETY: the API asks for a valid pointer.
    unsafe { answer(text, out) }
}

/// As a real driver does, it answers an unknown code with a null string and an error.
///
/// # Safety
///
/// `out` is null or valid.
unsafe fn answer(text: Option<&'static CStr>, out: *mut *const c_char) -> CUresult {
    if out.is_null() {
        return CUDA_ERROR_INVALID_VALUE;
    }
    // SAFETY: it is not null, so it is valid.
    unsafe { out.write(text.map_or(ptr::null(), CStr::as_ptr)) };
    if text.is_some() { CUDA_SUCCESS } else { CUDA_ERROR_INVALID_VALUE }
}
