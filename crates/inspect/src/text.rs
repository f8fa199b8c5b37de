//! Turns paths, which are bytes, into text that is safe to print.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

/// `path` for a message or a JSON string: control characters, bidirectional ones included, and
/// invalid UTF-8 become `\xNN`.
pub fn printable(path: impl AsRef<OsStr>) -> String {
    escape(path.as_ref().as_bytes(), &[])
}

pub fn printable_bytes(path: impl AsRef<[u8]>) -> String {
    escape(path.as_ref(), &[])
}

/// `word` as one argument of a command that the user can paste into a shell.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
    let text = escape(bytes, &[]);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        text
    } else if text.as_bytes() == bytes {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", escape(bytes, &['\'', '\\']))
    }
}

/// The items with commas between them.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn escape(bytes: &[u8], also: &[char]) -> String {
    fn push_hex(text: &mut String, bytes: &[u8]) {
        bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || reorders_text(character) || also.contains(&character) {
                push_hex(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        push_hex(&mut text, chunk.invalid());
    }
    text
}

/// Unicode's bidirectional controls and separators, with which a name can pass for another.
fn reorders_text(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn printable_keeps_text_and_escapes_the_rest() {
        assert_eq!(printable(OsStr::from_bytes(b"/a b/\xc3\xa9\n\xff")), r"/a b/é\x0a\xff");
        assert_eq!(printable("a\u{202e}os.b"), r"a\xe2\x80\xaeos.b");
    }

    #[test]
    fn a_shell_reads_each_word_back() {
        for word in [&b"/plain"[..], b"", b"a b", b"it's $HOME", b"\xff'\\\n1"] {
            let script = format!("printf %s {}", shell_word(OsStr::from_bytes(word)));
            let output = Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, word, "{script}");
        }
    }
}
