//! gencode.
