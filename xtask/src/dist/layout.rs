//! Where the files of an install go, and how they get there.
//!
//! Invariant: installed files name each other by relative paths, so an install can be moved.
//! Development files with a prefix of their own are the exception.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cushim_inspect::text::printable;

/// The directories that an install can be told to use.
#[derive(Debug, clap::Args)]
pub(super) struct Directories {
    /// Write the files below this directory instead of `/`, to make a package of them.
    #[arg(long, value_name = "DIR", conflicts_with = "wheel")]
    destdir: Option<PathBuf>,
    /// The libraries' directory, absolute or relative to the prefix.
    #[arg(long, value_name = "DIR", default_value = "lib", conflicts_with = "wheel")]
    libdir: PathBuf,
    /// The man pages' directory, absolute or relative to the prefix.
    #[arg(long, value_name = "DIR", default_value = "share/man", conflicts_with = "wheel")]
    mandir: PathBuf,
    /// Give the headers and the files for pkg-config and CMake a prefix of their own.
    #[arg(long, value_name = "DIR", conflicts_with = "wheel")]
    dev_prefix: Option<PathBuf>,
}

pub(super) struct Layout {
    pub(super) prefix: Tree,
    pub(super) libdir: Tree,
    pub(super) mandir: Tree,
    /// It holds `include`.
    pub(super) dev_prefix: Tree,
    /// It holds `pkgconfig` and `cmake`.
    pub(super) dev_libdir: Tree,
    pub(super) libdir_from_bindir: String,
    /// How the templates name the directories.
    pub(super) spellings: Spellings,
}

pub(super) struct Spellings {
    pub(super) pkg_config_prefix: String,
    pub(super) pkg_config_libdir: String,
    /// Absolute, or relative to the directory that holds `cmake`.
    pub(super) cmake_prefix: String,
    pub(super) cmake_libdir: String,
}

impl Layout {
    /// It creates the directories, so that a mistake shows before the build and not after it.
    pub(super) fn new(prefix: &Path, directories: &Directories) -> Result<Layout> {
        let Directories { destdir, libdir, mandir, dev_prefix } = directories;
        ensure!(
            destdir.is_none() || prefix.is_absolute(),
            "--prefix {} is relative; with --destdir it must be the final, absolute place",
            printable(prefix)
        );
        let prefix = normalize(&path::absolute(prefix)?);
        let resolve = |directory: &Path| normalize(&prefix.join(directory));
        let libdir = resolve(libdir);
        let libdir_from_bindir = relative(&libdir, &prefix.join("bin"))?;
        let (dev_prefix, dev_libdir, spellings) = match dev_prefix.as_deref().map(resolve) {
            Some(dev) => (dev.clone(), dev.join("lib"), Spellings::absolute(&dev, &libdir)?),
            None => (prefix.clone(), libdir.clone(), Spellings::movable(&prefix, &libdir)?),
        };
        let stage = |path: &Path| match destdir {
            Some(destdir) => Tree::create(destdir.join(path.strip_prefix("/")?)),
            None => Tree::create(path.to_owned()),
        };
        Ok(Layout {
            prefix: stage(&prefix)?,
            libdir: stage(&libdir)?,
            mandir: stage(&resolve(mandir))?,
            dev_prefix: stage(&dev_prefix)?,
            dev_libdir: stage(&dev_libdir)?,
            libdir_from_bindir,
            spellings,
        })
    }
}

impl Spellings {
    fn movable(prefix: &Path, libdir: &Path) -> Result<Spellings> {
        let prefix_from_libdir = relative(prefix, libdir)?;
        let (pkg_config_prefix, pkg_config_libdir) = if prefix == Path::new("/usr") {
            // pkg-config leaves the system's directories out of its flags only if they are spelled
            // plainly, and a `-L/usr/lib` would hide the libraries of every later `-L`.
            ("/usr".into(), format!("${{prefix}}/{}", relative(libdir, prefix)?))
        } else {
            (format!("${{pcfiledir}}/../{prefix_from_libdir}"), "${pcfiledir}/..".into())
        };
        Ok(Spellings {
            pkg_config_prefix,
            pkg_config_libdir,
            cmake_prefix: prefix_from_libdir,
            cmake_libdir: ".".into(),
        })
    }

    /// A way to the libraries that led through the development files would end up in consumers'
    /// RUNPATHs, and make them depend on those files.
    fn absolute(dev_prefix: &Path, libdir: &Path) -> Result<Spellings> {
        let [prefix, libdir] = [literal(printable(dev_prefix))?, literal(printable(libdir))?];
        Ok(Spellings {
            pkg_config_prefix: prefix.clone(),
            pkg_config_libdir: libdir.clone(),
            cmake_prefix: prefix,
            cmake_libdir: libdir,
        })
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
                .make_in(directory, |draft| symlink(name, draft))?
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
    let missing: Vec<_> = path.ancestors().take_while(|parent| !parent.exists()).collect();
    fs::create_dir_all(path)?;
    missing.iter().try_for_each(|new| fs::set_permissions(new, Permissions::from_mode(0o755)))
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
    literal(if steps.is_empty() { ".".to_owned() } else { steps.join("/") })
}

fn literal(path: String) -> Result<String> {
    ensure!(
        path.chars().all(|character| character.is_alphanumeric() || "+-./_".contains(character)),
        "the path `{path}` cannot be written in a pkg-config file; use only letters, digits and \
         `+-._` in --libdir and --dev-prefix"
    );
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn staged(stage: &Path, libdir: &str) -> Directories {
        let (destdir, mandir) = (Some(stage.to_owned()), "share/man".into());
        Directories { destdir, libdir: libdir.into(), mandir, dev_prefix: None }
    }

    /// The staged library directory, it from `bin`, and the prefix from it.
    fn check(prefix: &str, libdir: &str) -> String {
        let stage = tempfile::tempdir().unwrap();
        match Layout::new(prefix.as_ref(), &staged(stage.path(), libdir)) {
            Ok(Layout { libdir, libdir_from_bindir, spellings, .. }) => {
                let libdir = libdir.path().strip_prefix(stage.path()).unwrap().display();
                format!("{libdir} | {libdir_from_bindir} | {}", spellings.cmake_prefix)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_way_to_split_libraries_avoids_the_development_files() {
        let stage = tempfile::tempdir().unwrap();
        let directories = Directories {
            dev_prefix: Some("/store/dev".into()),
            ..staged(stage.path(), "/store/lib/lib")
        };
        let layout = Layout::new("/store/out".as_ref(), &directories).unwrap();
        assert_eq!(layout.dev_libdir.path(), stage.path().join("store/dev/lib"));
        assert_eq!(layout.libdir_from_bindir, "../../lib/lib");
        assert_eq!(layout.spellings.pkg_config_libdir, "/store/lib/lib");
        assert_eq!(layout.spellings.cmake_libdir, "/store/lib/lib");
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
