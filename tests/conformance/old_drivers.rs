//! The library and `check` on NVIDIA's real drivers from 450 to 550.
