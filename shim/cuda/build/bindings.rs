//! Translates a table's C types and prototypes into Rust, for the adapters.

use std::fmt::Write;

use anyhow::{Context, Result};
use cushim_abi::{ADAPTERS, Stream, Symbol};
use cushim_tables::{Definition, EntryPoint, Field, Table};

/// Every type and integer constant of `cuda.h`, with its layout asserted.
pub(crate) fn types(table: &Table) -> Result<String> {
    let mut out = String::new();
    for ty in table.types.iter().filter(|ty| ty.header == "cuda.h") {
        let name = rust_type(table, &ty.name);
        match &ty.definition {
            Definition::Alias { ty } if rust_type(table, ty) == name => {}
            Definition::Alias { ty } => {
                writeln!(out, "pub(crate) type {name} = {};", rust_type(table, ty))?;
            }
            Definition::Enum { values, .. } => {
                writeln!(out, "pub(crate) type {name} = u32;")?;
                for it in values {
                    writeln!(out, "pub(crate) const {}: u32 = {};", it.name, it.value as u32)?;
                }
            }
            Definition::Struct(it) | Definition::Union(it) => {
                let is_union = matches!(ty.definition, Definition::Union(_));
                writeln!(out, "const _: () = assert!(size_of::<{name}>() == {});", it.size)?;
                writeln!(out, "#[repr(align({}))]", it.align)?;
                record(&mut out, table, &name, is_union, &it.fields)?;
            }
        }
    }
    Ok(out)
}

/// A member that is defined in place gets a type named after it; an anonymous one is `anon`.
fn record(
    out: &mut String,
    table: &Table,
    name: &str,
    union: bool,
    fields: &[Field],
) -> Result<()> {
    let mut nested = String::new();
    let keyword = if union { "union" } else { "struct" };
    writeln!(out, "#[repr(C)] #[derive(Clone, Copy)] pub(crate) {keyword} {name} {{")?;
    for field in fields {
        let member = field.name.as_deref().unwrap_or("anon");
        let mut ty = rust_type(table, &field.ty);
        if !field.fields.is_empty() {
            ty = format!("{name}_{member}");
            record(&mut nested, table, &ty, field.ty.starts_with("union"), &field.fields)?;
        }
        writeln!(out, "pub(crate) r#{member}: {ty},")?;
    }
    Ok(writeln!(out, "}}\n{nested}")?)
}

/// For each entry point a function that calls it through its slot. One with a per-thread twin is
/// generic over the stream mode.
pub(crate) fn calls(table: &Table) -> Result<String> {
    let mut out = String::new();
    for entry in table.entry_points.iter().filter(|entry| entry.header == "cuda.h") {
        let symbol = Symbol::named(&entry.symbol).context("the index lacks a table's symbol")?;
        let (generics, which) = match symbol.in_mode(Stream::PerThread) {
            _ if symbol.stream() == Stream::PerThread => continue,
            twin if twin == symbol => ("", format!("Symbol::{symbol}")),
            twin => (
                "<const PER_THREAD: bool>",
                format!("if PER_THREAD {{ Symbol::{twin} }} else {{ Symbol::{symbol} }}"),
            ),
        };
        let names: Vec<_> = entry.params.iter().map(|it| format!("r#{}", it.name)).collect();
        let types = entry.params.iter().map(|it| rust_type(table, &it.ty));
        let params: Vec<_> =
            names.iter().zip(types).map(|(it, ty)| format!("{it}: {ty}")).collect();
        writeln!(
            out,
            "#[inline(always)] pub(crate) unsafe fn {symbol}{generics}({}) -> CUresult {{
                unsafe {{ transmute::<Address, {}>(slots::current({which}))({}) }}
            }}",
            params.join(", "),
            signature(table, entry),
            names.join(", "),
        )?;
    }
    Ok(out)
}

/// A `match` from each adapted symbol to its adapter, cast through the table's prototype so that
/// the compiler checks it.
pub(crate) fn adapter_addresses(table: &Table) -> Result<String> {
    let mut arms = String::new();
    for symbol in ADAPTERS.iter().map(|adapter| adapter.symbol) {
        let entry = table.entry_point(symbol.name());
        let entry = entry.with_context(|| format!("{symbol} is newer than ADAPTERS_TOOLKIT"))?;
        let instances = match symbol.in_mode(Stream::PerThread) {
            twin if twin == symbol => vec![(symbol, "")],
            twin => vec![(symbol, "::<false>"), (twin, "::<true>")],
        };
        for (instance, mode) in instances {
            let signature = signature(table, entry);
            writeln!(
                arms,
                "Symbol::{instance} => Some({symbol}{mode} as {signature} as Address),"
            )?;
        }
    }
    Ok(format!("match symbol {{\n{arms}_ => None }}"))
}

fn signature(table: &Table, entry: &EntryPoint) -> String {
    let params: Vec<_> = entry.params.iter().map(|it| rust_type(table, &it.ty)).collect();
    format!("unsafe extern \"C\" fn({}) -> CUresult", params.join(", "))
}

fn rust_type(table: &Table, c: &str) -> String {
    let c = c.trim();
    if c.contains('(') {
        // Adapters pass callbacks on and never call them.
        return "*const c_void".to_owned();
    }
    if let Some((element, rest)) = c.split_once('[') {
        let (length, inner) = rest.split_once(']').unwrap_or((rest, ""));
        return format!("[{}; {length}]", rust_type(table, &format!("{element}{inner}")));
    }
    if let Some(pointee) = c.trim_end_matches("const").strip_suffix('*') {
        let is_const = pointee.trim_end().ends_with("const")
            || (pointee.starts_with("const ") && !pointee.contains('*'));
        return format!(
            "*{} {}",
            if is_const { "const" } else { "mut" },
            rust_type(table, pointee)
        );
    }
    let c = c.trim_start_matches("const ");
    let name = match c {
        "void" => "c_void",
        "char" => "c_char",
        "unsigned char" => "u8",
        "unsigned short" => "u16",
        "int" => "i32",
        "unsigned" | "unsigned int" | "uint32_t" => "u32",
        "long long" => "i64",
        "unsigned long long" | "uint64_t" => "u64",
        "size_t" => "usize",
        "float" => "f32",
        "double" => "f64",
        _ => match c.split_once(' ') {
            // What a handle points to is never defined.
            Some(_) if table.definition(c).is_none() => "c_void",
            Some((_keyword, tag)) => tag,
            None => c,
        },
    };
    name.to_owned()
}
