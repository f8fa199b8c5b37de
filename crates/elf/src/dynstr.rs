//! Erases strings from the dynamic string table, and finds room for new ones.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use crate::{Elf, Plan, Result, limits};

/// The changes to the table. A string that stays keeps its index, so no symbol is rewritten.
pub(crate) struct Dynstr<'t> {
    old_size: u64,
    size: u64,
    erased: Vec<Range<u64>>,
    /// What is left of `erased`.
    free: Vec<Range<u64>>,
    inserted: HashMap<&'t OsStr, u64>,
}

/// Text between two terminators, which several strings share if one is the tail of another.
struct Run {
    /// The first byte of the longest string in it that is dropped.
    dropped: u64,
    /// The first byte of the longest string in it that is still used, or else the run's end.
    used: u64,
}

impl<'t> Dynstr<'t> {
    /// Erases the strings at `dropped`, but for the bytes that a symbol or one of `kept` uses.
    /// Erasing matters: Nix takes any store path that it finds in a file for a dependency.
    pub(crate) fn new(elf: &Elf, mut dropped: Vec<u64>, mut kept: Vec<u64>) -> Result<Self> {
        kept.sort_unstable();
        dropped.sort_unstable();
        dropped.dedup();
        dropped.retain(|index| kept.binary_search(index).is_err());

        let mut strings = elf.strings();
        let mut runs = BTreeMap::new();
        let mut total = 0;
        for index in dropped {
            let end = index + strings.get(index)?.len() as u64 + 1;
            let start = strings.run_start(index)?;
            total = limits::DYNAMIC_TEXT.check(total + end - start)?;
            runs.entry(start).or_insert(Run { dropped: index, used: end });
        }
        if !runs.is_empty() {
            let mut keep = |index| {
                if let Some((_, run)) = runs.range_mut(..=index).next_back() {
                    run.used = run.used.min(index);
                }
            };
            // Index 0 is the empty name.
            kept.into_iter().chain([0]).for_each(&mut keep);
            elf.each_symbol(|symbol| {
                keep(symbol.st_name as u64);
                Ok(())
            })?;
        }
        let erased = runs.values().map(|run| run.dropped..run.used).filter(|gap| !gap.is_empty());
        let erased: Vec<_> = erased.collect();
        let size = elf.dynstr.end - elf.dynstr.start;
        Ok(Dynstr { old_size: size, size, free: erased.clone(), erased, inserted: HashMap::new() })
    }

    /// The index that `text` gets: in the place of an erased string, or else at the end.
    pub(crate) fn insert(&mut self, text: &'t OsStr) -> u64 {
        let length = text.len() as u64 + 1;
        *self.inserted.entry(text).or_insert_with(|| {
            if let Some(gap) = self.free.iter_mut().find(|gap| gap.end - gap.start >= length) {
                gap.start += length;
                return gap.start - length;
            }
            let last_gap = self.free.pop_if(|gap| gap.end == self.size);
            let index = last_gap.map_or(self.size, |gap| gap.start);
            self.size = index + length;
            index
        })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Applies the changes to the table, or to its copy, at `offset`.
    pub(crate) fn write(self, plan: &mut Plan, offset: u64) {
        plan.zero(offset + self.old_size..offset + self.size);
        for range in self.erased {
            plan.zero(offset + range.start..offset + range.end);
        }
        for (text, index) in self.inserted {
            plan.put(offset + index, text.as_bytes().into());
        }
    }
}
