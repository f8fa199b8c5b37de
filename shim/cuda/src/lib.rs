//! The library: one source, linked as `libcuda_shim.so.1` and as the stand-in `libcuda.so.1`.
//!
//! Each export jumps through a slot ([`slots`], [`arch`]). On first use the slot is bound
//! ([`bind`]) to the driver's function ([`driver`]), to an adapter ([`adapters`]), or to a refusal.
//!
//! Invariant: nothing here takes a lock, starts a thread, or prints unless asked. Whatever is set
//! up lazily may be set up by several threads at once, and all of them get the same result.

// `dist` builds with `panic = "abort"`, which leaves the standard library out.
#![cfg_attr(panic = "abort", no_std)]
// Entry points, and their types and fields, keep the names that NVIDIA's documentation uses.
#![allow(non_snake_case)]

extern crate alloc;

#[macro_use]
mod arch;

mod adapters;
mod bind;
mod control;
mod driver;
mod lookup;
mod no_driver;
mod proc_address;
#[cfg(panic = "abort")]
mod runtime;
mod slots;
mod sys;

/// The address of a function, whatever its prototype.
type Address = *mut core::ffi::c_void;

mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

/// Loading the library loads the driver, so that whoever opens `libcuda.so.1` by name afterwards,
/// as cudart does, gets that same one.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn load_driver() {
        _ = driver::get();
        #[cfg(panic = "abort")]
        runtime::close_arena();
    }
    load_driver
};
