//! The two things that the library touches of its host process: variables and stderr.

use alloc::ffi::CString;
use alloc::format;
use core::ffi::{CStr, c_char};
use core::fmt;

use cushim_version::ApiVersion;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// The value of a variable, unless it is empty or the process is in secure mode.
pub fn variable(name: &CStr) -> Option<CString> {
    // SAFETY: `name` is a C string.
    let value = unsafe { secure_getenv(name.as_ptr()) };
    // SAFETY: a result that is not null is a C string, and it is copied at once.
    let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?;
    (!value.is_empty()).then(|| value.into())
}

/// The value of a variable that holds a version. A malformed one is reported and ignored.
pub fn version(name: &CStr) -> Option<ApiVersion> {
    let value = variable(name)?;
    let parsed = value.to_string_lossy().parse();
    let name = name.to_string_lossy();
    parsed.map_err(|error| report(format_args!("ignoring {name}={value:?}: {error}"))).ok()
}

/// Whether `CUDA_SHIM_LOG` asks for a log.
pub fn is_logging() -> bool {
    variable(c"CUDA_SHIM_LOG").is_some_and(|value| value.as_bytes() == b"1")
}

/// Writes a line to stderr, in one piece so that threads do not interleave.
pub fn report(message: fmt::Arguments<'_>) {
    let line = format!("cuda-shim: {message}\n");
    // SAFETY: the pointer and the length describe `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
