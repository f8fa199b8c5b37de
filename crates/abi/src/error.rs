//! The names of `CUresult`'s values.

use core::ffi::CStr;

// Each of `ERRORS` is a code and the offsets in `TEXT` of its name and its description.
include!(concat!(env!("OUT_DIR"), "/errors.rs"));

/// The enumerator of `code`: `CUDA_ERROR_NO_DEVICE`.
pub fn name(code: u32) -> Option<&'static CStr> {
    text(find(code)?.1)
}

/// The enumerator of `code` as words: `no device`.
pub fn description(code: u32) -> Option<&'static CStr> {
    text(find(code)?.2)
}

fn find(code: u32) -> Option<(u16, u16, u16)> {
    ERRORS.iter().copied().find(|&(value, ..)| u32::from(value) == code)
}

fn text(offset: u16) -> Option<&'static CStr> {
    CStr::from_bytes_until_nul(TEXT.as_bytes().get(offset.into()..)?).ok()
}
