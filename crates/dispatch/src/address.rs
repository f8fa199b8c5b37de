//! What a slot holds, and a look-up gives.

/// The address of a function, whatever its prototype.
pub type Address = *mut core::ffi::c_void;
