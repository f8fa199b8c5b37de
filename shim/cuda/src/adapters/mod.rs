//! New entry points performed through older ones. `cushim_abi::ADAPTERS` lists them.
//!
//! An adapter is exact or it refuses: what the older calls cannot express gets [`REFUSED`] before
//! any side effect. It reaches the older calls through `call`, which has only the methods that its
//! row lists. They go through the slots, so adapters chain.
//!
//! # Safety
//!
//! An adapter asks of its caller what the entry point of its name asks: each pointer is null or
//! valid for what the documentation says, and each handle is one that the driver may be given.

#![allow(clippy::too_many_arguments, reason = "the prototypes are NVIDIA's")]

/// Returns from the adapter with the error of a call that fails.
macro_rules! attempt {
    ($call:expr) => {
        match $call {
            CUDA_SUCCESS => {}
            error => return error,
        }
    };
}

mod batch;
mod context;
mod edge;
mod executable;
mod kernel_node;
mod launch;
mod memory;
mod node;
mod proc_address;
mod stream;

use core::ffi::{c_char, c_void};
use core::{ptr, slice};

use cushim_abi::{Stream, Symbol};
use cushim_dispatch::Address;

use self::batch::*;
use self::context::*;
use self::edge::*;
use self::executable::*;
use self::kernel_node::*;
use self::launch::*;
use self::memory::*;
use self::node::*;
use self::proc_address::*;
use self::stream::*;
use crate::bind;
use crate::sys::*;

const REFUSED: CUresult = CUDA_ERROR_NOT_SUPPORTED;
const INVALID: CUresult = CUDA_ERROR_INVALID_VALUE;

/// The adapter of each symbol in the catalogue.
pub(crate) fn address(symbol: Symbol) -> Option<Address> {
    include!(concat!(env!("OUT_DIR"), "/adapters.rs"))
}

/// `error`, for entry points that say first whether the driver is initialised.
#[cold]
fn once_initialized(call: impl calls::cuCtxGetCurrent, error: CUresult) -> CUresult {
    // SAFETY: the pointer is to a temporary of the right type.
    attempt!(unsafe { call.cuCtxGetCurrent(&mut ptr::null_mut()) });
    error
}

/// Whether an entry point that an adapter needs only for some arguments is there.
fn is_available(call: impl Caller, symbol: Symbol) -> bool {
    let stream = if call.is_per_thread() { Stream::PerThread } else { Stream::Legacy };
    bind::working_target(symbol.in_mode(stream)).is_some()
}

/// A C array as a slice. Null is only an empty one.
///
/// # Safety
///
/// `items` is null, or valid for `count` items for as long as the result is used.
unsafe fn array<'a, T>(items: *const T, count: usize) -> Option<&'a [T]> {
    match count {
        0 => Some(&[]),
        _ if items.is_null() => None,
        // SAFETY: it is not null, so it is valid for `count` items.
        _ => Some(unsafe { slice::from_raw_parts(items, count) }),
    }
}

/// Writes an output that the caller may have declined.
///
/// # Safety
///
/// `out` is null or valid.
unsafe fn put<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: it is not null, so it is valid.
        unsafe { out.write(value) }
    }
}
