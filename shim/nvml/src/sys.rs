//! NVML in Rust, generated from a table by `cushim_expand`.

#![allow(dead_code, non_camel_case_types, non_upper_case_globals, clippy::upper_case_acronyms)]

use core::ffi::{c_char, c_void};

include!(concat!(env!("OUT_DIR"), "/types.rs"));

include!(concat!(env!("OUT_DIR"), "/calls.rs"));
