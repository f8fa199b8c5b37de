//! The catalogue of adapters. The library's build fails unless it implements each of them.

use crate::Symbol;

/// An entry point that the library can perform through older ones.
#[derive(Debug, PartialEq, Eq)]
pub struct Adapter {
    /// The legacy-stream symbol. Its per-thread twin, if it has one, is adapted likewise.
    pub symbol: Symbol,
    /// What it cannot do without.
    pub through: &'static [Symbol],
    /// The arguments that it answers with `CUDA_ERROR_NOT_SUPPORTED`, in words; empty if none.
    pub refuses: &'static str,
    pub proof: Proof,
}

/// How an adapter was shown to do what the entry point does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// `tests/gpu` compares it with the real entry point on a GPU.
    Gpu,
    /// No driver at hand has the entry point, so only the simulated driver has seen it run.
    Simulation,
}

pub static ADAPTERS: &[Adapter] = &[
    Adapter {
        symbol: Symbol::cuCtxCreate_v3,
        through: &[Symbol::cuCtxCreate_v2],
        refuses: "execution affinity",
        proof: Proof::Gpu,
    },
    Adapter {
        symbol: Symbol::cuCtxCreate_v4,
        through: &[Symbol::cuCtxCreate_v3],
        refuses: "a CIG context",
        proof: Proof::Gpu,
    },
    Adapter {
        symbol: Symbol::cuGetProcAddress,
        through: &[Symbol::cuDriverGetVersion],
        refuses: "",
        proof: Proof::Gpu,
    },
    Adapter {
        symbol: Symbol::cuGetProcAddress_v2,
        through: &[Symbol::cuGetProcAddress],
        refuses: "",
        proof: Proof::Gpu,
    },
];

/// The entry points that were considered and have no exact adapter, each with the reason.
pub static NOT_ADAPTED: &[(Symbol, &str)] = &[];
