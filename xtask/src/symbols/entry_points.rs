//! Pairs the functions that the headers declare with their `PFN_` typedefs.
//!
//! A declaration has the symbol (`cuMemcpyHtoD_v2_ptds`) and a typedef has the version
//! (`PFN_cuMemcpyHtoD_v7000_ptds`). No header links the two, but within one base name and stream
//! suffix both count upwards, so the n-th symbol has the n-th version. NVML has no typedefs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use cushim_tables::{Api, EntryPoint, Param, Stream};
use cushim_version::{ApiVersion, ToolkitVersion};
use lang_c::ast::DerivedDeclarator;

use super::probe::Probe;
use super::syntax::{self, Specifiers, Unit};

pub(super) const TYPEDEF_PREFIX: &str = "PFN_";

/// A declared function, or the typedef of a pointer to one.
struct Function<'a> {
    name: &'a str,
    header: &'a str,
    returns: String,
    params: Vec<Param>,
}

/// The variants of one base name in one stream mode, by the number after their `_v`.
#[derive(Default)]
struct Family<'a> {
    symbols: BTreeMap<u32, Function<'a>>,
    typedefs: BTreeMap<u32, Function<'a>>,
}

/// The names of the functions that `unit` declares.
pub(super) fn declared(unit: &Unit, api: Api) -> Result<BTreeSet<String>> {
    let (symbols, _) = functions(unit, api, &Probe::default())?;
    Ok(symbols.into_iter().map(|function| function.name.to_owned()).collect())
}

pub(super) fn collect(
    unit: &Unit,
    api: Api,
    ctk: ToolkitVersion,
    public: &BTreeSet<String>,
    probe: &Probe,
) -> Result<Vec<EntryPoint>> {
    let (symbols, typedefs) = functions(unit, api, probe)?;
    let mut families: BTreeMap<(&str, &str), Family<'_>> = BTreeMap::new();
    for typedef in typedefs {
        let (base, since, suffix) = split_version(&typedef.name[TYPEDEF_PREFIX.len()..])
            .with_context(|| format!("{}: {} names no version", typedef.header, typedef.name))?;
        families.entry((base, suffix)).or_default().typedefs.insert(since, typedef);
    }

    // Whatever follows a typedef's version marks a per-thread variant.
    let suffixes: BTreeSet<_> = families.keys().map(|&(_, suffix)| suffix).collect();
    for symbol in symbols {
        let name = symbol.name;
        let (base, variant, suffix) = split_version(name).unwrap_or_else(|| {
            let suffix = suffixes.iter().rfind(|suffix| name.ends_with(**suffix)).unwrap_or(&"");
            (&name[..name.len() - suffix.len()], 1, suffix)
        });
        families.entry((base, suffix)).or_default().symbols.entry(variant).or_insert(symbol);
    }

    let mut entry_points = Vec::new();
    for ((base, suffix), family) in families {
        let stream = if suffix.is_empty() { Stream::Legacy } else { Stream::PerThread };
        let mut typedefs = family.typedefs.into_iter();
        let is_undeclared = family.symbols.is_empty();
        for Function { name, header, returns, params } in family.symbols.into_values() {
            let typedef = typedefs.next();
            if let Some((_, typedef)) = &typedef {
                let (expected, found) = (typedef.params.len(), params.len());
                ensure!(
                    expected == found,
                    "{header}: {name} has {found} parameters, but its typedef {} has {expected}",
                    typedef.name
                );
            }
            entry_points.push(EntryPoint {
                symbol: name.to_owned(),
                base: base.to_owned(),
                since: typedef.map_or(ctk.api(), |(since, _)| ApiVersion(since)),
                stream,
                header: header.to_owned(),
                public: public.contains(name),
                returns,
                params,
            });
        }
        match (typedefs.next(), typedefs.next()) {
            (None, _) => {}
            // The profiler's functions: a lone typedef leaves no doubt about the symbol.
            (Some((since, typedef)), None) if is_undeclared => entry_points.push(EntryPoint {
                symbol: format!("{base}{suffix}"),
                base: base.to_owned(),
                since: ApiVersion(since),
                stream,
                header: typedef.header.replace("Typedefs", ""),
                public: true,
                returns: typedef.returns,
                params: typedef.params,
            }),
            (Some((_, Function { name, header, .. })), _) => {
                bail!("{header}: no declaration of a variant of {base} is left for {name}");
            }
        }
    }
    entry_points.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    Ok(entry_points)
}

/// Splits `cuMemcpy_v7000_ptds` into `cuMemcpy`, 7000 and `_ptds`.
fn split_version(name: &str) -> Option<(&str, u32, &str)> {
    let (base, rest) = name.rsplit_once("_v")?;
    let (number, suffix) = rest.split_at(rest.find('_').unwrap_or(rest.len()));
    Some((base, number.parse().ok()?, suffix))
}

/// The declared functions, and the typedefs.
fn functions<'a>(
    unit: &'a Unit,
    api: Api,
    probe: &Probe,
) -> Result<(Vec<Function<'a>>, Vec<Function<'a>>)> {
    use DerivedDeclarator::{Function as Prototype, KRFunction, Pointer};

    let (mut symbols, mut typedefs) = (Vec::new(), Vec::new());
    for (header, declaration) in unit.declarations() {
        let specifiers = Specifiers::of(&declaration.specifiers);
        for declarator in declaration.declarators.iter().map(|init| &init.node.declarator) {
            let name = syntax::name(declarator).unwrap_or_default();
            let is_extern = !specifiers.is_typedef && !specifiers.is_static;
            let steps = syntax::derivations(declarator);
            let (list, function, rest) = match &steps[..] {
                [function @ (Prototype(_) | KRFunction(_)), rest @ ..] if is_extern => {
                    (&mut symbols, function, rest)
                }
                [Pointer(_), function, rest @ ..] if name.starts_with(TYPEDEF_PREFIX) => {
                    (&mut typedefs, function, rest)
                }
                _ => continue,
            };
            let returns = unit.spell_steps(&specifiers, rest, probe)?;
            // The libraries answer for an absent function with a status. NVML's has one string too.
            let is_string = api == Api::Nvml && returns == "const char *";
            let status = api.status_type();
            ensure!(returns == status || is_string, "{header}: {name} does not return {status}");
            let params =
                unit.params(function, probe).with_context(|| format!("{header}: {name}"))?;
            list.push(Function { name, header, returns, params });
        }
    }
    Ok((symbols, typedefs))
}
