//! Translates a table's C types into Rust.

use std::fmt::Write;

use anyhow::Result;
use cushim_tables::{Definition, Field, Table};

/// Every type and enumerator of `header`, with each record's size asserted.
pub(crate) fn definitions(table: &Table, header: &str) -> Result<String> {
    let mut out = String::new();
    for ty in table.types.iter().filter(|ty| ty.header == header) {
        let name = rust_type(table, &ty.name);
        match &ty.definition {
            Definition::Alias { ty } if rust_type(table, ty) == name => {}
            Definition::Alias { ty } => {
                writeln!(out, "pub(crate) type {name} = {};", rust_type(table, ty))?;
            }
            Definition::Enum { values, .. } => {
                writeln!(out, "pub(crate) type {name} = u32;")?;
                for value in values {
                    writeln!(
                        out,
                        "pub(crate) const {}: u32 = {};",
                        value.name, value.value as u32
                    )?;
                }
            }
            Definition::Struct(layout) | Definition::Union(layout) => {
                let is_union = matches!(ty.definition, Definition::Union(_));
                writeln!(out, "const _: () = assert!(size_of::<{name}>() == {});", layout.size)?;
                writeln!(out, "#[repr(align({}))]", layout.align)?;
                record(&mut out, table, &name, is_union, &layout.fields)?;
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
    is_union: bool,
    fields: &[Field],
) -> Result<()> {
    let mut nested = String::new();
    let keyword = if is_union { "union" } else { "struct" };
    writeln!(out, "#[repr(C)] #[derive(Clone, Copy)] pub(crate) {keyword} {name} {{")?;
    for field in fields {
        let member = field.name.as_deref().unwrap_or("anon");
        let mut ty = rust_type(table, &field.ty);
        if !field.fields.is_empty() {
            let element = format!("{name}_{member}");
            record(&mut nested, table, &element, field.ty.starts_with("union"), &field.fields)?;
            let lengths = field.ty.find('[').map_or("", |start| &field.ty[start..]);
            ty = rust_type(table, &format!("{element}{lengths}"));
        }
        writeln!(out, "pub(crate) r#{member}: {ty},")?;
    }
    Ok(writeln!(out, "}}\n{nested}")?)
}

pub(crate) fn rust_type(table: &Table, c: &str) -> String {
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
        let mutability = if is_const { "const" } else { "mut" };
        return format!("*{mutability} {}", rust_type(table, pointee));
    }
    let c = c.trim_start_matches("const ");
    let name = match c {
        "void" => "c_void",
        "char" => "c_char",
        "signed char" => "i8",
        "unsigned char" | "uint8_t" => "u8",
        "short" => "i16",
        "unsigned short" | "uint16_t" => "u16",
        "int" | "signed int" => "i32",
        "unsigned" | "unsigned int" | "uint32_t" => "u32",
        "long" | "long long" | "signed long long" => "i64",
        "unsigned long" | "unsigned long long" | "uint64_t" => "u64",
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
