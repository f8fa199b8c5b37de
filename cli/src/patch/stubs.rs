//! Recognises the directory of the toolkit's link-time stubs in a search path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether this entry of a search path is a directory of the toolkit's stubs.
///
/// It goes by the name, because the directory is often gone, or on another machine: NVIDIA's
/// `lib64/stubs`, or the `lib` of a Nix package's `stubs` output.
pub fn is_stub_directory(directory: impl AsRef<OsStr>) -> bool {
    let directory = Path::new(&directory);
    let is_output = |name: &OsStr| name.as_bytes().ends_with(b"-stubs");
    directory.ends_with("stubs")
        || (directory.ends_with("lib")
            && directory.parent().and_then(Path::file_name).is_some_and(is_output))
}
