//! The library: one source, linked as `libcuda_shim.so.1` and as the stand-in `libcuda.so.1`.
//!
//! Each export jumps through a slot (`slots`). On first use the slot is bound
//! (`bind`) to the driver's function (`driver`), to an adapter (`adapters`), or to a refusal.
//! The few entry points that take a kernel image are wrapped (`kernels`).
//!
//! Invariant: nothing here takes a lock, starts a thread, or prints unless asked. Whatever is set
//! up lazily may be set up by several threads at once, and all of them get the same result.

// `dist` builds with `panic = "abort"`, which leaves the standard library out.
#![cfg_attr(panic = "abort", no_std)]
// Entry points, and their types and fields, keep the names that NVIDIA's documentation uses.
#![allow(non_snake_case)]

extern crate alloc;

mod adapters;
mod bind;
mod cap;
mod control;
mod driver;
mod front;
mod kernels;
mod no_driver;
mod slots;
#[cfg(stand_in)]
mod stand_in;
mod sys;

cushim_dispatch::runtime!();

// Loading the library loads the driver, so that whoever opens `libcuda.so.1` by name afterwards,
// as cudart does, gets that same one.
cushim_dispatch::constructor!({
    _ = bind::driver();
    #[cfg(stand_in)]
    stand_in::update();
});
