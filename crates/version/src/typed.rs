//! Versions as people type them.

use core::fmt;
use core::str::FromStr;

use crate::branches::{NEWEST, last_of_major};
use crate::numbers::{ApiVersion, DriverRelease, ToolkitVersion, dotted};

/// How many major versions past the newest known one may be meant as a future toolkit. Higher
/// numbers are something else, such as the release of Jetson Linux or of Ubuntu.
const FUTURE_MAJORS: u32 = 6;

/// A driver, named by the CUDA version that it offers, by its branch or by its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverVersion {
    pub offers: ApiVersion,
    /// As it was given, or else the first that offers that version, if one is known.
    pub branch: Option<u32>,
    /// Only if it was given in full.
    pub release: Option<DriverRelease>,
    /// A branch newer than those known here offers at least that much.
    pub may_offer_more: bool,
}

/// Text that is not a version. It displays what was expected, and a hint if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed {
    expected: &'static str,
    hint: Hint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hint {
    None,
    /// The minor version is past `last`, with which its major version ended.
    PastTheEnd {
        last: ApiVersion,
        meant: Option<ApiVersion>,
    },
    FarFuture,
    Jetson,
    /// A driver's branch where a toolkit belongs, with what that branch offers.
    Branch(u32, ApiVersion),
    OldBranch,
}

enum Typed {
    Api(ApiVersion),
    Branch(u32),
    Release(DriverRelease),
}

fn read(text: &str) -> Result<Typed, Hint> {
    let text = text.trim();
    if let Some(rest) = after(text, "r") {
        return match read_numbers(rest)? {
            Typed::Api(_) => Err(Hint::None),
            driver => Ok(driver),
        };
    }
    let Some(rest) = after(text, "cuda").or_else(|| after(text, "cu")) else {
        return read_numbers(after(text, "v").unwrap_or(text));
    };
    let rest = rest.trim_start_matches([' ', '-', '_']);
    let rest = after(rest, "v").unwrap_or(rest);
    match dotted(rest.as_bytes()).ok_or(Hint::None)? {
        // The tags of Python's wheels: cu92, cu124, cu1310.
        ([tag @ 70..1000, ..], 1) => api(tag / 10, tag % 10),
        ([tag @ 1000..2000, ..], 1) => api(tag / 100, tag % 100),
        _ => read_numbers(rest),
    }
}

fn read_numbers(text: &str) -> Result<Typed, Hint> {
    match dotted(text.as_bytes()).ok_or(Hint::None)? {
        // The third number of 12.2.140 is an update, which changes no API.
        ([major @ 1..100, minor, _], _) => api(major, minor),
        ([branch @ 100..1000, ..], 1) => Ok(Typed::Branch(branch)),
        ([100..1000, ..], _) => {
            DriverRelease::from_bytes(text.as_bytes()).map(Typed::Release).ok_or(Hint::None)
        }
        ([encoded @ 2000..100_000, ..], 1) if encoded % 10 == 0 => {
            api(encoded / 1000, encoded % 1000 / 10)
        }
        _ => Err(Hint::None),
    }
}

fn api(major: u32, minor: u32) -> Result<Typed, Hint> {
    if major > NEWEST.major() + FUTURE_MAJORS {
        return Err(if (27..50).contains(&major) { Hint::Jetson } else { Hint::FarFuture });
    }
    if let Some(last) = last_of_major(major)
        && minor > last.minor()
    {
        let is_padded = minor.is_multiple_of(10) && minor / 10 <= last.minor();
        let meant = is_padded.then(|| ApiVersion::new(major, minor / 10));
        return Err(Hint::PastTheEnd { last, meant });
    }
    if minor >= 100 || (major < 10 && minor >= 10) {
        return Err(Hint::None);
    }
    Ok(Typed::Api(ApiVersion::new(major, minor)))
}

/// What follows `prefix`, in either case.
fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn first_of(branch: u32) -> DriverRelease {
    DriverRelease { branch, minor: 0, patch: None }
}

/// Reads a version where a driver's release does not belong.
fn read_api(text: &str, expected: &'static str) -> Result<ApiVersion, Malformed> {
    let hint = match read(text) {
        Ok(Typed::Api(version)) => return Ok(version),
        Ok(Typed::Branch(branch) | Typed::Release(DriverRelease { branch, .. })) => {
            let release = first_of(branch);
            match release.offers() {
                Some(offers) if release.is_known() => Hint::Branch(branch, offers),
                Some(_) => Hint::None,
                None => Hint::OldBranch,
            }
        }
        Err(hint) => hint,
    };
    Err(Malformed { expected, hint })
}

impl FromStr for ApiVersion {
    type Err = Malformed;

    /// Takes `12.2`, `12`, `12.2.0`, `v12.2`, `12020` and `cu122`.
    fn from_str(text: &str) -> Result<Self, Malformed> {
        read_api(text, "a CUDA version such as 12.2")
    }
}

impl FromStr for ToolkitVersion {
    type Err = Malformed;

    /// Takes what [`ApiVersion`] does.
    fn from_str(text: &str) -> Result<Self, Malformed> {
        read_api(text, "a toolkit version such as 13.2").map(ToolkitVersion)
    }
}

impl FromStr for DriverRelease {
    type Err = Malformed;

    /// Takes a whole release. [`DriverVersion`] also takes a branch.
    fn from_str(text: &str) -> Result<Self, Malformed> {
        match read(text) {
            Ok(Typed::Release(release)) => Ok(release),
            _ => {
                Err(Malformed { expected: "a driver release such as 535.104.05", hint: Hint::None })
            }
        }
    }
}

impl FromStr for DriverVersion {
    type Err = Malformed;

    /// Takes what [`ApiVersion`] does, and `535.104.05`, `535` and `R535`.
    fn from_str(text: &str) -> Result<Self, Malformed> {
        let expected = "a CUDA version such as 12.2, or a driver release such as 535.104.05 or 535";
        let malformed = |hint| Malformed { expected, hint };
        let (branch, release) = match read(text).map_err(malformed)? {
            Typed::Api(offers) => return Ok(offers.into()),
            Typed::Branch(branch) => (branch, None),
            Typed::Release(release) => (release.branch, Some(release)),
        };
        let offers = first_of(branch).offers().ok_or(malformed(Hint::OldBranch))?;
        let may_offer_more = !first_of(branch).is_known();
        Ok(DriverVersion { offers, branch: Some(branch), release, may_offer_more })
    }
}

impl From<ApiVersion> for DriverVersion {
    fn from(offers: ApiVersion) -> DriverVersion {
        // Before the first branch known here, `first_branch` would name one that offers more.
        let branch =
            offers.first_branch().filter(|&first| first_of(first).offers() == Some(offers));
        DriverVersion { offers, branch, release: None, may_offer_more: false }
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.offers, if self.may_offer_more { " or newer" } else { "" })
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected {}", self.expected)?;
        match self.hint {
            Hint::None => Ok(()),
            Hint::PastTheEnd { last, meant } => {
                write!(f, "; CUDA {} ended with {last}", last.major())?;
                match meant {
                    Some(meant) => write!(f, ", so did you mean {meant}?"),
                    None => Ok(()),
                }
            }
            Hint::FarFuture => write!(f, "; the newest CUDA known here is {NEWEST}"),
            Hint::Jetson => f.write_str(
                "; if that is a release of Jetson Linux, give the CUDA version that it comes with",
            ),
            Hint::Branch(branch, offers) => {
                write!(f, "; {branch} is a branch of the driver, which offers CUDA {offers}")
            }
            Hint::OldBranch => f.write_str("; that release is older than CUDA 10.0"),
        }
    }
}

impl core::error::Error for Malformed {}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    use super::*;

    #[test]
    fn spellings_of_a_version() {
        for (expected, spellings) in [
            (
                12020,
                &["12.2", "12.2.0", "12.2.140", "v12.2", "V12.2.140", "12020", " 12.2\t\n"][..],
            ),
            (12040, &["cu124", "CU124", "cu12.4", "cuda12.4", "CUDA 12.4", "cuda-12.4"]),
            (12000, &["12", "v12", "cu12", "12000"]),
            (9020, &["9.2", "cu92", "9020"]),
            // Toolkits that do not exist yet.
            (13100, &["13.10", "13100", "cu1310"]),
            (14010, &["14.1", "cu141"]),
        ] {
            for text in spellings {
                let expected = ApiVersion(expected);
                assert_eq!(text.parse(), Ok(expected), "{text}");
                assert_eq!(text.parse(), Ok(ToolkitVersion(expected)), "{text}");
                assert_eq!(text.parse::<DriverVersion>().unwrap().offers, expected, "{text}");
            }
        }
    }

    #[test]
    fn spellings_of_a_driver() {
        let driver = |text: &str| text.parse::<DriverVersion>().unwrap();
        for text in ["535", "R535", "r535", " 535.104.05 ", "v535.104.05", "R535.104", "12.2"] {
            assert_eq!((driver(text).offers, driver(text).branch), (ApiVersion(12020), Some(535)));
            assert_eq!(driver(text).release.is_some(), text.contains(".104"), "{text}");
        }
        assert_eq!(driver("900").to_string(), NEWEST.to_string() + " or newer");
        assert_eq!((driver("9.2").branch, driver("19.0").branch), (None, None));
    }

    #[test]
    fn what_is_no_version_is_refused() {
        for text in [
            "", " ", "v", "cu", "R", "12.", ".2", "12..2", "12.2.0.1", "+12.2", "12.-2", "12 .2",
            "0", "0.1", "R12", "12021", "1220", "12,2", "12.2x", "13.100", "9.20", "é", "1000.1",
        ] {
            assert!(text.parse::<DriverVersion>().is_err(), "{text}");
            assert!(text.parse::<ToolkitVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn near_misses_get_a_hint() {
        for (text, hint) in [
            ("12.20", "; CUDA 12 ended with 12.9, so did you mean 12.2?"),
            ("12200", "; CUDA 12 ended with 12.9, so did you mean 12.2?"),
            ("11.9", "; CUDA 11 ended with 11.8"),
            ("36.4", "Jetson Linux, give the CUDA version that it comes with"),
            ("R36.4.0", "Jetson Linux, give the CUDA version that it comes with"),
            ("22.04", &["; the newest CUDA known here is ", &NEWEST.to_string()].concat()),
            ("390.157", "; that release is older than CUDA 10.0"),
        ] {
            let message = text.parse::<DriverVersion>().unwrap_err().to_string();
            assert!(message.ends_with(hint), "{text}: {message}");
        }
        assert_eq!(
            "R535".parse::<ToolkitVersion>().unwrap_err().to_string(),
            "expected a toolkit version such as 13.2; 535 is a branch of the driver, which offers \
             CUDA 12.2"
        );
    }
}
