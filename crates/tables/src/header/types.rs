//! Writes a table's types as C.

use std::collections::HashSet;

use super::parts::lines;
use crate::{Definition, Enumerator, Field, Record, Table, declare};

/// Writes each type once, after those that it depends on.
pub(super) struct TypeWriter<'a> {
    table: &'a Table,
    written: HashSet<(&'a str, Need)>,
    text: String,
}

/// A pointer needs only the name of a struct, which is how structs can refer to each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    Name,
    Layout,
}

impl<'a> TypeWriter<'a> {
    pub(super) fn new(table: &'a Table) -> Self {
        TypeWriter { table, written: HashSet::new(), text: String::new() }
    }

    /// The definition of `name`, after what it needs that is not yet written.
    pub(super) fn definition_of(&mut self, name: &'a str) -> String {
        self.provide(name, Need::Layout);
        std::mem::take(&mut self.text)
    }

    /// Every type of the API's main header that is not yet written.
    pub(super) fn remaining(mut self) -> String {
        let table = self.table;
        let types = table.types.iter().filter(|ty| ty.header == table.api.header());
        types.map(|ty| self.definition_of(&ty.name)).collect()
    }

    fn provide(&mut self, name: &'a str, need: Need) {
        let Some(definition) = self.table.definition(name) else { return };
        let has_tag = name.contains(' ');
        match definition {
            Definition::Alias { ty } => {
                if self.written.insert((name, Need::Name)) {
                    self.provide_for(ty, if ty.contains('[') { Need::Layout } else { Need::Name });
                    self.text += &format!("typedef {};\n", declare(ty, name));
                }
                if need == Need::Layout && self.written.insert((name, need)) {
                    self.provide_for(ty, need);
                }
            }
            Definition::Struct(_) | Definition::Union(_) if has_tag && need == Need::Name => {}
            _ if !self.written.insert((name, Need::Layout)) => {}
            Definition::Struct(record) => self.record("struct", name, record),
            Definition::Union(record) => self.record("union", name, record),
            Definition::Enum { values, .. } => self.define("enum", name, &enumerators(values)),
        }
    }

    /// Provides the types that the type name `ty` mentions.
    fn provide_for(&mut self, ty: &'a str, need: Need) {
        let need = if ty.contains('*') { Need::Name } else { need };
        for piece in ty.split(['*', '(', ')', '[', ']', ',']) {
            self.provide(
                piece.trim().trim_start_matches("const ").trim_end_matches(" const"),
                need,
            );
        }
    }

    fn record(&mut self, keyword: &str, name: &str, record: &'a Record) {
        let body = self.fields(&record.fields, 1);
        self.define(keyword, name, &body);
    }

    fn fields(&mut self, fields: &'a [Field], depth: usize) -> String {
        let indent = "    ".repeat(depth);
        lines(fields, |field| {
            let name = field.name.as_deref().unwrap_or_default();
            let mut text = if field.fields.is_empty() {
                self.provide_for(&field.ty, Need::Layout);
                declare(&field.ty, name)
            } else {
                let extension = if name.is_empty() { "__extension__ " } else { "" };
                let (head, lengths) =
                    field.ty.split_at(field.ty.find('[').unwrap_or(field.ty.len()));
                let body = self.fields(&field.fields, depth + 1);
                format!("{extension}{head} {{\n{body}{indent}}} {name}{lengths}")
            };
            text.extend(field.bits.map(|bits| format!(" : {bits}")));
            text.extend(field.align.map(|align| format!(" __attribute__((aligned({align})))")));
            format!("{indent}{};", text.trim_end())
        })
    }

    fn define(&mut self, keyword: &str, name: &str, body: &str) {
        self.text += &if name.contains(' ') {
            format!("{name} {{\n{body}}};\n")
        } else {
            format!("typedef {keyword} {{\n{body}}} {name};\n")
        };
    }
}

fn enumerators(values: &[Enumerator]) -> String {
    let values = values.iter().map(|Enumerator { name, value }| format!("    {name} = {value}"));
    values.collect::<Vec<_>>().join(",\n") + "\n"
}
