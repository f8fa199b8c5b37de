//! Compares two tables. These types are the command's JSON.

use std::collections::{BTreeMap, BTreeSet};

use cushim_abi::{Adapter, Routable, Symbol, nvml};
use cushim_tables::{Definition, EntryPoint, Field, Stream, Table};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Changes {
    format: u32,
    pub(super) from: String,
    pub(super) to: String,
    /// By symbol.
    pub(super) entry_points: Vec<Change<Variant>>,
    /// By source name. A name that the newer header does not declare has no `new`.
    pub(super) header_names: Vec<Change<Variant>>,
    /// The same under `CUDA_API_PER_THREAD_DEFAULT_STREAM`.
    pub(super) per_thread_header_names: Vec<Change<Variant>>,
    pub(super) types: Vec<TypeChange>,
    /// With what they expand to.
    pub(super) constants: Vec<Change<String>>,
}

/// What is added has no `old`, and what is removed has no `new`.
#[derive(Serialize)]
pub(super) struct Change<T> {
    pub(super) name: String,
    pub(super) old: Option<T>,
    pub(super) new: Option<T>,
}

#[derive(Serialize)]
pub(super) struct Variant {
    pub(super) symbol: String,
    pub(super) prototype: String,
    /// `None` if the shim has no adapter for it.
    pub(super) adapter: Option<Adaptation>,
    /// The prototype without its parameters' names, which may change freely.
    #[serde(skip)]
    signature: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Adaptation {
    pub(super) oldest_driver: String,
    pub(super) refuses: Option<&'static str>,
}

#[derive(Serialize)]
pub(super) struct TypeChange {
    #[serde(flatten)]
    pub(super) change: Change<Shape>,
    /// Empty for a type that is added or removed.
    pub(super) members: Vec<Change<Member>>,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum Shape {
    Alias {
        #[serde(rename = "type")]
        ty: String,
    },
    Struct {
        size: u64,
        align: u64,
    },
    Union {
        size: u64,
        align: u64,
    },
    Enum {
        size: u64,
    },
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Member {
    Field {
        #[serde(rename = "type")]
        ty: String,
        offset: u64,
    },
    Enumerator {
        value: i64,
    },
}

impl Changes {
    pub(super) fn between(from: &Table, to: &Table) -> Changes {
        let names = |stream| {
            let mut changes = compare([from, to].map(|table| meanings(table, stream)));
            // A new name is a new entry point, and a changed signature is listed with those too.
            changes.retain(|Change { old, new, .. }| match (old, new) {
                (Some(old), Some(new)) => old.symbol != new.symbol,
                (old, _) => old.is_some(),
            });
            changes
        };
        Changes {
            format: 1,
            from: from.ctk.to_string(),
            to: to.ctk.to_string(),
            entry_points: compare([from, to].map(|table| {
                table.entry_points.iter().map(|it| (it.symbol.clone(), Variant::of(it))).collect()
            })),
            header_names: names(Stream::Legacy),
            per_thread_header_names: names(Stream::PerThread),
            types: types(from, to),
            constants: compare([from, to].map(|table| {
                let constants = table.constants.iter().filter(|it| it.name != "CUDA_VERSION");
                constants.map(|it| (it.name.clone(), it.expands_to.clone())).collect()
            })),
        }
    }
}

fn compare<T: PartialEq>([mut old, mut new]: [BTreeMap<String, T>; 2]) -> Vec<Change<T>> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).cloned().collect();
    let pair = |name: String| Change { old: old.remove(&name), new: new.remove(&name), name };
    names.into_iter().map(pair).filter(|change| change.old != change.new).collect()
}

/// Each function name that a program can write, and the variant that it then calls.
fn meanings(table: &Table, stream: Stream) -> BTreeMap<String, Variant> {
    let legacy = table.entry_points.iter().filter(|entry| entry.stream == Stream::Legacy);
    let names = legacy.map(|entry| &entry.symbol).chain(table.header_names.keys());
    let meaning = |name: &String| {
        let entry = table.entry_point(table.header_name(name, stream))?;
        (entry.public && entry.stream <= stream).then(|| (name.clone(), Variant::of(entry)))
    };
    names.filter_map(meaning).collect()
}

fn types(from: &Table, to: &Table) -> Vec<TypeChange> {
    let describe = |table: &Table| {
        table.types.iter().map(|ty| (ty.name.clone(), describe(&ty.definition))).collect()
    };
    let split = |Change { name, old, new }: Change<(Shape, _)>| {
        let ((old, old_members), (new, new_members)) = (old.unzip(), new.unzip());
        let mut members = old_members.zip(new_members).map_or(Vec::new(), |it| compare(it.into()));
        members.sort_by_key(|it| it.new.as_ref().or(it.old.as_ref()).map(Member::position));
        TypeChange { change: Change { name, old, new }, members }
    };
    compare([from, to].map(describe)).into_iter().map(split).collect()
}

fn describe(definition: &Definition) -> (Shape, BTreeMap<String, Member>) {
    let mut members = BTreeMap::new();
    let shape = match definition {
        Definition::Alias { ty } => Shape::Alias { ty: ty.clone() },
        Definition::Struct(record) => {
            add_fields(&mut members, "", &record.fields);
            Shape::Struct { size: record.size, align: record.align }
        }
        Definition::Union(record) => {
            add_fields(&mut members, "", &record.fields);
            Shape::Union { size: record.size, align: record.align }
        }
        Definition::Enum { size, values } => {
            let values = values.iter();
            members
                .extend(values.map(|it| (it.name.clone(), Member::Enumerator { value: it.value })));
            Shape::Enum { size: *size }
        }
    };
    (shape, members)
}

/// Adds the innermost fields, each under the path that a program reaches it by.
fn add_fields(members: &mut BTreeMap<String, Member>, outer: &str, fields: &[Field]) {
    for field in fields {
        match &field.name {
            None => add_fields(members, outer, &field.fields),
            Some(name) if field.fields.is_empty() => {
                let bits = field.bits.map_or(String::new(), |bits| format!(" : {bits}"));
                let member = Member::Field { ty: field.ty.clone() + &bits, offset: field.offset };
                members.insert(format!("{outer}{name}"), member);
            }
            Some(name) => add_fields(members, &format!("{outer}{name}."), &field.fields),
        }
    }
}

impl Variant {
    fn of(entry: &EntryPoint) -> Variant {
        let of_cuda =
            |symbol| Some((cushim_abi::oldest_driver(symbol), Adapter::of(symbol)?.refuses()));
        let of_nvml =
            |symbol: nvml::Symbol| Some((nvml::oldest_driver(symbol), symbol.adapter()?.refuses));
        let adapter = Symbol::named(&entry.symbol).and_then(of_cuda);
        let adapter = adapter.or_else(|| nvml::Symbol::named(&entry.symbol).and_then(of_nvml));
        let adapter = adapter.map(|(oldest_driver, refuses)| Adaptation {
            oldest_driver: oldest_driver.to_string(),
            refuses: (!refuses.is_empty()).then_some(refuses),
        });
        Variant {
            symbol: entry.symbol.clone(),
            prototype: entry.prototype(),
            adapter,
            signature: entry.params.iter().map(|param| param.ty.clone()).collect(),
        }
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Variant) -> bool {
        (&self.symbol, &self.signature) == (&other.symbol, &other.signature)
    }
}

impl Member {
    fn position(&self) -> i128 {
        match *self {
            Member::Field { offset, .. } => offset.into(),
            Member::Enumerator { value } => value.into(),
        }
    }
}
