//! Writes a declarations-only header from a table.
//!
//! The guards and the switches are spelt as NVIDIA spells them, because programs test and set
//! them, and so that these headers and NVIDIA's others can meet in one translation unit.

mod cuda;
mod nvml;
mod parts;
mod types;

pub use self::cuda::render_typedefs;
use crate::{Api, Table};

/// The main header of the table's API, `cuda.h` or `nvml.h`, for C and C++.
pub fn render(table: &Table) -> String {
    match table.api {
        Api::Cuda => cuda::render(table),
        Api::Nvml => nvml::render(table),
    }
}
