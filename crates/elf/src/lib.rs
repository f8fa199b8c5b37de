//! Reads and edits the dynamic section of ELF files.
