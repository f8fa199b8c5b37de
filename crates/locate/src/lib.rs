//! Finds and loads the host's driver.
//!
//! This crate runs inside other people's processes, so it uses no `std`, takes no lock and starts
//! no thread.

#![no_std]

extern crate alloc;

pub mod process;

use alloc::ffi::CString;
use alloc::string::String;
use core::ffi::c_void;
use core::ptr::NonNull;

/// The driver, loaded for good.
#[derive(Debug)]
pub struct Loaded {
    /// From `dlopen`.
    pub handle: NonNull<c_void>,
    pub path: CString,
}

/// Loads this process's driver, or says in one line why there is none.
///
/// Several threads may be in here at once, and a driver's constructor may come back in.
pub fn load() -> Result<Loaded, String> {
    let path = process::variable(c"CUDA_SHIM_DRIVER").unwrap_or(c"libcuda.so.1".into());
    // SAFETY: `path` is a C string, and running a driver's constructors is what is asked for.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE) };
    NonNull::new(handle).map(|handle| Loaded { handle, path }).ok_or("no driver was found".into())
}
