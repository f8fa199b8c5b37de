//! The NVML library, on NVIDIA's real headers and libraries.
