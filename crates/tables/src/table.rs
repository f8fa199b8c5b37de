//! A table and its parts.

use std::collections::BTreeMap;

use cushim_version::{ApiVersion, ToolkitVersion};
use serde::{Deserialize, Serialize};

use crate::{Api, fields};

/// The value of a table's `format` field.
pub const FORMAT: u32 = 1;

/// Every list is sorted by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub format: u32,
    #[serde(default, skip_serializing_if = "fields::is_default")]
    pub api: Api,
    #[serde(with = "fields::toolkit")]
    pub ctk: ToolkitVersion,
    pub entry_points: Vec<EntryPoint>,
    /// What the header's macros turn a source name into. A name that is not here means itself.
    pub header_names: BTreeMap<String, String>,
    /// The names that mean something else under `CUDA_API_PER_THREAD_DEFAULT_STREAM`.
    pub per_thread_header_names: BTreeMap<String, String>,
    pub types: Vec<Type>,
    pub constants: Vec<Constant>,
    /// Only NVML has any that programs use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub macros: Vec<FunctionMacro>,
}

/// One exported function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryPoint {
    pub symbol: String,
    /// The name without its suffixes, which `cuGetProcAddress` knows it by.
    pub base: String,
    /// The version that `cuGetProcAddress` selects it by. For a function that has no `PFN_`
    /// typedef, the toolkit's own.
    #[serde(with = "fields::since")]
    pub since: ApiVersion,
    pub stream: Stream,
    /// The header that it belongs to, such as `cuda.h` or `cudaGL.h`.
    pub header: String,
    /// Whether a program sees it. Superseded variants are declared only for NVIDIA's own builds.
    pub public: bool,
    #[serde(
        default = "fields::returns::default",
        skip_serializing_if = "fields::returns::is_default"
    )]
    pub returns: String,
    pub params: Vec<Param>,
}

/// Which stream the null handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stream {
    Legacy,
    PerThread,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    /// As C writes it: `CUresult`, `enum cudaError_enum`, `struct CUuuid_st`. A struct, union or
    /// enum that has no tag goes by the name of its typedef.
    pub name: String,
    pub header: String,
    #[serde(flatten)]
    pub definition: Definition,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Definition {
    Alias {
        #[serde(rename = "type")]
        ty: String,
    },
    Struct(Record),
    Union(Record),
    Enum {
        size: u64,
        values: Vec<Enumerator>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub size: u64,
    pub align: u64,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// `None` for an anonymous struct or union.
    pub name: Option<String>,
    /// For a struct or union that is defined in place, `struct` or `union` and its tag, if any.
    #[serde(rename = "type")]
    pub ty: String,
    /// From the start of the outermost type.
    pub offset: u64,
    /// The width of a bit-field. Its `offset` is that of the byte where it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<u64>,
    /// An alignment that the header asks for explicitly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub align: Option<u64>,
    /// The members of a struct or union that is defined in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enumerator {
    pub name: String,
    pub value: i64,
}

/// An object-like macro that is not the name of an entry point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub header: String,
    pub expands_to: String,
    /// Its value as an integer, unless it stands for a type or some other name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<i64>,
}

/// A macro that takes arguments, such as `NVML_STRUCT_VERSION`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionMacro {
    pub name: String,
    pub params: Vec<String>,
    /// As it is defined: the macros in it are not expanded.
    pub expands_to: String,
}

impl FunctionMacro {
    /// How it is called: `NVML_STRUCT_VERSION(data, ver)`.
    pub fn call(&self) -> String {
        format!("{}({})", self.name, self.params.join(", "))
    }
}

impl Table {
    pub fn entry_point(&self, symbol: &str) -> Option<&EntryPoint> {
        self.entry_points.iter().find(|entry| entry.symbol == symbol)
    }

    /// The symbol that a call to `name` compiles to.
    pub fn header_name<'a>(&'a self, name: &'a str, stream: Stream) -> &'a str {
        let per_thread = self.per_thread_header_names.get(name);
        let per_thread = per_thread.filter(|_| stream == Stream::PerThread);
        per_thread.or_else(|| self.header_names.get(name)).map_or(name, String::as_str)
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.types.iter().find(|ty| ty.name == name).map(|ty| &ty.definition)
    }

    /// The definition behind `name` once typedefs of other named types are followed.
    pub fn resolve(&self, name: &str) -> Option<&Definition> {
        let aliased = |definition: &&Definition| match definition {
            Definition::Alias { ty } => self.definition(ty),
            _ => None,
        };
        std::iter::successors(self.definition(name), aliased).take(self.types.len()).last()
    }
}

impl EntryPoint {
    /// The C prototype, without the semicolon.
    pub fn prototype(&self) -> String {
        let params: Vec<_> = self.params.iter().map(|p| declare(&p.ty, &p.name)).collect();
        let params = if params.is_empty() { "void".to_owned() } else { params.join(", ") };
        declare(&self.returns, &format!("{}({params})", self.symbol))
    }
}

/// The C declaration of `name` as a `ty`.
pub fn declare(ty: &str, name: &str) -> String {
    let (before, after) = ty.split_at(ty.find([')', '[']).unwrap_or(ty.len()));
    let space = if before.ends_with('*') { "" } else { " " };
    format!("{before}{space}{name}{after}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_goes_where_c_wants_it() {
        assert_eq!(declare("int", "x"), "int x");
        assert_eq!(declare("void *const *", "x"), "void *const *x");
        assert_eq!(declare("void *[2][3]", "x"), "void *x[2][3]");
        assert_eq!(declare("void (*)(int (*)(void))", "x"), "void (*x)(int (*)(void))");
    }
}
