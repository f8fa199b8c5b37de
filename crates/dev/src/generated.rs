//! Writes or checks a generated file.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    Check,
}

/// Returns whether `path` already held `contents`. A write replaces the file whole or not at all.
pub fn sync(path: &Path, contents: impl AsRef<[u8]>, mode: Mode) -> Result<bool> {
    let contents = contents.as_ref();
    let is_special = fs::metadata(path).is_ok_and(|it| !it.is_file());
    if !is_special && fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(true);
    }
    let written = match mode {
        Mode::Check => Ok(()),
        // Such as /dev/stdout, which must not be renamed over.
        Mode::Write if is_special => fs::write(path, contents).map_err(Into::into),
        Mode::Write => replace(path, contents),
    };
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(false)
}

fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().context("it has no directory")?;
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}
