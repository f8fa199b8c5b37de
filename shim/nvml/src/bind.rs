//! Decides, once, where an export leads.

use core::ffi::c_char;

use cushim_abi::nvml::{Route, Symbol, error_description};
use cushim_dispatch::{Address, Exports, RacyOnce, keeping_errno};
use cushim_locate::libraries::NVML;
use cushim_locate::{process, rest};

use crate::adapters;
use crate::slots::SLOTS;
use crate::sys::*;

/// The host's NVML, loaded once and kept for good.
pub(crate) fn host() -> Option<&'static Exports> {
    static HOST: RacyOnce<Option<Exports>> = RacyOnce::new();
    let load = || {
        let handle = rest::make_available(&NVML, NVML.link_name.as_bytes())?;
        // SAFETY: the handle is from `dlopen`, and is never closed.
        Some(unsafe { Exports::of(handle) })
    };
    HOST.get_or_init(|| keeping_errno(load)).as_ref()
}

/// Called by the resolver with the index that a lazy stub gave it.
pub(crate) extern "C" fn first_use(index: u32) -> Address {
    let Some(symbol) = Symbol::from_index(index as usize) else { return not_found as Address };
    let (target, route) = choose(symbol);
    if SLOTS.bind(symbol.index(), target) && process::is_logging() {
        keeping_errno(|| process::report(format_args!("{symbol}: {route}")));
    }
    target
}

fn choose(symbol: Symbol) -> (Address, &'static str) {
    let Some(host) = host() else {
        let is_text = symbol == Symbol::nvmlErrorString;
        return (
            if is_text { error_string as Address } else { not_loaded as Address },
            "no driver",
        );
    };
    let find = |symbol: Symbol| host.find(symbol.c_name());
    let route = cushim_abi::route(symbol, &|symbol| find(symbol).is_some());
    let target = match route {
        Route::Native => find(symbol),
        Route::Adapted(_) => adapters::address(symbol),
        Route::Unavailable => None,
    };
    (target.unwrap_or(not_found as Address), route.name())
}

// These two serve every prototype, as the caller cleans up the arguments on both architectures.

extern "C" fn not_found() -> nvmlReturn_t {
    NVML_ERROR_FUNCTION_NOT_FOUND
}

extern "C" fn not_loaded() -> nvmlReturn_t {
    NVML_ERROR_DRIVER_NOT_LOADED
}

extern "C" fn error_string(code: nvmlReturn_t) -> *const c_char {
    error_description(code).unwrap_or(c"unknown error").as_ptr()
}
