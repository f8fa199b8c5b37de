//! CUDA's three kinds of version, each a type of its own.

#![no_std]

use core::fmt;
use core::str::FromStr;

/// A version of the driver API as `cuDriverGetVersion` encodes it: 12020 is 12.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiVersion(pub u32);

/// A release of the toolkit, such as 13.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ToolkitVersion(pub ApiVersion);

/// A release of the driver, such as 595.45.04. Its leading zeros keep it from being a semver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverRelease {
    pub branch: u32,
    pub minor: u32,
    pub patch: Option<u32>,
}

/// The first driver branch of each API version.
const BRANCHES: &[(u32, ApiVersion)] = &[
    (410, ApiVersion::new(10, 0)),
    (418, ApiVersion::new(10, 1)),
    (440, ApiVersion::new(10, 2)),
    (450, ApiVersion::new(11, 0)),
    (455, ApiVersion::new(11, 1)),
    (460, ApiVersion::new(11, 2)),
    (465, ApiVersion::new(11, 3)),
    (470, ApiVersion::new(11, 4)),
    (495, ApiVersion::new(11, 5)),
    (510, ApiVersion::new(11, 6)),
    (515, ApiVersion::new(11, 7)),
    (520, ApiVersion::new(11, 8)),
    (525, ApiVersion::new(12, 0)),
    (530, ApiVersion::new(12, 1)),
    (535, ApiVersion::new(12, 2)),
    (545, ApiVersion::new(12, 3)),
    (550, ApiVersion::new(12, 4)),
    (555, ApiVersion::new(12, 5)),
    (560, ApiVersion::new(12, 6)),
    (565, ApiVersion::new(12, 7)),
    (570, ApiVersion::new(12, 8)),
    (575, ApiVersion::new(12, 9)),
    (580, ApiVersion::new(13, 0)),
    (590, ApiVersion::new(13, 1)),
    (595, ApiVersion::new(13, 2)),
];

impl ApiVersion {
    pub const fn new(major: u32, minor: u32) -> Self {
        ApiVersion(major * 1000 + minor * 10)
    }

    pub const fn major(self) -> u32 {
        self.0 / 1000
    }

    pub const fn minor(self) -> u32 {
        self.0 % 1000 / 10
    }

    /// The oldest driver branch that offers this version, if one is known.
    pub fn first_branch(self) -> Option<u32> {
        BRANCHES.iter().find(|&&(_, offered)| offered >= self).map(|&(branch, _)| branch)
    }
}

impl ToolkitVersion {
    pub const fn new(major: u32, minor: u32) -> Self {
        ToolkitVersion(ApiVersion::new(major, minor))
    }

    /// The toolkit's `CUDA_VERSION`.
    pub const fn api(self) -> ApiVersion {
        self.0
    }
}

impl DriverRelease {
    /// The API version that this release offers. For a branch newer than those known here it is a
    /// lower bound: see [`Self::is_known`].
    pub fn offers(self) -> Option<ApiVersion> {
        BRANCHES.iter().rfind(|&&(branch, _)| branch <= self.branch).map(|&(_, offered)| offered)
    }

    pub fn is_known(self) -> bool {
        BRANCHES.iter().any(|&(branch, _)| branch >= self.branch)
    }
}

/// Text that is not a version. It holds an example of what is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(&'static str);

impl FromStr for ApiVersion {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parts = text.split_once('.').map(|(major, minor)| (number(major), number(minor)));
        match parts {
            Some((Some(major @ 1..100), Some(minor @ 0..100))) => Ok(Self::new(major, minor)),
            _ => Err(Malformed("a CUDA version such as 12.2")),
        }
    }
}

impl FromStr for ToolkitVersion {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        text.parse().map(ToolkitVersion).map_err(|_| Malformed("a toolkit version such as 13.2"))
    }
}

impl FromStr for DriverRelease {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut parts = text.split('.').map(number);
        match [parts.next(), parts.next(), parts.next(), parts.next()] {
            [
                Some(Some(branch @ 100..)),
                Some(Some(minor)),
                patch @ (None | Some(Some(_))),
                None,
            ] => Ok(DriverRelease { branch, minor, patch: patch.flatten() }),
            _ => Err(Malformed("a driver release such as 535.104.05")),
        }
    }
}

/// Digits alone: `str::parse` would also take a sign.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl fmt::Display for ApiVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major(), self.minor())
    }
}

impl fmt::Display for ToolkitVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for DriverRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.branch, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch:02}"))
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected {}", self.0)
    }
}

impl core::error::Error for Malformed {}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    use super::*;

    #[test]
    fn api_versions() {
        assert_eq!("12.2".parse(), Ok(ApiVersion(12020)));
        assert_eq!(ApiVersion(13100).to_string(), "13.10");
        for text in ["", "12", "12.", "12.2.1", "+12.2", "12.-2", " 12.2", "0.1", "535.104"] {
            assert!(text.parse::<ApiVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn releases_keep_their_zeros() {
        for text in ["595.45.04", "580.178.04", "430.09"] {
            assert_eq!(text.parse::<DriverRelease>().unwrap().to_string(), text);
        }
        for text in ["1.1", "580", "580.1.", "580.1.2.3", "580.x"] {
            assert!(text.parse::<DriverRelease>().is_err(), "{text}");
        }
    }

    #[test]
    fn branches_and_api_versions_map_both_ways() {
        let offers = |text: &str| text.parse::<DriverRelease>().unwrap().offers();
        assert_eq!(offers("535.104.05"), Some(ApiVersion(12020)));
        assert_eq!(offers("537.13"), Some(ApiVersion(12020)));
        assert_eq!(offers("390.157"), None);
        assert_eq!(ApiVersion(13000).first_branch(), Some(580));
        assert_eq!(ApiVersion(99000).first_branch(), None);
    }
}
