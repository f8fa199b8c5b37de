//! The most that is read from one file. Each is far above what real files need.

use crate::{Error, Result};

pub const SEGMENTS: Limit = Limit { most: 1024, what: "program headers" };
pub const SECTIONS: Limit = Limit { most: 1 << 17, what: "section headers" };
pub const DYNAMIC_ENTRIES: Limit = Limit { most: 1 << 14, what: "dynamic entries" };
pub const DYNAMIC_TEXT: Limit =
    Limit { most: 1 << 20, what: "bytes of library names and search paths" };
pub const SEARCH_DIRECTORIES: Limit = Limit { most: 1 << 14, what: "directories in a search path" };
pub const SYMBOLS: Limit = Limit { most: 1 << 24, what: "dynamic symbols" };
pub const VERSIONS: Limit = Limit { most: 1 << 16, what: "symbol version records" };
pub const HASH_CHAIN: Limit = Limit { most: 1 << 16, what: "symbols in one hash chain" };
pub const RELOCATIONS: Limit = Limit { most: 1 << 26, what: "relocations" };
pub const IMPORTS: Limit = Limit { most: 1 << 19, what: "imported symbols" };
pub const IMPORT_TEXT: Limit = Limit { most: 1 << 26, what: "bytes of imported symbols' names" };
pub const PATCHES: Limit = Limit { most: 1 << 12, what: "places to rewrite in one file" };
pub const STRING: Limit = Limit { most: 1 << 20, what: "bytes in one string" };

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub most: u64,
    pub what: &'static str,
}

impl Limit {
    pub(crate) fn check(self, count: u64) -> Result<u64> {
        if count > self.most {
            return Err(Error::OverLimit { what: self.what, limit: self.most });
        }
        Ok(count)
    }
}
