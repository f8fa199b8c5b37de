//! The video and OptiX libraries, with real programs and real drivers.
