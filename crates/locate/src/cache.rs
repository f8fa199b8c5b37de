//! Reads `ld.so.cache`, in each of the layouts that `ldconfig` writes.

use alloc::vec::Vec;

use crate::elf::{number, until_nul};
use crate::fs::File;

pub(crate) const PATH: &[u8] = b"/etc/ld.so.cache";

/// A desktop's cache has about 200 kB.
const MAX_SIZE: u64 = 16 << 20;
/// How many entries of one name are considered.
const MAX_MATCHES: usize = 64;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const NEW_MAGIC: &[u8] = b"glibc-ld.so.cache1.1";

/// The flags of an entry for this architecture's glibc.
pub const NATIVE: u32 = if cfg!(target_arch = "aarch64") { 0x0a03 } else { 0x0303 };

/// A cache that is missing, too large or malformed is an empty one.
#[derive(Debug, Default)]
pub struct Cache {
    bytes: Vec<u8>,
    table: Table,
}

/// Where the entries are, and what their string offsets count from.
#[derive(Clone, Copy, Debug, Default)]
struct Table {
    start: usize,
    count: usize,
    entry_size: usize,
    strings: usize,
}

impl Cache {
    pub(crate) fn read(path: &[u8]) -> Cache {
        let file = File::open(path).ok().flatten().filter(|file| file.size <= MAX_SIZE);
        Cache::parse(file.and_then(|it| it.read(0, it.size as usize).ok()).unwrap_or_default())
    }

    pub fn parse(bytes: Vec<u8>) -> Cache {
        // Up to glibc 2.31 the new table follows an old one by default.
        let after = |old: Table| Table::new(&bytes, old.strings.next_multiple_of(8)).unwrap_or(old);
        let table = Table::new(&bytes, 0).or_else(|| Table::old(&bytes).map(after));
        Cache { table: table.unwrap_or_default(), bytes }
    }

    /// The paths listed for `name`. Builds for particular processors (hwcaps) come last, since only
    /// the loader knows which of them this one can run.
    pub fn lookup(&self, name: &[u8]) -> Vec<&[u8]> {
        let (mut plain, mut special) = (Vec::new(), Vec::new());
        let first = self.first_not_above(name);
        for entry in (first..self.table.count).take(MAX_MATCHES).map_while(|it| self.entry(it)) {
            let key = self.string(entry, 4);
            if order(key, name).is_ne() {
                break;
            }
            let is_named = key.strip_prefix(name).is_some_and(|rest| rest.starts_with(&[0]));
            if is_named && number(entry, 0).map(u32::from_le_bytes) == Some(NATIVE) {
                let is_plain = number(entry, 16).is_none_or(|hwcap| hwcap == [0; 8]);
                let path = until_nul(self.string(entry, 8)).filter(|it| it.starts_with(b"/"));
                if is_plain { &mut plain } else { &mut special }.extend(path);
            }
        }
        plain.append(&mut special);
        plain
    }

    /// Entries are in descending order.
    fn first_not_above(&self, name: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.table.count);
        while low < high {
            let middle = low.midpoint(high);
            match self.entry(middle) {
                Some(entry) if order(self.string(entry, 4), name).is_gt() => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }

    fn entry(&self, index: usize) -> Option<&[u8]> {
        let Table { start, entry_size, .. } = self.table;
        self.bytes.get(start + index * entry_size..)?.get(..entry_size)
    }

    /// The bytes from where a field of `entry` points, as many as a path can have.
    fn string(&self, entry: &[u8], field: usize) -> &[u8] {
        let offset = number(entry, field).map_or(0, u32::from_le_bytes) as usize;
        let rest = self.bytes.get(self.table.strings + offset..).unwrap_or_default();
        rest.get(..libc::PATH_MAX as usize).unwrap_or(rest)
    }
}

/// Compares as `ldconfig` sorts, up to the first digit of `name`: from there on it compares numbers,
/// and the few entries that get so far are told apart one by one.
fn order(key: &[u8], name: &[u8]) -> core::cmp::Ordering {
    let rank = |byte: u8| (byte.is_ascii_digit(), byte as core::ffi::c_char);
    let mut pairs = key.iter().zip(name).take_while(|(_, byte)| !byte.is_ascii_digit());
    let difference = pairs.find(|(left, right)| left != right);
    difference.map_or(core::cmp::Ordering::Equal, |(&left, &right)| rank(left).cmp(&rank(right)))
}

impl Table {
    fn new(bytes: &[u8], at: usize) -> Option<Table> {
        let header = bytes.get(at..).filter(|header| header.starts_with(NEW_MAGIC))?;
        let count = u32::from_le_bytes(number(header, 20)?) as usize;
        Table { start: at + 48, count, entry_size: 24, strings: at }.within(bytes)
    }

    fn old(bytes: &[u8]) -> Option<Table> {
        let header = Some(bytes).filter(|header| header.starts_with(OLD_MAGIC))?;
        let count = u32::from_le_bytes(number(header, 12)?) as usize;
        Table { start: 16, count, entry_size: 12, strings: 16 + count * 12 }.within(bytes)
    }

    fn within(self, bytes: &[u8]) -> Option<Table> {
        (self.start + self.count * self.entry_size <= bytes.len()).then_some(self)
    }
}
