//! What a file uses of CUDA, where its dependencies resolve, and what driver it needs.
