//! Reads the files, trees and wheels on the command line.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cushim_elf::{Elf, Kind, Source, is_elf};
use zip::ZipArchive;

use crate::text::printable;
use crate::walk::{self, Found};
use cushim_inspect::Loader;
use cushim_inspect::{Api, Link, Uses as Facts};

/// The most that is unpacked from one wheel. The largest real ones hold about 4 GiB.
const MAX_UNPACKED: u64 = 32 << 30;
const MAX_MEMBERS: usize = 1 << 18;

const ZIP_MAGIC: &[u8] = b"PK";

/// A file that uses CUDA, or that was named on the command line.
pub(super) struct Subject {
    pub(super) path: PathBuf,
    /// Its name in the wheel at `path`.
    pub(super) member: Option<String>,
    pub(super) facts: Facts,
    pub(super) search_path: Option<cushim_elf::SearchPath>,
    /// What a dependency links, for a file that imports entry points and links nothing itself.
    pub(super) inherited_link: Option<Link>,
}

/// A file that could not be read. It does not keep the others from being checked.
pub(super) struct Failure {
    pub(super) path: PathBuf,
    pub(super) member: Option<String>,
    pub(super) error: anyhow::Error,
}

#[derive(Default)]
pub(super) struct Inputs {
    pub(super) subjects: Vec<Subject>,
    pub(super) failures: Vec<Failure>,
    /// How many programs, libraries and fatbins were read.
    pub(super) examined: usize,
}

/// A program, a library or a fatbin.
struct Binary {
    facts: Facts,
    needed: Vec<OsString>,
    search_path: Option<cushim_elf::SearchPath>,
}

impl Inputs {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for found in walk::files(paths, |head| is_binary(head) || head.starts_with(ZIP_MAGIC))? {
            if let Err(error) = inputs.add(&found) {
                inputs.failures.push(Failure { path: found.path().into(), member: None, error });
            }
        }
        Ok(inputs)
    }

    fn add(&mut self, found: &Found) -> Result<()> {
        let path = found.path();
        let mut file = File::open(path)?;
        let head = read_head(&mut file)?;
        if head.starts_with(ZIP_MAGIC) {
            let is_wheel = found.named || path.extension().is_some_and(|it| it == "whl");
            return if is_wheel { self.add_wheel(path, file) } else { Ok(()) };
        }
        ensure!(is_binary(&head), "not an ELF file, a fatbin or a wheel");
        let Some(Binary { facts, search_path, .. }) = read_binary(&file, &head)? else {
            ensure!(
                !found.named,
                "not a 64-bit program or shared library; check the one that it ends up in"
            );
            return Ok(());
        };
        self.examined += 1;
        let mut inherited_link = None;
        if lacks_link(&facts) {
            inherited_link = Loader::of_this_process()
                .closure_of(path)
                .and_then(|closure| closure.link(Api::Cuda));
        }
        if found.named || facts.uses_cuda() {
            self.subjects.push(Subject {
                path: path.into(),
                member: None,
                facts,
                search_path,
                inherited_link,
            });
        }
        Ok(())
    }

    /// A compressed member cannot be read piecewise, so each binary goes through a scratch file.
    fn add_wheel(&mut self, path: &Path, file: File) -> Result<()> {
        let mut wheel = ZipArchive::new(BufReader::new(file)).context("not a readable wheel")?;
        ensure!(wheel.len() <= MAX_MEMBERS, "over the limit of {MAX_MEMBERS} files in a wheel");
        let mut scratch = Scratch::new()?;
        let mut needed = HashMap::new();
        let first = self.subjects.len();
        for index in 0..wheel.len() {
            let mut member = wheel.by_index(index).context("not a readable wheel")?;
            let name = printable(&*String::from_utf8_lossy(member.name_raw()));
            let size = member.size();
            let (path, binary) = (path.into(), scratch.read(&mut member, size));
            match binary {
                Ok(None) => {}
                Ok(Some(Binary { facts, needed: libraries, search_path })) => {
                    self.examined += 1;
                    needed.insert(file_name(&name).to_owned(), libraries);
                    if facts.uses_cuda() {
                        let member = Some(name);
                        self.subjects.push(Subject {
                            path,
                            member,
                            facts,
                            search_path,
                            inherited_link: None,
                        });
                    }
                }
                Err(error) => self.failures.push(Failure { path, member: Some(name), error }),
            }
        }
        for subject in self.subjects[first..].iter_mut().filter(|it| lacks_link(&it.facts)) {
            let name = subject.member.as_deref().unwrap_or_default();
            subject.inherited_link = link_in_wheel(file_name(name), &needed);
        }
        Ok(())
    }
}

impl Subject {
    /// The library that its imports are bound to.
    pub(super) fn link(&self) -> Option<Link> {
        self.facts.link(Api::Cuda).or(self.inherited_link)
    }
}

struct Scratch {
    file: File,
    unpacked: u64,
}

impl Scratch {
    const NO_ROOM: &str = "cannot unpack it; is there room in TMPDIR?";

    fn new() -> Result<Scratch> {
        Ok(Scratch { file: tempfile::tempfile().context(Self::NO_ROOM)?, unpacked: 0 })
    }

    fn read(&mut self, member: &mut impl Read, size: u64) -> Result<Option<Binary>> {
        let head = read_head(member)?;
        if !is_binary(&head) {
            return Ok(None);
        }
        self.unpacked = self.unpacked.saturating_add(size);
        if self.unpacked > MAX_UNPACKED {
            bail!("over the limit of {} GiB of binaries in a wheel", MAX_UNPACKED >> 30);
        }
        self.file.set_len(0)?;
        self.file.rewind()?;
        // Reading past the stated size is what makes the checksum be verified.
        let whole = head.as_slice().chain(member).take(size + 1);
        let copied = io::copy(&mut BufReader::with_capacity(256 << 10, whole), &mut self.file);
        let copied = copied.map_err(|error| match error.raw_os_error() {
            Some(_) => anyhow::Error::new(error).context(Self::NO_ROOM),
            None => anyhow::Error::new(error).context("the wheel is damaged; download it again"),
        })?;
        ensure!(copied == size, "it is not of the size that the wheel states");
        read_binary(&self.file, &head)
    }
}

/// `None` for an ELF file that is never loaded beside a driver: an object, a cubin, a 32-bit file.
fn read_binary(source: &dyn Source, head: &[u8]) -> Result<Option<Binary>> {
    if !is_elf(head) {
        return Ok(Some(Binary {
            facts: Facts::of_fatbin(source)?,
            needed: Vec::new(),
            search_path: None,
        }));
    }
    const EM_CUDA: [u8; 2] = 190_u16.to_le_bytes();
    let mut machine = [0; 2];
    if source.fill_at(&mut machine, 18).is_ok() && machine == EM_CUDA {
        return Ok(None);
    }
    let elf = match Elf::read(source) {
        Err(cushim_elf::Error::Unsupported(_)) => return Ok(None),
        elf => elf?,
    };
    if matches!(elf.kind, Kind::DebugOnly | Kind::Other) {
        return Ok(None);
    }
    let facts = Facts::of(&elf)?;
    Ok(Some(Binary { facts, needed: elf.needed, search_path: elf.search_path }))
}

/// What the member `name` links through the other members, which `needed` has by file name.
fn link_in_wheel(name: &OsStr, needed: &HashMap<OsString, Vec<OsString>>) -> Option<Link> {
    let (mut seen, mut pending) = (HashSet::new(), vec![name]);
    while let Some(name) = pending.pop() {
        let libraries = needed.get(name).into_iter().flatten().map(OsString::as_os_str);
        pending.extend(libraries.filter(|library| seen.insert(*library)));
    }
    seen.into_iter()
        .filter_map(Api::named)
        .filter(|(api, _)| *api == Api::Cuda)
        .map(|(_, link)| link)
        .max()
}

fn lacks_link(facts: &Facts) -> bool {
    facts.link(Api::Cuda).is_none() && facts.required().next().is_some()
}

fn is_binary(head: &[u8]) -> bool {
    is_elf(head) || head.starts_with(&cushim_fatbin::MAGIC)
}

fn read_head(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(cushim_fatbin::MAGIC.len());
    reader.take(cushim_fatbin::MAGIC.len() as u64).read_to_end(&mut head)?;
    Ok(head)
}

fn file_name(member: &str) -> &OsStr {
    Path::new(member).file_name().unwrap_or_default()
}
