//! The toolkits that `--ctk` names.

use std::fmt;
use std::str::FromStr;

use cushim_version::ToolkitVersion;
use semver::{Version, VersionReq};

#[derive(Clone, Debug)]
pub(super) enum Toolkits {
    One(ToolkitVersion),
    /// Toolkit 13.2 counts as version 13.2.0.
    Range(VersionReq),
}

impl Toolkits {
    pub(super) const ALL: Toolkits = Toolkits::Range(VersionReq::STAR);

    pub(super) fn contains(&self, ctk: ToolkitVersion) -> bool {
        match self {
            Toolkits::One(one) => *one == ctk,
            Toolkits::Range(range) => {
                range.matches(&Version::new(ctk.api().major().into(), ctk.api().minor().into(), 0))
            }
        }
    }
}

impl FromStr for Toolkits {
    type Err = String;

    fn from_str(text: &str) -> Result<Toolkits, String> {
        // To semver a bare version is a range too, so a range must show that it is one.
        let is_range = text.contains(['<', '>', '=', '^', '~', '*', ',']) || text.ends_with(".x");
        if is_range {
            let range = text.parse().map(Toolkits::Range);
            range.map_err(|error| format!("{error}; expected a range such as '>=12.4, <13'"))
        } else {
            let one = text.parse().map(Toolkits::One);
            one.map_err(|error| format!("{error}, or a range such as '>=13.0'"))
        }
    }
}

impl fmt::Display for Toolkits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Toolkits::One(ctk) => ctk.fmt(f),
            Toolkits::Range(range) => range.fmt(f),
        }
    }
}
