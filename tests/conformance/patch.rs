//! `cuda-shim patch` on real libraries and wheels.
