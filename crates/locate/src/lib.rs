//! Finds and loads the host's driver.
//!
//! This crate runs inside other people's processes, so it uses no `std`, takes no lock, starts no
//! thread and survives any bytes in the files that it inspects. Paths are bytes throughout.
//!
//! [`load`] is all that the library needs. `doctor` and `run` look at its parts: a [`Search`] of a
//! [`Host`] judges each [`Candidate`] from its file, and [`companions`] says what else to load.

#![no_std]
#![cfg_attr(not(test), warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]

extern crate alloc;

mod bytes;
pub mod cache;
mod candidate;
pub mod companions;
pub mod elf;
mod fs;
pub mod host;
pub mod libraries;
mod loader;
pub mod note;
mod places;
pub mod process;
mod search;

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, Ordering};

pub use crate::candidate::{Candidate, Driver, Fit, Flaw};
use crate::companions::Provided;
pub use crate::elf::is_stub_code;
pub use crate::host::Host;
pub use crate::libraries::DriverLibrary;
pub use crate::loader::has_token;
pub use crate::places::Source;
pub use crate::search::Search;

/// The name by which programs ask for the driver.
pub const DRIVER_SONAME: &str = "libcuda.so.1";

/// The driver, loaded for good.
#[derive(Debug)]
pub struct Loaded {
    /// From `dlopen`.
    pub handle: NonNull<c_void>,
    pub path: CString,
    pub companions: Vec<Provided>,
}

/// Loads this process's driver, or says in one line why there is none.
///
/// Several threads may be in here at once, and a driver's constructor may come back in. They agree
/// without a lock: each either sees the driver in the process or reaches the same file by the same
/// search, and the loader maps a file once.
pub fn load() -> Result<Loaded, String> {
    static ENTERED: AtomicBool = AtomicBool::new(false);
    let is_first = !ENTERED.swap(true, Ordering::Relaxed);

    let host = Host::current();
    let mut search = Search::new(&host);
    let loaded = search.load();
    if is_first {
        host.complaints.iter().for_each(|line| process::report(format_args!("{line}")));
        if host.is_logging {
            log(&search, loaded.as_ref());
        }
    }
    loaded.ok_or_else(|| search.why_none())
}

#[cold]
fn log(search: &Search<'_>, loaded: Option<&Loaded>) {
    process::report(format_args!("kernel module: {}", search.host.module()));
    for candidate in search.candidates() {
        process::report(format_args!("candidate {candidate}"));
    }
    let Some(loaded) = loaded else {
        return process::report(format_args!("{}", search.why_none()));
    };
    process::report(format_args!("using {}", loaded.path.as_bytes().escape_ascii()));
    for companion in &loaded.companions {
        process::report(format_args!("companion {companion}"));
    }
}
