//! Edits trees of ELF files: search paths, the shim and recipes.
