//! Reads `ld.so.cache`, in each of the layouts that `ldconfig` writes.

use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ffi::c_char;

use crate::bytes::{number, until_nul};
use crate::fs::File;

pub(crate) const PATH: &[u8] = b"/etc/ld.so.cache";

/// A desktop's cache has about 200 kB.
const MAX_SIZE: u64 = 16 << 20;
/// How many entries that start like a name are looked at.
const MAX_MATCHES: usize = 256;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const NEW_MAGIC: &[u8] = b"glibc-ld.so.cache1.1";

/// The offsets of an entry's fields. An old entry ends before the last.
const FLAGS: usize = 0;
const KEY: usize = 4;
const PATH_OFFSET: usize = 8;
const HWCAP: usize = 16;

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
    pub fn lookup<'a>(&'a self, name: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        let stem = Stem::of(name);
        let from_stem = (self.first_not_above(&stem)..self.table.count).take(MAX_MATCHES);
        let entries = from_stem.map_while(|index| self.entry(index));
        let entries = entries.take_while(move |entry| stem.order(self.string(entry, KEY)).is_eq());
        let entries = entries.filter(move |entry| {
            let rest = self.string(entry, KEY).strip_prefix(name);
            rest.is_some_and(|rest| rest.starts_with(&[0]))
                && number(entry, FLAGS).map(u32::from_le_bytes) == Some(NATIVE)
        });
        let is_plain = |entry: &&[u8]| number(entry, HWCAP).is_none_or(|hwcap| hwcap == [0; 8]);
        let entries =
            entries.clone().filter(is_plain).chain(entries.filter(move |it| !is_plain(it)));
        entries.filter_map(|entry| {
            let rest = self.string(entry, PATH_OFFSET);
            let path = until_nul(rest.get(..libc::PATH_MAX as usize).unwrap_or(rest))?;
            path.starts_with(b"/").then_some(path)
        })
    }

    /// Entries are in descending order.
    fn first_not_above(&self, stem: &Stem) -> usize {
        let (mut low, mut high) = (0, self.table.count);
        while low < high {
            let middle = low.midpoint(high);
            match self.entry(middle) {
                Some(entry) if stem.order(self.string(entry, KEY)).is_gt() => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }

    fn entry(&self, index: usize) -> Option<&[u8]> {
        let Table { start, entry_size, .. } = self.table;
        self.bytes.get(start + index * entry_size..)?.get(..entry_size)
    }

    /// The rest of the file from where a field of `entry` points.
    fn string(&self, entry: &[u8], field: usize) -> &[u8] {
        let offset = number(entry, field).map_or(0, u32::from_le_bytes) as usize;
        self.bytes.get(self.table.strings + offset..).unwrap_or_default()
    }
}

/// What is searched for: the start of a name, held in a number so that it compares in one step.
/// It ends before the first digit, from where on `ldconfig` compares numbers and not letters.
#[derive(Clone, Copy)]
struct Stem {
    letters: u128,
    length: usize,
}

impl Stem {
    fn of(name: &[u8]) -> Stem {
        let length = name.iter().take(16).take_while(|byte| !byte.is_ascii_digit()).count();
        Stem { letters: head(name), length }
    }

    /// Compares the start of `key` with it as `ldconfig` sorts: a digit is above all else.
    fn order(&self, key: &[u8]) -> Ordering {
        let key = head(key);
        let same = (key ^ self.letters).trailing_zeros() as usize / 8;
        if same >= self.length {
            return Ordering::Equal;
        }
        let letter = |name: u128| name.to_le_bytes().get(same % 16).copied().unwrap_or_default();
        match letter(key) {
            b'0'..=b'9' => Ordering::Greater,
            theirs => (theirs as c_char).cmp(&(letter(self.letters) as c_char)),
        }
    }
}

/// The first 16 bytes, padded with zeros.
fn head(bytes: &[u8]) -> u128 {
    let short = || bytes.iter().rfold(0, |head, &byte| head << 8 | u128::from(byte));
    number(bytes, 0).map_or_else(short, u128::from_le_bytes)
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
