//! Every entry point of every toolkit, and how each is routed.
