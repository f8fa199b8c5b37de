//! A test double for a driver of any version. `simulated.c` describes what it does.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use cushim_abi::{Stream, Symbol};
use cushim_tables::{Definition, EntryPoint, Table};
use cushim_version::ApiVersion;

use crate::Cc;

const BEHAVIOUR: &str = include_str!("simulated.c");

/// A driver that exports the entry points of one version, and no others.
#[derive(Clone, Debug)]
pub struct Simulated {
    version: ApiVersion,
    without: Vec<Symbol>,
    source: String,
    flags: Vec<OsString>,
    is_symbolic: bool,
}

impl Simulated {
    /// `version` is a CUDA version such as `12.2`.
    pub fn new(version: &str) -> Simulated {
        Simulated {
            version: version.parse().expect("a CUDA version"),
            without: Vec::new(),
            source: String::new(),
            flags: Vec::new(),
            is_symbolic: true,
        }
    }

    /// A driver that has every entry point.
    pub fn newest() -> Simulated {
        Simulated::new(&cushim_abi::NEWEST.to_string())
    }

    /// Leaves out a symbol that the version should have.
    pub fn without(mut self, symbol: Symbol) -> Simulated {
        self.without.push(symbol);
        self
    }

    /// Adds C code: a constructor, a note, or an `ON(cuInit)` of `client.h`.
    pub fn source(mut self, source: &str) -> Simulated {
        self.source += source;
        self
    }

    /// Adds an argument to the link.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Simulated {
        self.flags.push(flag.into());
        self
    }

    /// Lets other libraries interpose on its own exports, which a real driver does not.
    pub fn not_symbolic(self) -> Simulated {
        Simulated { is_symbolic: false, ..self }
    }

    /// The path of its `libcuda.so.1`, alone in a directory that tests share: copy it to change it.
    pub fn build(self) -> PathBuf {
        let object = Cc::source(self.exports()).object();
        let symbolic = self.is_symbolic.then(|| "-Wl,-Bsymbolic".into());
        let cc = Cc::source(self.source).flag(object);
        self.flags.into_iter().chain(symbolic).fold(cc, Cc::flag).library("libcuda.so.1")
    }

    fn exports(&self) -> String {
        let symbols = Symbol::all()
            .filter(|it| it.introduced() <= self.version && !self.without.contains(it));
        let (mut functions, mut variants) = (String::new(), String::new());
        for symbol in symbols {
            functions += &function(symbol);
            if let Some(ApiVersion(since)) = symbol.since() {
                let (base, per_thread) = (symbol.base(), symbol.stream() == Stream::PerThread);
                _ = writeln!(variants, "{{{base:?}, {since}, {per_thread}, {symbol}}},");
            }
        }
        format!(
            "#define VERSION {}\n{BEHAVIOUR}\n{functions}\n\
             const struct variant variants[] = {{\n{variants}{{0}}}};\n",
            self.version.0
        )
    }
}

/// The parameters of `symbol` as C types and names. What belongs to other headers than `cuda.h` is
/// reduced to a pointer or an integer, and an undocumented export gets six pointers.
pub fn params(symbol: Symbol) -> Vec<(String, String)> {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| cushim_tables::newest().expect("the newest table"));
    let Some(EntryPoint { header, params, .. }) = TABLE.entry_point(symbol.name()) else {
        return (0..6).map(|index| ("void *".to_owned(), format!("arg{index}"))).collect();
    };
    let is_in_cuda_h =
        |name: &str| TABLE.types.iter().any(|it| it.name == name && it.header == "cuda.h");
    let reduce = |ty: &str| match TABLE.resolve(ty) {
        _ if header == "cuda.h" || is_in_cuda_h(ty) => ty.to_owned(),
        Some(Definition::Struct(_)) => "large_struct".to_owned(),
        Some(Definition::Enum { .. }) => "unsigned".to_owned(),
        _ => "void *".to_owned(),
    };
    params.iter().map(|param| (reduce(&param.ty), param.name.clone())).collect()
}

/// A C call to `symbol` with every argument zero.
pub fn call_with_zeros(symbol: Symbol) -> String {
    let zeros: Vec<_> = params(symbol).iter().map(|(ty, _)| format!("({ty}){{0}}")).collect();
    format!("{symbol}({})", zeros.join(", "))
}

fn function(symbol: Symbol) -> String {
    let params = params(symbol);
    let list = |each: fn(&str, &str) -> String| {
        params.iter().map(|(ty, name)| each(ty, name)).collect::<Vec<_>>().join(", ")
    };
    let names = list(|_, name| name.to_owned());
    let declared = if params.is_empty() { "void".into() } else { list(cushim_tables::declare) };
    let recorded = list(|_, name| format!("ARGUMENT({name})"));
    let legacy = symbol.in_mode(Stream::Legacy);
    let default = format!("default_{legacy}(");
    let default =
        if BEHAVIOUR.contains(&default) { format!("{default}{names})") } else { "0".into() };
    format!(
        "CUresult {symbol}({declared}) {{
            extern __attribute__((weak)) CUresult on_{legacy}({declared});
            struct argument arguments[] = {{{recorded}}};
            if (record({:?}, arguments, {})) return {};
            return on_{legacy} ? on_{legacy}({names}) : {default};
        }}\n",
        symbol.name(),
        params.len(),
        10_000 + symbol.index(),
    )
}
