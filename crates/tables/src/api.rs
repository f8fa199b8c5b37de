//! The APIs that have tables.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One of the driver's C interfaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// The driver API, of `libcuda.so.1`.
    #[default]
    Cuda,
    /// The management library, `libnvidia-ml.so.1`.
    Nvml,
}

impl Api {
    pub const ALL: [Api; 2] = [Api::Cuda, Api::Nvml];

    /// What `--api` calls it.
    pub const fn name(self) -> &'static str {
        match self {
            Api::Cuda => "cuda",
            Api::Nvml => "nvml",
        }
    }

    /// The header that a program includes.
    pub const fn header(self) -> &'static str {
        match self {
            Api::Cuda => "cuda.h",
            Api::Nvml => "nvml.h",
        }
    }

    /// The enum of its error codes, which nearly every function returns.
    pub const fn status_type(self) -> &'static str {
        match self {
            Api::Cuda => "CUresult",
            Api::Nvml => "nvmlReturn_t",
        }
    }

    /// Where its tables are, below the root of the checkout.
    pub const fn directory(self) -> &'static str {
        match self {
            Api::Cuda => "symbols",
            Api::Nvml => "symbols/nvml",
        }
    }
}

impl FromStr for Api {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Api, &'static str> {
        let api = Api::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(text));
        api.ok_or("expected cuda or nvml")
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
