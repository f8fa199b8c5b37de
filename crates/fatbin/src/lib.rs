//! Reads the entries of CUDA fat binaries.
