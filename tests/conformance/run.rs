//! `run`, with real programs and real drivers.
