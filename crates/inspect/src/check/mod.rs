//! Judges files: the oldest driver that each needs, and its verdict on a given driver and GPU.

mod finding;
mod floor;
mod kernels;
mod oldest;

pub use crate::check::finding::{Finding, Topic, Verdict};
pub use crate::check::floor::{Bound, Cause, Floor, Mode};
pub use crate::check::oldest::{Oldest, floors};
