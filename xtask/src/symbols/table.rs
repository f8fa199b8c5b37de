//! Puts a table together from the three views of the headers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cushim_tables::{Api, Constant, Definition, FORMAT, Table, Type};

use super::compiler::{Compiler, Macro, View};
use super::headers::Headers;
use super::probe::Probe;
use super::syntax::{Unit, is_integer_expression};
use super::toolkits::Toolkits;
use super::{entry_points, types, version};

pub(super) fn build(headers: &Headers, expected: &Toolkits) -> Result<Table> {
    let api = headers.api;
    let compiler = Compiler::new(headers)?;
    let ctk = version::of(headers, &compiler, expected)?;
    let includes = headers.includes()?;

    let parse = |view| Unit::parse(compiler.preprocess(&includes, view)?);
    let mut public = entry_points::declared(&parse(View::Plain)?, api)?;
    let unit = parse(View::Internal)?;
    let macros = compiler.macros(&includes, View::Plain)?;
    let (mut per_thread_macros, mut function_macros) = Default::default();
    match api {
        Api::Cuda => {
            public.extend(entry_points::declared(&parse(View::PerThread)?, api)?);
            per_thread_macros = compiler.macros(&includes, View::PerThread)?;
        }
        Api::Nvml => function_macros = compiler.function_macros(&includes)?,
    }

    Probe::answer(&compiler, &includes, |probe| {
        let entry_points = entry_points::collect(&unit, api, ctk, &public, probe)?;
        let symbols: BTreeSet<_> = entry_points.iter().map(|entry| entry.symbol.as_str()).collect();
        let header_names = renames(&macros, &symbols);
        let mut per_thread_header_names = renames(&per_thread_macros, &symbols);
        per_thread_header_names.retain(|name, symbol| header_names.get(name) != Some(symbol));

        let (types, mut constants) = types::collect(&unit, probe)?;
        let others = macros.iter().filter(|(name, definition)| {
            !symbols.contains(definition.expansion.as_str())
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
            api,
            ctk,
            entry_points,
            header_names,
            per_thread_header_names,
            types,
            constants,
            macros: function_macros.clone(),
        })
    })
}

/// The macros that turn one name into another entry point's.
fn renames(macros: &BTreeMap<String, Macro>, symbols: &BTreeSet<&str>) -> BTreeMap<String, String> {
    let pairs =
        macros.iter().map(|(name, definition)| (name.clone(), definition.expansion.clone()));
    pairs.filter(|(name, symbol)| name != symbol && symbols.contains(symbol.as_str())).collect()
}

/// A macro may also stand for a type, or for a field's name.
fn has_value(expansion: &str, types: &[Type]) -> bool {
    let is_name = !expansion.starts_with(|first: char| first.is_ascii_digit())
        && expansion.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_name {
        types.iter().any(|ty| match &ty.definition {
            Definition::Enum { values, .. } => values.iter().any(|value| value.name == expansion),
            _ => false,
        })
    } else {
        is_integer_expression(expansion, |word| types.iter().any(|ty| ty.name == word))
    }
}
