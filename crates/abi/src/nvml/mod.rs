//! Every function of NVML, which drivers have it, and how it is routed.
//!
//! An NVML at hand is asked what it has, and [`route`](crate::route()) decides as it does for the
//! driver API.

mod adapters;
mod route;
mod symbol;

use core::ffi::CStr;

pub use self::adapters::{ADAPTERS, Adapter, NOT_ADAPTED};
pub use self::route::{Route, oldest_driver, route_on};
pub use self::symbol::{NEWEST, Symbol, versions};
use crate::error::Errors;

const ERRORS: Errors = include!(concat!(env!("OUT_DIR"), "/nvml_errors.rs"));

/// The enumerator of an `nvmlReturn_t` as words: `driver not loaded`.
pub fn error_description(code: u32) -> Option<&'static CStr> {
    ERRORS.description(code)
}
