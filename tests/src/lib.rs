//! The simulated driver, and the harness that runs C clients against it.
