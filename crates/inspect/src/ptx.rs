//! Reads the header of PTX text.

use cushim_fatbin::{Arch, Compression, Entry, Kind, Version};

use crate::constants;

/// What the two directives say with which every PTX module starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ptx {
    pub version: Version,
    pub target: Arch,
}

impl Ptx {
    /// The header of the module that starts with `text`, which may open with comments.
    pub fn of_module(text: &[u8]) -> Option<Ptx> {
        let mut words = Words(text);
        (words.next()? == ".version").then_some(())?;
        let (major, minor) = words.next()?.split_once('.')?;
        let version = Version { major: major.parse().ok()?, minor: minor.parse().ok()? };
        (words.next()? == ".target").then_some(())?;
        let target = words.find(|word| word.starts_with("sm_") || word.starts_with("compute_"))?;
        Some(Ptx { version, target: target.split_once('_')?.1.parse().ok()? })
    }

    /// The header that starts at a `.version` among other data.
    pub(crate) fn starting(text: &[u8]) -> Option<Ptx> {
        Ptx::of_module(&text[..text.len().min(constants::LONGEST)])
    }

    /// The entry that it would be in a fatbin.
    pub fn entry(self) -> Entry {
        Entry {
            kind: Kind::Ptx,
            arch: self.target,
            version: self.version,
            compression: Compression::None,
            concatenated: false,
        }
    }
}

/// The words of PTX text, without its comments. A word that the text may have cut short is left out.
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            self.0 = match self.0.trim_ascii_start() {
                [b'/', b'/', rest @ ..] => &rest[memchr::memchr(b'\n', rest)?..],
                [b'/', b'*', rest @ ..] => &rest[memchr::memmem::find(rest, b"*/")? + 2..],
                [b',', rest @ ..] => rest,
                text => {
                    let is_in_word =
                        |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
                    let (word, rest) =
                        text.split_at(text.iter().position(|byte| !is_in_word(byte))?);
                    self.0 = rest;
                    return str::from_utf8(word).ok().filter(|word| !word.is_empty());
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers() {
        let check = |text: &str, expected: Option<&str>| {
            let header = Ptx::of_module(text.as_bytes());
            let header = header.map(|ptx| format!("{} {}", ptx.version, ptx.target));
            assert_eq!(header.as_deref(), expected, "{text}");
        };
        check(".version 8.8\n.target sm_75\n", Some("8.8 sm_75"));
        check(
            "// .version 1.0\n/* a */\t.version 9.2 // b\r\n.target debug, sm_90a\0",
            Some("9.2 sm_90a"),
        );
        check(".version 8.8\n.target sm_10", None);
        check(".version %d.%d\n.target sm_75\n", None);
        check(".version 8.8\n.target sm_%d\n", None);
        check("", None);
    }
}
