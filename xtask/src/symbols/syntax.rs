//! Parses preprocessed C, and spells its types.

use anyhow::{Result, anyhow, bail};
use cushim_tables::{Param, declare};
use lang_c::ast::{
    ArraySize, Declaration, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator,
    Ellipsis, ExternalDeclaration, PointerQualifier, SpecifierQualifier, StorageClassSpecifier,
    StructKind, TypeQualifier, TypeSpecifier,
};
use lang_c::driver::{Config, Parse, parse_preprocessed};
use lang_c::span::{Node, Span};

use super::compiler::toolkit_header;
use super::probe::Probe;

/// A parsed translation unit.
pub(super) struct Unit {
    parse: Parse,
    /// Where each line marker is, and the file that it names.
    markers: Vec<(usize, String)>,
}

/// The part of a declaration before its declarators.
#[derive(Default)]
pub(super) struct Specifiers<'a> {
    pub(super) is_typedef: bool,
    pub(super) is_static: bool,
    qualifiers: Vec<&'a Node<TypeQualifier>>,
    pub(super) types: Vec<&'a Node<TypeSpecifier>>,
}

impl Unit {
    pub(super) fn parse(source: String) -> Result<Unit> {
        let parse = parse_preprocessed(&Config::with_gcc(), source).map_err(|error| {
            let (place, _) = error.get_location();
            let file = toolkit_header(place.file).unwrap_or(place.file);
            let text = error.source.lines().nth(error.line - 1).unwrap_or_default().trim();
            anyhow!("{file}:{}: cannot parse this declaration: {text}", place.line)
        })?;
        let markers = parse.source.match_indices("\n# ").filter_map(|(offset, _)| {
            Some((offset, parse.source[offset..].split('"').nth(1)?.to_owned()))
        });
        Ok(Unit { markers: markers.collect(), parse })
    }

    /// The toolkit's own declarations, each with its header's name.
    pub(super) fn declarations(&self) -> impl Iterator<Item = (&str, &Declaration)> {
        self.parse.unit.0.iter().filter_map(|item| {
            let ExternalDeclaration::Declaration(declaration) = &item.node else { return None };
            let marker = self.markers.partition_point(|&(offset, _)| offset < item.span.start);
            let (_, file) = self.markers.get(marker.checked_sub(1)?)?;
            Some((toolkit_header(file)?, &declaration.node))
        })
    }

    pub(super) fn text(&self, span: Span) -> &str {
        &self.parse.source[span.start..span.end]
    }

    /// The type that `declarator` gives its name: `const char **`, `void (*)(int)`.
    pub(super) fn spell(
        &self,
        specifiers: &Specifiers<'_>,
        declarator: Option<&Node<Declarator>>,
        probe: &Probe,
    ) -> Result<String> {
        self.spell_steps(specifiers, &declarator.map(derivations).unwrap_or_default(), probe)
    }

    /// The type that `steps`, which are [`derivations`] or the last of them, make of `specifiers`.
    pub(super) fn spell_steps(
        &self,
        specifiers: &Specifiers<'_>,
        steps: &[&DerivedDeclarator],
        probe: &Probe,
    ) -> Result<String> {
        let qualifiers = specifiers.qualifiers.iter().map(|it| self.text(it.span).to_owned());
        let types = specifiers.types.iter().map(|it| self.spell_specifier(it));
        let base = qualifiers.chain(types).collect::<Vec<_>>().join(" ");

        let mut shape = String::new();
        for &derived in steps {
            if shape.starts_with('*') && !matches!(derived, DerivedDeclarator::Pointer(_)) {
                shape = format!("({})", shape.trim_end());
            }
            match derived {
                DerivedDeclarator::Pointer(qualifiers) => {
                    let qualifiers = qualifiers.iter().filter_map(|it| match &it.node {
                        PointerQualifier::TypeQualifier(it) => Some(self.text(it.span)),
                        PointerQualifier::Extension(_) => None,
                    });
                    let qualifiers: String = qualifiers.flat_map(|it| [it, " "]).collect();
                    shape = format!("*{qualifiers}{shape}");
                }
                DerivedDeclarator::Array(array) => match &array.node.size {
                    ArraySize::VariableExpression(length) => {
                        shape += &format!("[{}]", probe.signed(self.text(length.span)));
                    }
                    _ => shape += "[]",
                },
                _ => {
                    let params = self.params(derived, probe)?;
                    let params: Vec<_> = params.into_iter().map(|param| param.ty).collect();
                    let params = if params.is_empty() { "void".into() } else { params.join(", ") };
                    shape += &format!("({params})");
                }
            }
        }
        let space = if shape.starts_with('[') { "" } else { " " };
        Ok(format!("{base}{space}{shape}").trim_end().to_owned())
    }

    fn spell_specifier(&self, specifier: &Node<TypeSpecifier>) -> String {
        let (keyword, tag) = match &specifier.node {
            TypeSpecifier::Struct(it) if it.node.kind.node == StructKind::Union => {
                ("union", &it.node.identifier)
            }
            TypeSpecifier::Struct(it) => ("struct", &it.node.identifier),
            TypeSpecifier::Enum(it) => ("enum", &it.node.identifier),
            _ => return self.text(specifier.span).to_owned(),
        };
        tag.as_ref().map_or(keyword.to_owned(), |tag| declare(keyword, &tag.node.name))
    }

    pub(super) fn params(&self, function: &DerivedDeclarator, probe: &Probe) -> Result<Vec<Param>> {
        let parameters = match function {
            DerivedDeclarator::Function(it) if it.node.ellipsis == Ellipsis::None => {
                &it.node.parameters[..]
            }
            DerivedDeclarator::KRFunction(names) if names.is_empty() => &[],
            _ => bail!("its parameters are not a fixed list of types"),
        };
        let mut params = Vec::new();
        for (index, Node { node: parameter, .. }) in parameters.iter().enumerate() {
            let declarator = parameter.declarator.as_ref();
            let ty = self.spell(&Specifiers::of(&parameter.specifiers), declarator, probe)?;
            let name = declarator.and_then(name).map_or(format!("arg{index}"), str::to_owned);
            params.extend((ty != "void").then_some(Param { name, ty }));
        }
        Ok(params)
    }
}

impl<'a> Specifiers<'a> {
    pub(super) fn of(list: &'a [Node<DeclarationSpecifier>]) -> Self {
        let mut specifiers = Specifiers::default();
        for specifier in list {
            match &specifier.node {
                DeclarationSpecifier::StorageClass(class) => {
                    specifiers.is_typedef |= class.node == StorageClassSpecifier::Typedef;
                    specifiers.is_static |= class.node == StorageClassSpecifier::Static;
                }
                DeclarationSpecifier::TypeSpecifier(it) => specifiers.types.push(it),
                DeclarationSpecifier::TypeQualifier(it) => specifiers.qualifiers.push(it),
                _ => {}
            }
        }
        specifiers
    }

    pub(super) fn of_field(list: &'a [Node<SpecifierQualifier>]) -> Self {
        let mut specifiers = Specifiers::default();
        for specifier in list {
            match &specifier.node {
                SpecifierQualifier::TypeSpecifier(it) => specifiers.types.push(it),
                SpecifierQualifier::TypeQualifier(it) => specifiers.qualifiers.push(it),
                SpecifierQualifier::Extension(_) => {}
            }
        }
        specifiers
    }
}

pub(super) fn name(declarator: &Node<Declarator>) -> Option<&str> {
    match &declarator.node.kind.node {
        DeclaratorKind::Abstract => None,
        DeclaratorKind::Identifier(identifier) => Some(&identifier.node.name),
        DeclaratorKind::Declarator(inner) => name(inner),
    }
}

/// The steps from a declared name out to its specifiers: for `*x[2]`, array and then pointer.
pub(super) fn derivations(declarator: &Node<Declarator>) -> Vec<&DerivedDeclarator> {
    let mut steps = match &declarator.node.kind.node {
        DeclaratorKind::Declarator(inner) => derivations(inner),
        _ => Vec::new(),
    };
    let (pointers, suffixes): (Vec<_>, Vec<_>) = (declarator.node.derived.iter())
        .map(|derived| &derived.node)
        .partition(|derived| matches!(derived, DerivedDeclarator::Pointer(_)));
    steps.extend(suffixes);
    steps.extend(pointers.into_iter().rev());
    steps
}

/// Whether `text` is an expression that a cast to an integer gives a meaningful value for.
pub(super) fn is_integer_expression(text: &str, is_type: impl Fn(&str) -> bool) -> bool {
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    let types: String =
        words.filter(|it| is_type(it)).map(|it| format!("typedef int {it};")).collect();
    !text.contains(['"', '.'])
        && parse_preprocessed(&Config::with_gcc(), format!("{types} int x = ({text});")).is_ok()
}
