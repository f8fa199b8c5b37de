//! Edits the files of a tree: search paths and dependencies, the move to the shim, and recipes.
//!
//! Everything that can be refused beforehand is: the [`Request`], its recipes, their libraries and
//! the files that it names. After that each file stands alone, and is replaced whole or not at all.
//! Nothing here prints.

mod lib_dirs;
mod outcome;
mod paths;
mod pins;
mod python;
pub mod recipe;
mod replace;
mod request;
mod run;
mod use_shim;

pub use crate::outcome::{Change, Patched, Verdict};
pub use crate::request::Request;
pub use crate::run::run;
