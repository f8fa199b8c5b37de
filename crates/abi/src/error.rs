//! The names of `CUresult`'s values.

use core::ffi::CStr;

const CUDA: Errors = include!(concat!(env!("OUT_DIR"), "/cuda_errors.rs"));

/// The enumerator of `code`: `CUDA_ERROR_NO_DEVICE`.
pub fn name(code: u32) -> Option<&'static CStr> {
    CUDA.text_at(CUDA.find(code)?.1)
}

/// The enumerator of `code` as words: `no device`.
pub fn description(code: u32) -> Option<&'static CStr> {
    CUDA.description(code)
}

/// The error codes of one API.
#[derive(Clone, Copy)]
pub(crate) struct Errors {
    pub(crate) text: &'static str,
    /// Each is a code, and the offsets in `text` of its name and its description.
    pub(crate) codes: &'static [(u16, u16, u16)],
}

impl Errors {
    #[inline]
    pub(crate) fn description(self, code: u32) -> Option<&'static CStr> {
        self.text_at(self.find(code)?.2)
    }

    #[inline]
    fn find(self, code: u32) -> Option<(u16, u16, u16)> {
        self.codes.iter().copied().find(|&(value, ..)| u32::from(value) == code)
    }

    #[inline]
    fn text_at(self, offset: u16) -> Option<&'static CStr> {
        CStr::from_bytes_until_nul(self.text.as_bytes().get(offset.into()..)?).ok()
    }
}
