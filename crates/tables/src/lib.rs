//! The format of `symbols/<ctk>.json`: what one toolkit's headers say about one [`Api`].
//!
//! C types are strings in C's own syntax for a type name: `CUdeviceptr *`, `unsigned char[64]`,
//! `void (*)(void *)`. [`declare`] puts a name into one.

mod api;
mod committed;
mod fields;
pub mod header;
mod json;
mod table;

pub use crate::api::Api;
pub use crate::committed::{committed, newest, toolkits};
pub use crate::table::{
    Constant, Definition, EntryPoint, Enumerator, FORMAT, Field, FunctionMacro, Param, Record,
    Stream, Table, Type, declare,
};
