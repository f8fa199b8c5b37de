//! Unpacks the members of a wheel one at a time, as a compressed one cannot be read piecewise.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use zip::ZipArchive;

use crate::text::printable;
use crate::walk::HEAD;

pub(super) const ZIP_MAGIC: &[u8] = b"PK";

/// The most that is unpacked from one archive. The largest real wheels hold about 4 GiB.
const MAX_UNPACKED: u64 = 32 << 30;
const MAX_MEMBERS: usize = 1 << 18;
const MAX_NESTING: usize = 2;

const NO_ROOM: &str = "cannot unpack it; is there room in TMPDIR?";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Members {
    All,
    /// For some other archive that a tree happens to hold.
    Wheels,
}

type IsWanted<'a> = &'a dyn Fn(&Path, &[u8]) -> bool;
type Visit<'a> = &'a mut dyn FnMut(String, Result<&File>);

pub(super) fn has_its_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "whl")
}

/// Shows `visit` each member that `is_wanted` by its name and its first bytes, also in the wheels
/// that are members themselves.
pub(super) fn each_member(
    file: File,
    members: Members,
    is_wanted: IsWanted,
    visit: Visit,
) -> Result<()> {
    Unpacker { is_wanted, visit, unpacked: 0, block: vec![0; 256 << 10] }
        .archive(file, members, "", 0)
}

struct Unpacker<'a> {
    is_wanted: IsWanted<'a>,
    visit: Visit<'a>,
    unpacked: u64,
    block: Vec<u8>,
}

impl Unpacker<'_> {
    fn archive(&mut self, file: File, members: Members, prefix: &str, depth: usize) -> Result<()> {
        let mut archive = match ZipArchive::new(BufReader::new(file)) {
            Err(_) if members == Members::Wheels => return Ok(()),
            archive => archive.context("not a readable wheel")?,
        };
        // What is left of a wheel that was cut short may end in an archive that it held.
        let is_whole = archive.offset() == 0 && !archive.is_empty();
        ensure!(
            is_whole || members == Members::Wheels,
            "not a readable wheel: it is empty or cut short"
        );
        ensure!(archive.len() <= MAX_MEMBERS, "over the limit of {MAX_MEMBERS} files in a wheel");
        let mut scratch = tempfile::tempfile().context(NO_ROOM)?;
        for index in 0..archive.len() {
            let own_name =
                printable(&*String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()));
            let is_wheel = has_its_name(own_name.as_ref());
            if !is_wheel && members == Members::Wheels {
                continue;
            }
            let name = format!("{prefix}{own_name}");
            let mut member = archive.by_index(index).context("not a readable wheel")?;
            let size = member.size();
            match self.unpack(own_name.as_ref(), &mut member, size, &mut scratch) {
                Ok(false) => {}
                Ok(true) if is_wheel => {
                    let read = match depth {
                        MAX_NESTING.. => {
                            Err(anyhow::anyhow!("over the limit of {MAX_NESTING} nested wheels"))
                        }
                        _ => self.archive(
                            scratch.try_clone()?,
                            Members::All,
                            &format!("{name}/"),
                            depth + 1,
                        ),
                    };
                    read.unwrap_or_else(|error| (self.visit)(name, Err(error)));
                }
                unpacked => (self.visit)(name, unpacked.map(|_| &scratch)),
            }
        }
        Ok(())
    }

    /// Returns whether the member is wanted, and so is in `scratch` now.
    fn unpack(
        &mut self,
        name: &Path,
        member: &mut impl Read,
        size: u64,
        scratch: &mut File,
    ) -> Result<bool> {
        let damaged =
            |error| anyhow::Error::new(error).context("the wheel is damaged; download it again");
        let mut head = Vec::new();
        member.take(HEAD).read_to_end(&mut head).map_err(damaged)?;
        if !(self.is_wanted)(name, &head) && !has_its_name(name) {
            return Ok(false);
        }
        self.unpacked = self.unpacked.saturating_add(size);
        if self.unpacked > MAX_UNPACKED {
            bail!("over the limit of {} GiB of binaries in a wheel", MAX_UNPACKED >> 30);
        }
        scratch.set_len(0)?;
        scratch.rewind()?;
        // Reading past the stated size is what makes the checksum be verified.
        let mut whole = head.as_slice().chain(member).take(size + 1);
        loop {
            match whole.read(&mut self.block) {
                Ok(0) => break,
                Ok(length) => scratch.write_all(&self.block[..length]).context(NO_ROOM)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(damaged(error)),
            }
        }
        ensure!(whole.limit() == 1, "it is not of the size that the wheel states");
        Ok(true)
    }
}
