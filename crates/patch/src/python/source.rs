//! Finds the first place in a module where a statement may go.

/// `source` with a line that imports its neighbour `hook`. `None` if it has that line.
pub(super) fn importing(source: &[u8], hook: &str) -> Option<Vec<u8>> {
    let line =
        format!("__import__(\"{hook}\", globals(), level=1 if __package__ else 0)  # cuda-shim\n");
    if source.windows(line.len()).any(|window| window == line.as_bytes()) {
        return None;
    }
    let (head, tail) = source.split_at(end_of_preamble(source));
    let is_on_new_line = head.is_empty() || head == BOM || head.ends_with(b"\n");
    Some([head, if is_on_new_line { b"" } else { b"\n" }, line.as_bytes(), tail].concat())
}

const BOM: &[u8] = b"\xef\xbb\xbf";

/// Comments, the docstring and `from __future__` imports have to stay first.
fn end_of_preamble(source: &[u8]) -> usize {
    let mut rest = source.strip_prefix(BOM).unwrap_or(source);
    while !rest.is_empty() {
        let (line, after) = rest.split_at(logical_line_length(rest));
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let is_preamble = match words.next() {
            None | Some([b'#', ..]) => true,
            Some([b'"' | b'\'', ..] | [b'r' | b'R' | b'u' | b'U', b'"' | b'\'', ..]) => true,
            Some(word) => word == b"from" && words.next() == Some(b"__future__"),
        };
        if !is_preamble {
            break;
        }
        rest = after;
    }
    source.len() - rest.len()
}

/// A line goes on within brackets and strings, and after a backslash.
fn logical_line_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'\n' if depth == 0 => break,
            b'\\' => at += if text[at..].starts_with(b"\r\n") { 2 } else { 1 },
            b'#' => at += text[at..].iter().take_while(|&&byte| byte != b'\n').count(),
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' | b'\'' => {
                let triple = [byte; 3];
                let quote =
                    if text[at - 1..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
                at += quote.len() - 1;
                while at < text.len() && !text[at..].starts_with(quote) {
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
                at += quote.len();
            }
            _ => {}
        }
    }
    at.min(text.len())
}

#[test]
fn the_import_comes_after_the_preamble() {
    for (head, tail) in [
        ("", "import os\n"),
        ("\u{feff}# it's latin-1\r\n\r\n", "x = 1"),
        ("#!/bin/python\nr'''a\n\\'''\nimport b'''\n", "def f(): pass\n"),
        ("\"doc\"  # (\nfrom __future__ import (\n  annotations,\n)\n", "from . import a\n"),
        ("from __future__ import \\\n  annotations\n", ""),
    ] {
        let new = importing(format!("{head}{tail}").as_bytes(), "h").unwrap();
        let line = "__import__(\"h\", globals(), level=1 if __package__ else 0)  # cuda-shim\n";
        assert_eq!(str::from_utf8(&new).unwrap(), format!("{head}{line}{tail}"));
        assert_eq!(importing(&new, "h"), None);
    }
    assert!(importing(b"'''doc'''", "h").unwrap().starts_with(b"'''doc'''\n__import__"));
}
