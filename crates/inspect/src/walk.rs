//! Turns the files and trees on a command line into a list of regular files.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use walkdir::WalkDir;

use crate::text::printable;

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

/// The files among `roots`, and those below the directories among them, in a stable order.
///
/// A file in a tree is taken if `wanted` accepts its first 16 bytes, or all that it has. A file in
/// `roots` is always taken. A symbolic link is followed only if it is itself in `roots`: one that
/// stays inside a tree leads to a file that the walk meets anyway.
pub fn files(roots: &[PathBuf], wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Found>> {
    let mut files = Files::default();
    for root in roots {
        let real = root.canonicalize().with_context(|| cannot_read(root))?;
        let metadata = fs::metadata(&real).with_context(|| cannot_read(root))?;
        if metadata.is_file() {
            files.add(&metadata, Name { shown: root.clone(), real }, true);
            continue;
        } else if !metadata.is_dir() {
            bail!("{} is neither a regular file nor a directory", printable(root));
        }
        for entry in WalkDir::new(root).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                let context = cannot_read(error.path().unwrap_or(root));
                anyhow!(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()))
                    .context(context)
            })?;
            if !entry.file_type().is_file() {
                continue;
            }
            let shown = entry.into_path();
            if let Some(metadata) = pick(&shown, &wanted).with_context(|| cannot_read(&shown))? {
                let real = real.join(shown.strip_prefix(root)?);
                files.add(&metadata, Name { shown, real }, false);
            }
        }
    }
    Ok(files.list)
}

fn pick(path: &Path, wanted: impl Fn(&[u8]) -> bool) -> io::Result<Option<Metadata>> {
    let file = File::open(path)?;
    let mut head = Vec::with_capacity(16);
    (&file).take(16).read_to_end(&mut head)?;
    wanted(&head).then(|| file.metadata()).transpose()
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", printable(path))
}

#[derive(Default)]
struct Files {
    list: Vec<Found>,
    by_inode: HashMap<(u64, u64), usize>,
}

impl Files {
    fn add(&mut self, metadata: &Metadata, name: Name, named: bool) {
        match self.by_inode.entry((metadata.dev(), metadata.ino())) {
            Entry::Vacant(entry) => {
                entry.insert(self.list.len());
                self.list.push(Found { names: vec![name], named });
            }
            Entry::Occupied(entry) => {
                let found = &mut self.list[*entry.get()];
                found.named |= named;
                // Roots may overlap.
                if found.names.iter().all(|known| known.real != name.real) {
                    found.names.push(name);
                }
            }
        }
    }
}
