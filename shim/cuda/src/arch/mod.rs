//! The trampolines. Each architecture supplies:
//!
//! - `export!(name)`: an export that jumps through its slot;
//! - `trap!()`: an instruction that ends the process;
//! - `lazy_stubs`: for each symbol [`LAZY_STUB_SIZE`] bytes that pass its index to a resolver. The
//!   resolver saves the argument registers, calls [`crate::bind::first_use`] and jumps to its result.
//!
//! No trampoline touches the stack that its target sees, so prototypes do not matter to them.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[macro_use]
mod native;

pub(crate) use self::native::lazy_stubs;

pub(crate) const LAZY_STUB_SIZE: usize = 16;
