//! The driver API in Rust, generated from a table by `build/bindings.rs`.

#![allow(dead_code, non_camel_case_types, non_upper_case_globals, clippy::upper_case_acronyms)]

use core::ffi::{c_char, c_void};

include!(concat!(env!("OUT_DIR"), "/types.rs"));

/// Each entry point as the program would call it: through its slot, so it may be adapted too.
///
/// Each is as unsafe as the C function. The slot holds a function of that prototype.
#[allow(clippy::too_many_arguments, clippy::undocumented_unsafe_blocks)]
pub(crate) mod call {
    use core::mem::transmute;

    use cushim_abi::Symbol;

    use super::*;
    use crate::{Address, slots};

    include!(concat!(env!("OUT_DIR"), "/calls.rs"));
}
