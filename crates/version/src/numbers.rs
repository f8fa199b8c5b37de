//! The three kinds of version, in the form in which NVIDIA's own files spell them.

use core::fmt;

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

    /// Reads `13.2` and no other spelling. What a person typed goes through `str::parse`.
    pub fn from_bytes(text: &[u8]) -> Option<Self> {
        match dotted(text)? {
            ([major @ 1..100, minor @ 0..100, _], 2) => Some(ApiVersion::new(major, minor)),
            _ => None,
        }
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
    /// Reads `535.104.05` or `565.77`, as the kernel module and the names of files have it.
    pub fn from_bytes(text: &[u8]) -> Option<Self> {
        match dotted(text)? {
            ([branch @ 100..=u32::MAX, minor, _], 2) => {
                Some(DriverRelease { branch, minor, patch: None })
            }
            ([branch @ 100..=u32::MAX, minor, patch], 3) => {
                Some(DriverRelease { branch, minor, patch: Some(patch) })
            }
            _ => None,
        }
    }
}

/// One to three numbers with dots between them, and how many they are.
pub(crate) fn dotted(text: &[u8]) -> Option<([u32; 3], usize)> {
    let mut numbers = [0_u32; 3];
    let mut index = 0;
    let mut has_digit = false;
    for &byte in text {
        if byte.is_ascii_digit() {
            let number = numbers.get_mut(index)?;
            *number = number.checked_mul(10)?.checked_add(u32::from(byte - b'0'))?;
            has_digit = true;
        } else if byte == b'.' && has_digit {
            index += 1;
            has_digit = false;
        } else {
            return None;
        }
    }
    has_digit.then_some((numbers, index + 1))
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
        match self.patch {
            Some(patch) => write!(f, ".{patch:02}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    use super::*;

    #[test]
    fn files_have_one_spelling_of_an_api_version() {
        assert_eq!(ApiVersion::from_bytes(b"12.2"), Some(ApiVersion(12020)));
        assert_eq!(ApiVersion(13100).to_string(), "13.10");
        for text in ["", "12", "12.", "12.2.1", "+12.2", "12.-2", " 12.2", "0.1", "535.104"] {
            assert_eq!(ApiVersion::from_bytes(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn releases_keep_their_zeros() {
        for text in ["595.45.04", "580.178.04", "430.09"] {
            assert_eq!(DriverRelease::from_bytes(text.as_bytes()).unwrap().to_string(), text);
        }
        for text in ["1.1", "580", "580.1.", "580.1.2.3", "580.x", "580..1", "99999999999.1"] {
            assert_eq!(DriverRelease::from_bytes(text.as_bytes()), None, "{text}");
        }
    }
}
