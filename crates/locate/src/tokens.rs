//! The loader's tokens in a path.

/// Whether the loader would take part of `path` for `$ORIGIN`, `$LIB` or `$PLATFORM`, which cannot
/// be escaped.
pub fn has_token(path: &[u8]) -> bool {
    memchr::memchr(b'$', path).is_some()
        && path.split(|&byte| byte == b'$').skip(1).any(|rest| {
            let braced = rest.strip_prefix(b"{");
            let word =
                braced.unwrap_or(rest).split(|&it| !it.is_ascii_alphanumeric() && it != b'_');
            matches!({ word }.next(), Some(b"ORIGIN" | b"LIB" | b"PLATFORM"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loaders_tokens_count() {
        for path in ["/a/$LIB/b", "/${ORIGIN}x", "/$x/$PLATFORM"] {
            assert!(has_token(path.as_bytes()), "{path}");
        }
        for path in ["/LIB", "/$LIBRARY", "/$LIB_", "/a$", "/$HOME"] {
            assert!(!has_token(path.as_bytes()), "{path}");
        }
    }
}
