//! The note in which a driver says what it offers and which kernel modules it accepts.

use alloc::vec::Vec;

use cushim_version::ApiVersion;

use crate::bytes::parse;

/// The note's name in the ELF file. Its type is 0.
pub(crate) const OWNER: &[u8] = b"NVIDIA Corporation\0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub offers: Option<ApiVersion>,
    /// The branches of the kernel modules that it accepts. The highest is its own. Jetson's drivers
    /// list none.
    pub branches: Vec<u32>,
}

impl Note {
    /// Reads `{"CUDA version":"13.2","driver":[535,570],...}`. The object is flat and its strings
    /// have no escapes, so it is enough to cut it at the quotes.
    pub fn parse(json: &[u8]) -> Option<Note> {
        let (mut offers, mut branches) = (None, None);
        let mut pieces = json.split(|&byte| byte == b'"');
        while let Some(piece) = pieces.next() {
            match piece {
                b"CUDA version" => offers = pieces.nth(1).and_then(ApiVersion::from_bytes),
                b"driver" => branches = pieces.next().and_then(numbers),
                _ => {}
            }
        }
        (offers.is_some() || branches.is_some())
            .then(|| Note { offers, branches: branches.unwrap_or_default() })
    }

    pub fn own_branch(&self) -> Option<u32> {
        self.branches.iter().copied().max()
    }
}

/// Reads `:[535,570]`, whatever follows it.
fn numbers(text: &[u8]) -> Option<Vec<u32>> {
    let rest = text.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"[")?;
    let list = rest.get(..rest.iter().position(|&byte| byte == b']')?)?;
    list.split(|&byte| byte == b',').map(|number| parse(number.trim_ascii())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(json: &str, expected: Option<(Option<u32>, &[u32])>) {
        let note = |(offers, branches): (Option<u32>, &[u32])| Note {
            offers: offers.map(ApiVersion),
            branches: branches.to_vec(),
        };
        assert_eq!(Note::parse(json.as_bytes()), expected.map(note));
    }

    #[test]
    fn fields_come_in_any_order_and_spacing() {
        let expected = Some((Some(13020), &[535, 595][..]));
        check(r#"{"format":1,"CUDA version":"13.2","driver":[535,595],"device":[1]}"#, expected);
        check(r#"{ "driver" : [ 535 , 595 ], "CUDA version" : "13.2" }"#, expected);
        check(r#"{"CUDA version":13,"format":2,"driver":[580]}"#, Some((None, &[580])));
    }

    #[test]
    fn a_note_needs_a_version_or_a_list_of_branches() {
        check(r#"{"format":1,"CUDA version":"13.2"}"#, Some((Some(13020), &[])));
        for json in ["", r#"{"driver":[]}"#, r#"{"driver":[535"#, r#"{"driver":[99999999999]}"#] {
            check(json, None);
        }
        check(r#"{"kind":"driver","device":[1]}"#, None);
    }
}
