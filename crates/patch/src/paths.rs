//! How a patched file spells a path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// `path` from the loader's `$ORIGIN` of `file`, if `is_relative`.
pub(crate) fn for_loader(path: &Path, file: &Path, is_relative: bool) -> OsString {
    if !is_relative {
        return path.into();
    }
    let way = way_to(path, file.parent().unwrap_or(file));
    Path::new("$ORIGIN").iter().chain(&way).collect::<PathBuf>().into()
}

/// The relative path to `path` from `directory`, which has no symbolic link in it. A file keeps its
/// own name, though that may be a link.
pub(crate) fn way_to(path: &Path, directory: &Path) -> PathBuf {
    let real = match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !path.is_dir() => {
            parent.canonicalize().map(|real| real.join(name))
        }
        _ => path.canonicalize(),
    };
    let path = real.as_deref().unwrap_or(path);
    let shared = path.iter().zip(directory).take_while(|(ours, theirs)| ours == theirs).count();
    let up = directory.iter().skip(shared).map(|_| "..".as_ref());
    up.chain(path.iter().skip(shared)).collect()
}

#[test]
fn relative_spellings() {
    let check = |path: &str| for_loader(path.as_ref(), "/nowhere/bin/app".as_ref(), true);
    assert_eq!(check("/nowhere/lib/libx.so"), "$ORIGIN/../lib/libx.so");
    assert_eq!(check("/nowhere/bin"), "$ORIGIN");
}
