//! Trampolines, slots, look-up and runtime for a library that stands before another.

#![no_std]
