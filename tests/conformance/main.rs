//! The second ring: NVIDIA's real files, other architectures, Nix and packages.

mod patch;
