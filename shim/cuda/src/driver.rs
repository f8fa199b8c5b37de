//! The process's driver: loaded once, and kept for good.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use core::mem;
use core::sync::atomic::{AtomicU32, Ordering};

use cushim_abi::{Route, Symbol};
use cushim_dispatch::{Exports, RacyOnce, keeping_errno};
use cushim_locate::process;
use cushim_version::ApiVersion;

use crate::Address;
use crate::sys::{CUDA_ERROR_NOT_SUPPORTED, CUDA_SUCCESS, CUresult};

pub(crate) struct Driver {
    pub(crate) path: CString,
    pub(crate) exports: Exports,
    /// `CUDA_SHIM_MAX_DRIVER`.
    cap: Option<ApiVersion>,
    /// Zero until the driver has been asked.
    version: AtomicU32,
}

struct State {
    /// The driver, or why there is none.
    driver: Result<Driver, CString>,
    is_logging: bool,
}

static STATE: RacyOnce<State> = RacyOnce::new();

/// The driver, or why there is none.
pub(crate) fn get() -> Result<&'static Driver, &'static CStr> {
    state().driver.as_ref().map_err(CString::as_c_str)
}

pub(crate) fn is_logging() -> bool {
    state().is_logging
}

/// Threads that race here have all loaded the same driver.
fn state() -> &'static State {
    STATE.get_or_init(|| keeping_errno(State::new))
}

impl State {
    #[cold]
    fn new() -> State {
        let cap = process::version(c"CUDA_SHIM_MAX_DRIVER");
        let driver = cushim_locate::load().map(|loaded| Driver {
            // SAFETY: the handle is from `dlopen`, and is never closed.
            exports: unsafe { Exports::of(loaded.handle) },
            path: loaded.path,
            cap,
            version: AtomicU32::new(0),
        });
        // SAFETY: it has no precondition. The program must not find our failures there.
        unsafe { libc::dlerror() };
        let driver = driver.map_err(|reason| CString::new(reason).unwrap_or_default());
        State { driver, is_logging: process::is_logging() }
    }
}

impl Driver {
    /// The driver's function of exactly that name, unless the cap hides it.
    pub(crate) fn export(&self, symbol: Symbol) -> Option<Address> {
        let is_hidden = self.cap.is_some_and(|cap| symbol.introduced() > cap);
        if is_hidden { None } else { self.exports.find(symbol.c_name()) }
    }

    pub(crate) fn route(&self, symbol: Symbol) -> Route {
        cushim_abi::route(symbol, &|it| self.export(it).is_some())
    }

    pub(crate) fn is_capped(&self) -> bool {
        self.cap.is_some()
    }

    /// What `cuDriverGetVersion` gives the program. The driver is asked only when this is needed.
    pub(crate) fn version(&self) -> ApiVersion {
        let mut version = self.version.load(Ordering::Relaxed);
        if version == 0 {
            // SAFETY: the pointer is to a local of the right size.
            unsafe { self.ask_version((&raw mut version).cast()) };
            self.version.store(version, Ordering::Relaxed);
        }
        ApiVersion(version)
    }

    unsafe fn ask_version(&self, version: *mut c_int) -> CUresult {
        type GetVersion = unsafe extern "C" fn(*mut c_int) -> CUresult;
        let Some(function) = self.exports.find(Symbol::cuDriverGetVersion.c_name()) else {
            return CUDA_ERROR_NOT_SUPPORTED;
        };
        // SAFETY: that is the function's prototype, and it has written `version` if it succeeds.
        unsafe {
            let result = mem::transmute::<Address, GetVersion>(function)(version);
            if let (CUDA_SUCCESS, Some(cap)) = (result, self.cap) {
                *version = (*version).min(cap.0.cast_signed());
            }
            result
        }
    }
}

/// `cuDriverGetVersion` under `CUDA_SHIM_MAX_DRIVER`.
pub(crate) unsafe extern "C" fn capped_version(version: *mut c_int) -> CUresult {
    // SAFETY: the caller's pointer goes to the driver as it is.
    get().map_or(CUDA_ERROR_NOT_SUPPORTED, |driver| unsafe { driver.ask_version(version) })
}
