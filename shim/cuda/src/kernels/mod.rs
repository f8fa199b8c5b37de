//! Kernel images on their way to the driver. `docs/kernels.md` has the rules.
//!
//! [`wrappers`] stand before the entry points that take an image. They ask [`image`] for a copy,
//! which `cushim_fatbin` decides on and makes for the driver and the GPUs that [`target`] knows.
//!
//! Invariant: the driver gets the caller's own arguments, unless it takes a copy without an error.

mod file;
mod image;
mod load;
mod retained;
mod target;
mod wrappers;

pub(crate) use self::wrappers::wrapper;
