//! The second ring: NVIDIA's real files, other architectures, Nix and packages.

mod aarch64;
mod check;
mod discovery;
mod gencode;
mod guide;
mod header;
mod install;
mod library;
mod nix;
mod nvcc;
mod packages;
mod patch;
mod tables;
