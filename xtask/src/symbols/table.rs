//! Puts a table together from the three views of the headers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use cushim_tables::{Constant, Definition, FORMAT, Table, Type};
use cushim_version::{ApiVersion, ToolkitVersion};

use super::compiler::{Compiler, Macro, View};
use super::headers::Headers;
use super::probe::Probe;
use super::syntax::{Unit, is_integer_expression};
use super::{entry_points, types};

/// The first toolkit with `cudaTypedefs.h`.
const OLDEST: ToolkitVersion = ToolkitVersion::new(11, 3);

pub(super) fn build(headers: &Headers, expected: Option<ToolkitVersion>) -> Result<Table> {
    let compiler = Compiler::new(&headers.directory)?;
    let ctk = version(&compiler)?;
    let expected = expected.unwrap_or(ctk);
    ensure!(ctk == expected, "its cuda.h is that of toolkit {ctk}, but --ctk says {expected}");
    ensure!(ctk >= OLDEST, "toolkit {ctk} is older than {OLDEST}, the first with cudaTypedefs.h");

    let names = headers.typedef_headers()?;
    ensure!(names.iter().any(|it| it == "cudaTypedefs.h"), "cudaTypedefs.h is not beside cuda.h");
    let includes: String = (["cuda.h"].into_iter().chain(names.iter().map(String::as_str)))
        .map(|name| format!("#include <{name}>\n"))
        .collect();

    let parse = |view| Unit::parse(compiler.preprocess(&includes, view)?);
    let mut public = entry_points::declared(&parse(View::Legacy)?)?;
    public.extend(entry_points::declared(&parse(View::PerThread)?)?);
    let unit = parse(View::Internal)?;
    let macros = compiler.macros(&includes, View::Legacy)?;
    let per_thread_macros = compiler.macros(&includes, View::PerThread)?;

    Probe::answer(&compiler, &includes, |probe| {
        let entry_points = entry_points::collect(&unit, ctk, &public, probe)?;
        let symbols: BTreeSet<_> = entry_points.iter().map(|it| it.symbol.as_str()).collect();
        let header_names = renames(&macros, &symbols);
        let mut per_thread_header_names = renames(&per_thread_macros, &symbols);
        per_thread_header_names.retain(|name, symbol| header_names.get(name) != Some(symbol));

        let (types, mut constants) = types::collect(&unit, probe)?;
        let others = macros.iter().filter(|(name, it)| {
            !symbols.contains(it.expansion.as_str())
                && !name.starts_with(entry_points::TYPEDEF_PREFIX)
        });
        constants.extend(others.map(|(name, Macro { header, expansion })| Constant {
            name: name.clone(),
            header: header.clone(),
            expands_to: expansion.clone(),
            value: has_value(expansion, &types).then(|| probe.signed(expansion)),
        }));
        constants.sort_by(|a, b| a.name.cmp(&b.name));

        Ok(Table {
            format: FORMAT,
            ctk,
            entry_points,
            header_names,
            per_thread_header_names,
            types,
            constants,
        })
    })
}

fn version(compiler: &Compiler) -> Result<ToolkitVersion> {
    let macros = compiler.macros("#include <cuda.h>\n", View::Legacy)?;
    let version = macros.get("CUDA_VERSION").context(
        "its cuda.h defines no CUDA_VERSION, so it is not NVIDIA's \
         (the kernel's linux/cuda.h is for a Macintosh microcontroller)",
    )?;
    let number = version.expansion.parse().context("its CUDA_VERSION is not a number")?;
    Ok(ToolkitVersion(ApiVersion(number)))
}

/// The macros that turn one name into another entry point's.
fn renames(macros: &BTreeMap<String, Macro>, symbols: &BTreeSet<&str>) -> BTreeMap<String, String> {
    let pairs = macros.iter().map(|(name, it)| (name.clone(), it.expansion.clone()));
    pairs.filter(|(name, symbol)| name != symbol && symbols.contains(symbol.as_str())).collect()
}

/// A macro may also stand for a type, or for a field's name.
fn has_value(expansion: &str, types: &[Type]) -> bool {
    let is_name = !expansion.starts_with(|it: char| it.is_ascii_digit())
        && expansion.chars().all(|it| it.is_alphanumeric() || it == '_');
    if is_name {
        types.iter().any(|ty| match &ty.definition {
            Definition::Enum { values, .. } => values.iter().any(|it| it.name == expansion),
            _ => false,
        })
    } else {
        is_integer_expression(expansion, |word| types.iter().any(|ty| ty.name == word))
    }
}
