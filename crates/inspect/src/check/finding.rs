//! What `check` finds, and how bad it is.

use serde::Serialize;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Runs,
    Unknown,
    /// It fails as it stands, and `patch --use-shim` cures that.
    RunsWithShim,
    WillNotRun,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub topic: Topic,
    /// What the file's verdict would be for this finding alone. For a warning it is `Runs`.
    pub verdict: Verdict,
    pub message: String,
    /// Whether healthy packages have this too, so that it does not count against one.
    #[serde(rename = "ordinary")]
    pub is_ordinary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Import,
    Cudart,
    Gpu,
    Kernels,
    RunTimeLookup,
    RunTimeCompilation,
    MissingLink,
    StubDirectory,
    HardDependency,
    Rpath,
    MissingDependency,
    MissingSymbol,
    TwoCudarts,
}

impl Verdict {
    pub fn fails(self) -> bool {
        self >= Verdict::RunsWithShim
    }
}

impl Finding {
    /// Names in `message` come from the file, so it is made safe to print here.
    pub fn new(topic: Topic, verdict: Verdict, message: String) -> Finding {
        Finding { topic, verdict, message: crate::text::printable(message), is_ordinary: false }
    }

    pub(super) fn ordinary_if(self, is_ordinary: bool) -> Finding {
        Finding { is_ordinary, ..self }
    }
}
