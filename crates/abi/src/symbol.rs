//! The index of entry points: the union of all tables.

use core::ffi::CStr;
use core::fmt;

use cushim_version::{ApiVersion, ToolkitVersion};

/// An entry point, such as [`Symbol::cuCtxCreate_v4`]. Symbols are ordered by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u16);

/// Which stream the null handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Legacy,
    PerThread,
}

/// Why [`Symbol::select`] has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotFound {
    UnknownName,
    VersionTooLow,
}

struct Record {
    /// An offset into `NAMES`.
    name: u32,
    len: u8,
    base_len: u8,
    /// Zero for an undocumented export.
    since: u16,
    introduced: u16,
    stream: Stream,
    /// The same variant in the other stream mode, or else the symbol itself.
    twin: Symbol,
}

include!(concat!(env!("OUT_DIR"), "/symbols.rs"));

impl Symbol {
    pub const COUNT: usize = COUNT;

    pub fn all() -> impl DoubleEndedIterator<Item = Symbol> + Clone {
        (0..COUNT as u16).map(Symbol)
    }

    pub fn named(name: impl AsRef<[u8]>) -> Option<Symbol> {
        let name = name.as_ref();
        Self::starting_with(name).next().filter(|symbol| symbol.name().as_bytes() == name)
    }

    /// Every variant of `base`, in both stream modes.
    pub fn variants(base: &[u8]) -> impl Iterator<Item = Symbol> + Clone {
        Self::starting_with(base).filter(move |symbol| symbol.base().as_bytes() == base)
    }

    /// The variant that `cuGetProcAddress` means by these arguments.
    pub fn select(base: &[u8], version: ApiVersion, stream: Stream) -> Result<Symbol, NotFound> {
        let variants = Self::variants(base).filter_map(|symbol| Some((symbol.since()?, symbol)));
        variants.clone().next().ok_or(NotFound::UnknownName)?;
        // A function that takes no stream has only legacy variants, which serve both modes.
        let has_mode = variants.clone().any(|(_, symbol)| symbol.stream() == stream);
        let stream = if has_mode { stream } else { Stream::Legacy };
        let fitting = variants.filter(|&(since, it)| since <= version && it.stream() == stream);
        fitting.max().map(|(_, symbol)| symbol).ok_or(NotFound::VersionTooLow)
    }

    pub fn name(self) -> &'static str {
        self.record().name()
    }

    pub fn c_name(self) -> &'static CStr {
        let Record { name, len, .. } = *self.record();
        let bytes = &NAMES.as_bytes()[name as usize..=name as usize + usize::from(len)];
        // SAFETY: the build script ends each name, a C identifier, with one NUL.
        unsafe { CStr::from_bytes_with_nul_unchecked(bytes) }
    }

    /// The name that `cuGetProcAddress` knows it by.
    pub fn base(self) -> &'static str {
        &self.name()[..usize::from(self.record().base_len)]
    }

    /// The version that `cuGetProcAddress` selects it by, unless it is undocumented.
    pub fn since(self) -> Option<ApiVersion> {
        let since = self.record().since;
        (since != 0).then_some(ApiVersion(since.into()))
    }

    /// The oldest driver that is sure to export it: that of the first toolkit to declare it, or
    /// `since` for what is older than the tables. This is for reasoning about a driver that is not
    /// at hand. One that is at hand is asked.
    pub fn introduced(self) -> ApiVersion {
        ApiVersion(self.record().introduced.into())
    }

    pub fn stream(self) -> Stream {
        self.record().stream
    }

    /// The same variant for `stream`. A function that takes no stream serves both.
    pub fn in_mode(self, stream: Stream) -> Symbol {
        if self.stream() == stream { self } else { self.record().twin }
    }

    /// Its position in [`Symbol::all`].
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn from_index(index: usize) -> Option<Symbol> {
        if index < COUNT { Some(Symbol(index as u16)) } else { None }
    }

    fn starting_with(prefix: &[u8]) -> impl Iterator<Item = Symbol> + Clone {
        let first = RECORDS.partition_point(|record| record.name().as_bytes() < prefix);
        Self::all().skip(first).take_while(move |it| it.name().as_bytes().starts_with(prefix))
    }

    fn record(self) -> &'static Record {
        &RECORDS[self.index()]
    }
}

impl Record {
    fn name(&self) -> &'static str {
        &NAMES[self.name as usize..][..usize::from(self.len)]
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Stream::{Legacy, PerThread};
    use super::*;

    #[test]
    fn every_name_finds_its_symbol() {
        for symbol in Symbol::all() {
            assert_eq!(Symbol::named(symbol.name()), Some(symbol));
            assert_eq!(symbol.c_name().to_bytes(), symbol.name().as_bytes());
            assert_eq!(symbol.in_mode(Legacy).stream(), Legacy, "{symbol} has no legacy twin");
        }
        assert_eq!(Symbol::named("cuCtxCreat"), None);
        assert_eq!(Symbol::named(""), None);
    }

    #[test]
    fn selection() {
        let select = |name: &str, version, stream| {
            Symbol::select(name.as_bytes(), ApiVersion(version), stream).map(Symbol::name)
        };
        assert_eq!(select("cuCtxCreate", 12040, Legacy), Ok("cuCtxCreate_v3"));
        assert_eq!(select("cuCtxCreate", 12090, PerThread), Ok("cuCtxCreate_v4"));
        assert_eq!(select("cuMemcpy", 12000, PerThread), Ok("cuMemcpy_ptds"));
        assert_eq!(select("cuMemcpyHtoD", 6000, PerThread), Err(NotFound::VersionTooLow));
        assert_eq!(select("cuCtxCreate_v2", 12000, Legacy), Err(NotFound::UnknownName));
        assert_eq!(select("cuEGLApiInit", 12000, Legacy), Err(NotFound::UnknownName));
    }

    #[test]
    fn since_is_not_presence() {
        assert_eq!(Symbol::cuGreenCtxGetId.since(), Some(ApiVersion(12090)));
        assert_eq!(Symbol::cuGreenCtxGetId.introduced(), ApiVersion(13000));
    }
}
