//! What one file asks of CUDA, as read from the file alone.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use cushim_abi::Symbol;
use cushim_elf::{Elf, SearchPath, Source};
use memchr::memmem;

use crate::check::kernels::Kernels;
use crate::constants;
use crate::cudart::{self, Cudart, Linkage};
use crate::install::SHIM_SONAME;

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) link: Option<Link>,
    pub(super) imports: Vec<Import>,
    /// Imports that are named like entry points and are in no table.
    pub(super) foreign_imports: Vec<String>,
    pub(super) cudart: Option<Cudart>,
    pub(super) kernels: Kernels,
    /// An import through which it finds entry points at run time.
    pub(super) looks_up: Option<String>,
    /// An import through which it compiles kernels at run time.
    pub(super) compiles: Option<String>,
    /// An import through which it loads kernels from wherever it likes.
    pub(super) loads: Option<String>,
    pub(super) search_path: Option<SearchPath>,
    dlsym: Option<String>,
}

/// The library that gives a file the driver API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    Driver,
    Shim,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Import {
    pub(super) symbol: Symbol,
    pub(super) weak: bool,
}

// These are prefixes of imports.
const OF_INTEREST: &[&str] = &["cu", "nv", "__nv", "dl"];
const DLSYM: &[&str] = &["dlsym", "dlvsym"];
const LOOKS_UP: &[&str] = &["cuGetProcAddress", "cudaGetDriverEntryPoint"];
const COMPILES: &[&str] = &["nvrtc", "nvJitLink", "__nvJitLink", "nvvmCompile", "cuLinkComplete"];
const LOADS: &[&str] = &["cuModuleLoad", "cuLibraryLoad", "cudaLibraryLoad"];

impl Facts {
    pub(super) fn of_elf(elf: &Elf) -> Result<Facts> {
        // The driver and the shim provide the API, and ask nothing of it.
        if elf.soname.as_deref().and_then(Link::named).is_some() {
            return Ok(Facts::default());
        }
        let imports = elf.imports(|name| OF_INTEREST.iter().any(|it| name.starts_with(it)))?;
        let first = |prefixes: &[&str]| {
            let mut names = imports.iter().map(|import| &import.name);
            names.find(|name| prefixes.iter().any(|it| name.starts_with(it))).cloned()
        };
        // A file may leave it to another to bring in the runtime that it calls.
        let calls_cudart = imports.iter().any(|it| has_prefix(&it.name, "cuda"));
        let borrowed = calls_cudart.then_some(Cudart { linkage: Linkage::Shared, needs: None });
        let mut facts = Facts {
            link: Link::among(&elf.needed),
            cudart: cudart::find(elf)?.or(borrowed),
            dlsym: first(DLSYM),
            looks_up: first(LOOKS_UP),
            compiles: first(COMPILES),
            loads: first(LOADS),
            search_path: elf.search_path.clone(),
            ..Facts::default()
        };
        for cushim_elf::Import { name, weak } in imports {
            match Symbol::named(&name) {
                Some(symbol) => facts.imports.push(Import { symbol, weak }),
                None if facts.link.is_some() && !weak && is_like_an_entry_point(&name) => {
                    facts.foreign_imports.push(name);
                }
                None => {}
            }
        }
        facts.add_fatbins(elf)?;
        Ok(facts)
    }

    pub(super) fn of_fatbin(source: &dyn Source) -> Result<Facts> {
        let mut facts = Facts::default();
        facts.kernels.fatbins.add_section(source, 0..source.size()?)?;
        Ok(facts)
    }

    /// Looks for signs that the file takes entry points from `dlsym`. This reads all its strings.
    pub(super) fn find_dlsym(&mut self, elf: &Elf) -> Result<()> {
        // cudart's own code does so, and what cudart needs is known.
        let holds_cudart = self.cudart.is_some_and(|it| it.linkage != Linkage::Shared);
        if self.dlsym.is_none() || self.looks_up.is_some() || holds_cudart {
            return Ok(());
        }
        let finder = memmem::Finder::new("cu");
        let found = constants::scan(elf, |block| {
            if finder.find_iter(block).any(|at| self.names_the_driver(block, at)) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        self.looks_up = found?.and(self.dlsym.take());
        Ok(())
    }

    pub(super) fn uses_cuda(&self) -> bool {
        self.link.is_some()
            || !self.imports.is_empty()
            || self.cudart.is_some()
            || !self.kernels.is_empty()
            || self.looks_up.is_some()
            || self.compiles.is_some()
    }

    /// The entry points without which the file does not run.
    pub(super) fn required(&self) -> impl Iterator<Item = Symbol> {
        self.imports.iter().filter(|import| !import.weak).map(|import| import.symbol)
    }

    fn add_fatbins(&mut self, elf: &Elf) -> Result<()> {
        if elf.has_sections() {
            for range in constants::ranges(elf, &[".nv_fatbin"])? {
                self.kernels.fatbins.add_section(elf.source(), range)?;
            }
            for range in constants::ranges(elf, &["__nv_relfatbin"])? {
                self.kernels.relocatable.add_section(elf.source(), range)?;
            }
        }
        // `bin2c` and `incbin` put a fatbin among the program's other data.
        if self.loads.is_some() || (self.cudart.is_some() && !elf.has_sections()) {
            for range in constants::ranges(elf, &[".rodata", ".data"])? {
                self.kernels.fatbins.add_embedded(elf.source(), range)?;
            }
        }
        Ok(())
    }

    /// Whether the `cu` at `at` is part of the driver's file name, or starts the name of an entry
    /// point that the file does not import.
    fn names_the_driver(&self, block: &[u8], at: usize) -> bool {
        let (before, text) = block.split_at(at);
        if !text.get(2).is_some_and(u8::is_ascii_uppercase) {
            return before.ends_with(b"lib") && text.starts_with(b"cuda.so");
        }
        let length = text.iter().take(constants::LONGEST).position(|&byte| byte == 0);
        length.and_then(|length| Symbol::named(&text[..length])).is_some_and(|named| {
            // A message about a call holds the name as the source wrote it.
            self.imports.iter().all(|it| it.symbol != named && it.symbol.base() != named.name())
        })
    }
}

impl Link {
    /// Of a file that names both, the shim.
    pub(super) fn among(needed: &[impl AsRef<OsStr>]) -> Option<Link> {
        needed.iter().filter_map(|name| Link::named(name.as_ref())).max()
    }

    pub(super) fn named(library: &OsStr) -> Option<Link> {
        match library.as_bytes().rsplit(|&byte| byte == b'/').next()? {
            name if name == SHIM_SONAME.as_bytes() => Some(Link::Shim),
            name if name.starts_with(b"libcuda.so") => Some(Link::Driver),
            _ => None,
        }
    }
}

/// cuFile's functions are named the same way, and come from a library of their own.
fn is_like_an_entry_point(name: &str) -> bool {
    has_prefix(name, "cu") && !name.starts_with("cuFile")
}

/// Whether `prefix` is the first word of a name in camel case.
fn has_prefix(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_uppercase()))
}
