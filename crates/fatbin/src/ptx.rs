//! Reads the header of PTX text, and lowers its version.

use memchr::memmem;

use crate::{Arch, Compression, Entry, Kind, Refusal, Version};

/// Each word whose meaning depends on `.version`, with the version that changed it. A compiler
/// refuses all else that came after the version that it is given.
const CHANGED_MEANINGS: [(&str, Version); 3] = [
    // It was reserved, with other semantics and no implementation.
    ("alloca.", Version { major: 7, minor: 3 }),
    // The one GPU was renamed to the other.
    ("sm_101", Version { major: 9, minor: 0 }),
    ("sm_110", Version { major: 9, minor: 0 }),
];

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

/// Lowers the `.version` of the module `text` to `newest`, if it is higher. No other byte changes.
pub(crate) fn lower(text: &mut [u8], newest: Version) -> Result<(), Refusal> {
    let version = Ptx::of_module(text).ok_or(Refusal::Damaged)?.version;
    if version <= newest {
        return Ok(());
    }
    for (word, since) in CHANGED_MEANINGS {
        if newest < since && since <= version && memmem::find(text, word.as_bytes()).is_some() {
            return Err(Refusal::ChangesMeaning(word.trim_end_matches('.')));
        }
    }
    let mut words = Words(text);
    let length = words.nth(1).ok_or(Refusal::Damaged)?.len();
    let end = text.len() - words.0.len();
    // A version has a dot and two digits at least, and every driver's has no more.
    let number = &mut text[end - length..end];
    number.fill(b' ');
    number[..3].copy_from_slice(&[b'0' + newest.major as u8, b'.', b'0' + newest.minor as u8]);
    Ok(())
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

    #[test]
    fn lowering() {
        let check = |text: &str, (major, minor), expected: Result<&str, Refusal>| {
            let mut bytes = text.as_bytes().to_vec();
            let lowered = lower(&mut bytes, Version { major, minor });
            assert_eq!(lowered.map(|()| str::from_utf8(&bytes).unwrap()), expected);
        };
        let text = "// .version 9.2\n.version 9.2\n.target sm_80\nalloca.u64 a, 8;";
        check(text, (8, 2), Ok("// .version 9.2\n.version 8.2\n.target sm_80\nalloca.u64 a, 8;"));
        check(text, (9, 3), Ok(text));
        check(text, (7, 2), Err(Refusal::ChangesMeaning("alloca")));
        check(".version 9.10 .target sm_110a ", (9, 0), Ok(".version 9.0  .target sm_110a "));
        check(".version 9.2 .target sm_110a ", (8, 8), Err(Refusal::ChangesMeaning("sm_110")));
        check("hello", (8, 8), Err(Refusal::Damaged));
    }
}
