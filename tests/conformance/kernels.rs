//! Kernel images, as old toolkits' own compilers and tools see them.
