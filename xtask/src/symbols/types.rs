//! Typedefs, enums and the layouts of structs.

use std::collections::BTreeMap;

use anyhow::Result;
use cushim_tables::{Constant, Definition, Enumerator, Field, Record, Type};
use lang_c::ast::{
    Declaration, Declarator, DerivedDeclarator, EnumType, Extension, SpecifierQualifier,
    StructDeclaration, StructDeclarator, StructField, StructKind, StructType, TypeSpecifier,
};
use lang_c::span::Node;

use super::entry_points::TYPEDEF_PREFIX;
use super::probe::Probe;
use super::syntax::{self, Specifiers, Unit};

/// The toolkit's types, and the values of the enums that have no name.
pub(super) fn collect(unit: &Unit, probe: &Probe) -> Result<(Vec<Type>, Vec<Constant>)> {
    let mut collector =
        Collector { unit, probe, header: "", types: BTreeMap::new(), constants: Vec::new() };
    for (header, declaration) in unit.declarations() {
        collector.header = header;
        collector.declaration(declaration)?;
    }
    Ok((collector.types.into_values().collect(), collector.constants))
}

struct Collector<'a> {
    unit: &'a Unit,
    probe: &'a Probe,
    header: &'a str,
    types: BTreeMap<String, Type>,
    constants: Vec<Constant>,
}

/// A struct or union's place: inside `outer`, at the designator `path`.
#[derive(Clone, Copy)]
struct Place<'a> {
    outer: &'a str,
    path: &'a str,
}

impl Collector<'_> {
    fn declaration(&mut self, declaration: &Declaration) -> Result<()> {
        let specifiers = Specifiers::of(&declaration.specifiers);
        let declarators = declaration.declarators.iter().map(|it| &it.node.declarator);
        let typedefs: Vec<_> = declarators.filter(|_| specifiers.is_typedef).collect();

        let spelled = self.unit.spell(&specifiers, None, self.probe)?;
        let is_untagged = ["struct", "union", "enum"].contains(&spelled.as_str());
        let plain_typedef = typedefs.iter().find(|it| syntax::derivations(it).is_empty());
        let name = match plain_typedef.and_then(|it| syntax::name(it)) {
            Some(name) if is_untagged => name,
            _ => &spelled,
        };

        match specifiers.types.first().map(|it| &it.node) {
            Some(TypeSpecifier::Struct(it)) if it.node.declarations.is_some() => {
                self.record(name, &it.node)?;
            }
            Some(TypeSpecifier::Enum(it)) => self.enumeration(name, &it.node),
            _ => {}
        }

        for declarator in typedefs {
            let alias = syntax::name(declarator).unwrap_or_default();
            if alias != name && !alias.starts_with(TYPEDEF_PREFIX) {
                let ty = self.unit.spell(&specifiers, Some(declarator), self.probe)?;
                self.add(alias, Definition::Alias { ty: ty.replacen(&spelled, name, 1) });
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, definition: Definition) {
        let ty = Type { name: name.to_owned(), header: self.header.to_owned(), definition };
        self.types.insert(name.to_owned(), ty);
    }

    fn enumeration(&mut self, name: &str, enumeration: &EnumType) {
        let values = enumeration.enumerators.iter().map(|it| {
            let name = it.node.identifier.node.name.clone();
            Enumerator { value: self.probe.signed(&name), name }
        });
        let values: Vec<_> = values.collect();
        if name == "enum" {
            self.constants.extend(values.into_iter().map(|Enumerator { name, value }| Constant {
                name,
                header: self.header.to_owned(),
                expands_to: value.to_string(),
                value: Some(value),
            }));
        } else if !values.is_empty() {
            let size = self.probe.unsigned(&format!("sizeof({name})"));
            self.add(name, Definition::Enum { size, values });
        }
    }

    fn record(&mut self, name: &str, body: &StructType) -> Result<()> {
        let record = Record {
            size: self.probe.unsigned(&format!("sizeof({name})")),
            align: self.probe.unsigned(&format!("_Alignof({name})")),
            fields: self.fields(body, Place { outer: name, path: "" })?,
        };
        match body.kind.node {
            StructKind::Struct => self.add(name, Definition::Struct(record)),
            StructKind::Union => self.add(name, Definition::Union(record)),
        }
        Ok(())
    }

    fn fields(&mut self, body: &StructType, place: Place<'_>) -> Result<Vec<Field>> {
        let mut fields: Vec<Field> = Vec::new();
        for declaration in body.declarations.iter().flatten() {
            let StructDeclaration::Field(Node { node: field, .. }) = &declaration.node else {
                continue;
            };
            // An anonymous struct or union has no declarator.
            let anonymous = field.declarators.is_empty().then_some(None);
            for member in field.declarators.iter().map(|it| Some(&it.node)).chain(anonymous) {
                let previous = fields.last().map_or(0, |field| field.offset);
                fields.push(self.field(field, member, place, previous)?);
            }
        }
        Ok(fields)
    }

    fn field(
        &mut self,
        field: &StructField,
        member: Option<&StructDeclarator>,
        place: Place<'_>,
        previous_offset: u64,
    ) -> Result<Field> {
        let specifiers = Specifiers::of_field(&field.specifiers);
        let declarator = member.and_then(|it| it.declarator.as_ref());
        let name = declarator.and_then(syntax::name);
        let width = member.and_then(|it| it.bit_width.as_ref());
        let path = format!("{}{}", place.path, name.unwrap_or_default());

        let fields = match specifiers.types.first().map(|it| &it.node) {
            Some(TypeSpecifier::Struct(body)) => {
                let steps = declarator.map(syntax::derivations).unwrap_or_default();
                let arrays = steps.iter().filter(|it| matches!(it, DerivedDeclarator::Array(_)));
                let dot = if name.is_some() { "." } else { "" };
                let path = format!("{path}{}{dot}", "[0]".repeat(arrays.count()));
                self.fields(&body.node, Place { path: &path, ..place })?
            }
            Some(TypeSpecifier::Enum(body)) => {
                self.enumeration(&self.unit.spell(&specifiers, None, self.probe)?, &body.node);
                Vec::new()
            }
            _ => Vec::new(),
        };

        let outer = place.outer;
        let offset = match (name, width) {
            (None, _) => fields.first().map_or(previous_offset, |first| first.offset),
            (Some(_), None) => self.probe.unsigned(&format!("__builtin_offsetof({outer}, {path})")),
            // A bit-field has no address, so set it and see which byte changes.
            (Some(_), Some(_)) => self.probe.unsigned(&format!(
                "({{ static {outer} it; it.{path} = -1; int at = 0;
                    while (!((char *)&it)[at]) at++; at; }})"
            )),
        };
        Ok(Field {
            name: name.map(str::to_owned),
            ty: self.unit.spell(&specifiers, declarator, self.probe)?,
            offset,
            bits: width.map(|width| self.probe.unsigned(self.unit.text(width.span))),
            align: self.explicit_alignment(field, declarator),
            fields,
        })
    }

    fn explicit_alignment(
        &self,
        field: &StructField,
        declarator: Option<&Node<Declarator>>,
    ) -> Option<u64> {
        let before = field.specifiers.iter().flat_map(|it| match &it.node {
            SpecifierQualifier::Extension(extensions) => &extensions[..],
            _ => &[],
        });
        let after = declarator.into_iter().flat_map(|it| &it.node.extensions);
        before.chain(after).find_map(|extension| match &extension.node {
            Extension::Attribute(it) if it.name.node.trim_matches('_') == "aligned" => {
                Some(self.probe.unsigned(self.unit.text(it.arguments.first()?.span)))
            }
            _ => None,
        })
    }
}
