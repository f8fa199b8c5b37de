//! Turns the files and trees on a command line into a list of regular files.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// A regular file, under each name that the walk met it by.
#[derive(Debug)]
pub struct Found {
    /// One for each hard link, and never none.
    pub names: Vec<Name>,
    /// Whether the command line named the file itself, and not only a tree that holds it.
    pub named: bool,
}

#[derive(Debug)]
pub struct Name {
    /// The path as the user would write it.
    pub shown: PathBuf,
    /// The absolute path, free of symbolic links.
    pub real: PathBuf,
}

impl Found {
    /// The path to open the file by, and to show.
    pub fn path(&self) -> &Path {
        &self.names[0].shown
    }
}

/// What a walk met.
#[derive(Debug, Default)]
pub struct Walked {
    /// In a stable order.
    pub files: Vec<Found>,
    /// Each path that could not be read, and why.
    pub failures: Vec<(PathBuf, io::Error)>,
}

/// The files among `roots`, and those below the directories among them.
///
/// A file in a tree is taken if `wanted` accepts its real path and its first [`HEAD`] bytes, or all
/// that it has. A file in `roots` is always taken. A symbolic link is followed only if it is itself
/// in `roots`: one that stays inside a tree leads to a file that the walk meets anyway.
pub fn files(roots: &[PathBuf], wanted: impl Fn(&Path, &[u8]) -> bool) -> Walked {
    let mut files = Files::default();
    for root in roots {
        if let Err(error) = files.add_root(root, &wanted) {
            files.walked.failures.push((root.clone(), error));
        }
    }
    files.walked
}

pub const HEAD: u64 = 16;

fn pick(
    name: &Name,
    wanted: impl Fn(&Path, &[u8]) -> bool,
) -> io::Result<Option<(File, Metadata)>> {
    let file = File::open(&name.shown)?;
    let mut head = Vec::with_capacity(HEAD as usize);
    (&file).take(HEAD).read_to_end(&mut head)?;
    if !wanted(&name.real, &head) {
        return Ok(None);
    }
    file.metadata().map(|metadata| Some((file, metadata)))
}

#[derive(Default)]
struct Files {
    walked: Walked,
    by_inode: HashMap<(u64, u64), usize>,
}

impl Files {
    fn add_root(&mut self, root: &Path, wanted: &impl Fn(&Path, &[u8]) -> bool) -> io::Result<()> {
        let real = root.canonicalize()?;
        let metadata = fs::metadata(&real)?;
        if metadata.is_file() {
            self.add(&metadata, Name { shown: root.into(), real }, true);
            return Ok(());
        } else if !metadata.is_dir() {
            return Err(io::Error::other("it is neither a regular file nor a directory"));
        }
        for entry in WalkDir::new(root).sort_by_file_name() {
            let shown = match entry {
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                Err(error) => {
                    let path = error.path().unwrap_or(root).into();
                    let error = error.into_io_error().unwrap_or(io::ErrorKind::Other.into());
                    self.walked.failures.push((path, error));
                    continue;
                }
            };
            let name = Name { real: real.join(shown.strip_prefix(root).unwrap_or(&shown)), shown };
            match pick(&name, wanted) {
                // While the file is open, no other can get its inode.
                Ok(Some((_file, metadata))) => self.add(&metadata, name, false),
                Ok(None) => {}
                // Such as the draft of a `patch` that runs beside this.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.walked.failures.push((name.shown, error)),
            }
        }
        Ok(())
    }

    fn add(&mut self, metadata: &Metadata, name: Name, named: bool) {
        let (inode, files) = (inode_of(metadata), &mut self.walked.files);
        // A file that was met earlier may have been replaced since, and its inode given to this one.
        let still_has_it = |found: &&mut Found| {
            fs::metadata(&found.names[0].real).is_ok_and(|current| inode_of(&current) == inode)
        };
        match self.by_inode.get(&inode).map(|&index| &mut files[index]).filter(still_has_it) {
            Some(found) => {
                found.named |= named;
                // Roots may overlap.
                if found.names.iter().all(|known| known.real != name.real) {
                    found.names.push(name);
                }
            }
            None => {
                self.by_inode.insert(inode, files.len());
                files.push(Found { names: vec![name], named });
            }
        }
    }
}

/// What makes two names one file, at one moment.
pub fn inode_of(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

#[test]
fn names_are_one_file_only_if_they_share_an_inode_at_once() {
    let tree = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|name| tree.path().join(name));
    fs::write(&first, "old").unwrap();
    fs::hard_link(&first, &second).unwrap();
    let roots = [tree.path().into()];
    assert_eq!(files(&roots, |_, _| true).files.len(), 1);

    let replacing_the_first = |path: &Path, _: &[u8]| {
        if path.ends_with("second") {
            fs::remove_file(&first).and_then(|()| fs::write(&first, "new")).unwrap();
        }
        true
    };
    assert_eq!(files(&roots, replacing_the_first).files.len(), 2);
}
