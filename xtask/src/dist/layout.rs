//! Where the files of an install go, and how they get there.
//!
//! Invariant: installed files name each other by relative paths, so an install can be moved.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuda_shim::text::printable;

pub(super) struct Layout {
    pub(super) prefix: Tree,
    pub(super) libdir: Tree,
    pub(super) libdir_from_bindir: String,
    pub(super) prefix_from_libdir: String,
    libdir_from_prefix: String,
    is_system: bool,
}

impl Layout {
    /// It creates the two directories, so that a mistake shows before the build and not after it.
    pub(super) fn new(prefix: &Path, libdir: &Path, destdir: Option<&Path>) -> Result<Layout> {
        ensure!(
            destdir.is_none() || prefix.is_absolute(),
            "--prefix {} is relative; with --destdir it must be the final, absolute place",
            printable(prefix)
        );
        let prefix = normalize(&path::absolute(prefix)?);
        let libdir = normalize(&prefix.join(libdir));
        let staged = |path: &Path| match destdir {
            Some(destdir) => destdir.components().chain(path.components().skip(1)).collect(),
            None => path.to_owned(),
        };
        Ok(Layout {
            libdir_from_bindir: relative(&libdir, &prefix.join("bin"))?,
            prefix_from_libdir: relative(&prefix, &libdir)?,
            libdir_from_prefix: relative(&libdir, &prefix)?,
            is_system: prefix == Path::new("/usr"),
            prefix: Tree::create(staged(&prefix))?,
            libdir: Tree::create(staged(&libdir))?,
        })
    }

    /// The values of `prefix` and `libdir` in a `.pc` file.
    pub(super) fn for_pkg_config(&self) -> (String, String) {
        if self.is_system {
            // pkg-config leaves the system's directories out of its flags only if they are spelled
            // plainly, and a `-L/usr/lib` would hide the libraries of every later `-L`.
            ("/usr".into(), format!("${{prefix}}/{}", self.libdir_from_prefix))
        } else {
            (format!("${{pcfiledir}}/../{}", self.prefix_from_libdir), "${pcfiledir}/..".into())
        }
    }
}

/// A directory to install into. Modes do not depend on the umask, and a file is replaced by
/// renaming, because running programs may have the old one mapped.
pub(super) struct Tree(PathBuf);

impl Tree {
    fn create(path: PathBuf) -> Result<Tree> {
        let path = path::absolute(path)?;
        create_directories(&path).with_context(|| format!("cannot create {}", printable(&path)))?;
        Ok(Tree(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn file(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write(path, contents.as_ref(), 0o644)
    }

    pub(super) fn executable(&self, path: &str, contents: &[u8]) -> Result<()> {
        self.write(path, contents, 0o755)
    }

    /// Links `libname.so` to the `libname.so.1` at `path`.
    pub(super) fn unversioned_link(&self, path: &str) -> Result<()> {
        let library = Path::new(path);
        self.place(&library.with_extension(""), |directory, link| {
            let name = library.file_name().unwrap_or_default();
            Ok(tempfile::Builder::new()
                .make_in(directory, |it| symlink(name, it))?
                .persist(link)?)
        })
    }

    fn write(&self, path: &str, contents: &[u8], mode: u32) -> Result<()> {
        self.place(Path::new(path), |directory, path| {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(contents)?;
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            file.persist(path)?;
            Ok(())
        })
    }

    fn place(&self, path: &Path, make: impl FnOnce(&Path, &Path) -> io::Result<()>) -> Result<()> {
        let path = self.0.join(path);
        let directory = path.parent().unwrap_or(&self.0);
        create_directories(directory)
            .and_then(|()| make(directory, &path))
            .with_context(|| format!("cannot install {}", printable(&path)))
    }
}

fn create_directories(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
    fs::create_dir_all(path)?;
    missing.iter().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))
}

/// Resolves `..` by name alone, since under `--destdir` the path need not exist on this machine.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal
}

/// The way to `path` from the directory `base`, as text that pkg-config and CMake take literally.
fn relative(path: &Path, base: &Path) -> Result<String> {
    let shared = path.iter().zip(base).take_while(|(ours, theirs)| ours == theirs).count();
    let up = base.iter().skip(shared).map(|_| "..".to_owned());
    let steps: Vec<_> = up.chain(path.iter().skip(shared).map(printable)).collect();
    let way = if steps.is_empty() { ".".to_owned() } else { steps.join("/") };
    ensure!(
        way.chars().all(|it| it.is_alphanumeric() || "+-./_".contains(it)),
        "the way between --prefix and --libdir, `{way}`, cannot be written in a pkg-config file; \
         use only letters, digits and `+-._` in it"
    );
    Ok(way)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The staged library directory, it from `bin`, and the prefix from it.
    fn check(prefix: &str, libdir: &str) -> String {
        let stage = tempfile::tempdir().unwrap();
        match Layout::new(prefix.as_ref(), libdir.as_ref(), Some(stage.path())) {
            Ok(it) => {
                let staged = it.libdir.path().strip_prefix(stage.path()).unwrap().display();
                format!("{staged} | {} | {}", it.libdir_from_bindir, it.prefix_from_libdir)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn directories_find_each_other() {
        assert_eq!(check("/opt/a b", "lib"), "opt/a b/lib | ../lib | ..");
        assert_eq!(check("/usr/", "/usr/lib64/"), "usr/lib64 | ../lib64 | ..");
        assert_eq!(check("/usr", "lib/triple"), "usr/lib/triple | ../lib/triple | ../..");
        assert_eq!(check("/usr", "/lib"), "lib | ../../lib | ../usr");
        assert_eq!(check("/", "."), " | .. | .");
    }

    #[test]
    fn nothing_lands_outside_the_destdir() {
        assert_eq!(check("/../..", "../../lib"), "lib | ../lib | ..");
    }

    #[test]
    fn what_cannot_be_written_down_is_refused() {
        assert!(check("usr", "lib").starts_with("--prefix usr is relative"));
        assert!(check("/usr", "li$b").contains("`../li$b`"));
    }
}
