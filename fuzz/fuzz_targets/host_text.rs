//! The kernel module's version files, a GPU's `information`, and the text of a driver's note.

#![no_main]

use cushim_locate::host::{model_in, release_in};
use cushim_locate::note::Note;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(release) = release_in(bytes) {
        assert_eq!(release_in(release.to_string().as_bytes()), Some(release));
    }
    assert!(model_in(bytes).is_none_or(|model| !model.contains(&b'\n')));
    assert!(Note::parse(bytes).is_none_or(|note| note.own_branch().is_some()));
});
