//! packages.
