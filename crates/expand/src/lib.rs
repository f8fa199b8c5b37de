//! Expands a table into a library's exports and typed bindings, at build time.
