//! The reports as JSON. `docs/checking.md` describes each field.

use std::io::{self, Write};

use cushim_fatbin::{Entry, Fatbins, Kind};
use serde::Serialize;
use serde_json::{Value, json};

use crate::check::inputs::Failure;
use crate::check::report::{self, Oldest, Report, Target, Verdict};
use crate::check::text::patch_command;
use crate::cudart::{Cudart, Linkage};
use crate::text::printable;
use cushim_inspect::{Api, Import, Link};

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    driver: Option<String>,
    gpus: Vec<String>,
    verdict: Verdict,
    files: Vec<File<'a>>,
    errors: Vec<Value>,
}

/// Becomes a [`Value`] only as it is written, so that a large tree takes little memory.
struct File<'a>(&'a Report, &'a Target);

pub(super) fn write(
    out: &mut impl Write,
    target: &Target,
    reports: &[Report],
    failures: &[Failure],
) -> io::Result<()> {
    let error = |Failure { path, member, error }: &Failure| json!({ "path": printable(path), "member": member, "message": format!("{error:#}") });
    let document = Document {
        format: 1,
        driver: target.driver.map(|driver| driver.offers.to_string()),
        gpus: target.gpus.iter().map(ToString::to_string).collect(),
        verdict: reports.iter().map(|report| report.verdict).max().unwrap_or(Verdict::Runs),
        files: reports.iter().map(|report| File(report, target)).collect(),
        errors: failures.iter().map(error).collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

impl Serialize for File<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let File(Report { subject, verdict, bare, with_shim, findings }, target) = self;
        let facts = &subject.facts;
        let file = json!({
            "path": printable(&subject.path),
            "member": subject.member,
            "verdict": verdict,
            "oldest_driver": { "bare": oldest(bare), "with_shim": oldest(with_shim) },
            "findings": findings,
            "fix": patch_command(subject).filter(|_| *verdict == Verdict::RunsWithShim),
            "links": facts.link(Api::Cuda).map(|link| match link {
                Link::Driver => "driver",
                Link::Shim => "shim",
            }),
            "imports": facts.imports.iter().map(|it| import(it, target)).collect::<Vec<_>>(),
            "cudart": facts.cudart.map(cudart),
            "fatbins": fatbins(&facts.kernels.fatbins),
            "relocatable_fatbins": fatbins(&facts.kernels.relocatable),
        });
        file.serialize(to)
    }
}

fn oldest(Oldest { driver, set_by }: &Oldest) -> Value {
    json!({
        "version": driver.map(|driver| driver.to_string()),
        "set_by": set_by.iter().map(ToString::to_string).collect::<Vec<_>>(),
    })
}

fn import(&Import { symbol, weak }: &Import, target: &Target) -> Value {
    json!({
        "symbol": symbol.name(),
        "weak": weak,
        "introduced": symbol.introduced().to_string(),
        "route": target.driver.map(|driver| report::route(symbol, driver).name()),
    })
}

fn cudart(Cudart { linkage, needs }: Cudart) -> Value {
    let linkage = match linkage {
        Linkage::Shared => "shared",
        Linkage::Static => "static",
        Linkage::Itself => "itself",
    };
    json!({ "linkage": linkage, "major": needs.map(|needs| needs.major()) })
}

fn fatbins(fatbins: &Fatbins) -> Value {
    Value::from_iter(fatbins.iter().map(|(fatbin, count)| {
        let entries = Value::from_iter(fatbin.entries.iter().map(entry));
        json!({ "count": count, "has_code": fatbin.has_code, "entries": entries })
    }))
}

fn entry(entry: &Entry) -> Value {
    json!({
        "kind": entry.kind.name(),
        "arch": entry.arch.to_string(),
        "cubin_abi": (entry.kind == Kind::Cubin).then_some(entry.version.minor),
        "ptx_version": (entry.kind == Kind::Ptx).then(|| entry.version.to_string()),
        "compression": entry.compression.name(),
        "concatenated": entry.concatenated,
    })
}
