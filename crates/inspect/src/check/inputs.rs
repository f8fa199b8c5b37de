//! Reads the files, trees and wheels on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cushim_elf::{Elf, Kind, Source, is_elf};
use cushim_fatbin::{MAGIC, Ptx};

use super::dependencies::Libraries;
use super::subject::{Failure, Location, Subject};
use super::wheel::{self, Members, ZIP_MAGIC};
use crate::loader::{Places, toolkit_prefix};
use crate::uses::Uses;
use crate::walk::{self, Found, Walked};

/// How far into a file of PTX its `.version` is looked for.
const MAX_PTX_PREAMBLE: u64 = 1 << 20;

pub(super) struct Inputs {
    pub(super) subjects: Vec<Subject>,
    pub(super) failures: Vec<Failure>,
    pub(super) examined: usize,
    pub(super) has_tree: bool,
    pub(super) libraries: Libraries,
}

impl Inputs {
    pub(super) fn read(
        paths: &[PathBuf],
        places: Places,
        progress: &mut dyn FnMut(usize, usize, &Path),
    ) -> Inputs {
        let is_archive =
            |path: &Path, head: &[u8]| head.starts_with(ZIP_MAGIC) || wheel::has_its_name(path);
        let Walked { files, failures } =
            walk::files(paths, |path, head| is_code(path, head) || is_archive(path, head));
        let unreadable = |(path, error)| Failure {
            location: Location { path, member: None },
            error: anyhow::Error::new(error).context("cannot read it"),
        };
        let mut inputs = Inputs {
            subjects: Vec::new(),
            failures: failures.into_iter().map(unreadable).collect(),
            examined: 0,
            has_tree: paths.iter().any(|path| path.is_dir()),
            libraries: Libraries::new(places),
        };
        for (done, found) in files.iter().enumerate() {
            progress(done, files.len(), found.path());
            if let Err(error) = inputs.add(found) {
                let location = Location { path: found.path().into(), member: None };
                inputs.failures.push(Failure { location, error });
            }
        }
        inputs
    }

    fn add(&mut self, found: &Found) -> Result<()> {
        let (path, absolute) = (found.path(), &found.names[0].real);
        let mut file = File::open(path)?;
        let head = read_head(&mut file)?;
        if !head.starts_with(ZIP_MAGIC) && !wheel::has_its_name(path) {
            let location = Location { path: path.into(), member: None };
            return self.add_code(location, absolute.clone(), &file, found.named);
        }
        self.has_tree = true;
        let members =
            if found.named || wheel::has_its_name(path) { Members::All } else { Members::Wheels };
        wheel::each_member(file, members, &is_code, &mut |member, unpacked| {
            let location = Location { path: path.into(), member: Some(member.clone()) };
            let added = unpacked.and_then(|file| {
                self.add_code(location.clone(), absolute.join(member), file, false)
            });
            self.failures.extend(added.err().map(|error| Failure { location, error }));
        })
    }

    fn add_code(
        &mut self,
        location: Location,
        absolute: PathBuf,
        source: &dyn Source,
        is_named: bool,
    ) -> Result<()> {
        let mut head = vec![0; source.size()?.min(walk::HEAD) as usize];
        source.fill_at(&mut head, 0)?;
        let (uses, kind, needs_toolkit) = if is_elf(&head) {
            let Some(elf) = read_loadable(source)? else {
                ensure!(
                    !is_named,
                    "not a 64-bit program or shared library; check the one that it ends up in"
                );
                return Ok(());
            };
            let uses = Uses::of(&elf)?;
            self.libraries.add(&absolute, &elf, location.member.is_some())?;
            (uses, Some(elf.kind), elf.needed.iter().any(|name| toolkit_prefix(name).is_some()))
        } else if head.starts_with(&MAGIC) {
            (Uses::of_fatbin(source)?, None, false)
        } else {
            let mut text = vec![0; source.size()?.min(MAX_PTX_PREAMBLE) as usize];
            source.fill_at(&mut text, 0)?;
            let Some(ptx) = Ptx::of_module(&text) else {
                // Others use the extension too, and so do templates.
                ensure!(!is_named, "not an ELF file, a fatbin, PTX or a wheel");
                return Ok(());
            };
            (Uses::of_ptx(ptx), None, false)
        };
        self.examined += 1;
        let is_user = uses.uses_cuda() || (needs_toolkit && uses.provider.is_none());
        if is_named || is_user {
            let (link, nvml_link, has_shim) = (None, None, false);
            self.subjects.push(Subject {
                location,
                uses,
                kind,
                is_user,
                link,
                nvml_link,
                has_shim,
                absolute,
            });
        }
        Ok(())
    }
}

/// `None` for an ELF file that is never loaded beside a driver: an object, a cubin, a 32-bit file.
fn read_loadable(source: &dyn Source) -> Result<Option<Elf<'_>>> {
    const EM_CUDA: [u8; 2] = 190_u16.to_le_bytes();
    let mut machine = [0; 2];
    if source.fill_at(&mut machine, 18).is_ok() && machine == EM_CUDA {
        return Ok(None);
    }
    match Elf::read(source) {
        Err(cushim_elf::Error::Unsupported(_)) => Ok(None),
        Ok(elf) if matches!(elf.kind, Kind::DebugOnly | Kind::Other) => Ok(None),
        elf => Ok(Some(elf?)),
    }
}

fn is_code(path: &Path, head: &[u8]) -> bool {
    is_elf(head)
        || head.starts_with(&MAGIC)
        || path.extension().is_some_and(|extension| extension == "ptx")
}

fn read_head(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(walk::HEAD).read_to_end(&mut head)?;
    Ok(head)
}
