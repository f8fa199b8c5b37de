//! `cuda-shim symbol`.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use cushim_abi::{Adapter, NOT_ADAPTED, OLDEST_DRIVER, Route, Symbol, nvml, route_on};
use cushim_tables::{Api, Stream, Table, toolkits};
use cushim_version::ApiVersion;

use crate::Outcome;
use cushim_inspect::text::{list, printable};

/// Show a function's variants: their signatures, first toolkits, and routes on each driver.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cuda-shim symbol cuCtxCreate\n  cuda-shim symbol nvmlDeviceGetMemoryInfo_v2"
)]
pub(crate) struct Args {
    /// The function's name, or the symbol of any of its variants
    name: String,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let name = args.name.trim();
    if let Some(symbol) = nvml::Symbol::named(name) {
        return write_nvml(&mut io::stdout().lock(), symbol.base()).map(|()| Outcome::Fine);
    }
    let base = Symbol::named(name).ok_or_else(|| unknown(name))?.base();
    let tables = Api::Cuda.all_committed()?;
    let mut variants: Vec<_> = Symbol::variants(base.as_bytes()).collect();
    variants.sort_by_key(|it| (it.in_mode(cushim_abi::Stream::Legacy).since(), it.since()));

    let out = &mut io::stdout().lock();
    for symbol in variants {
        write_variant(out, symbol, &tables)?;
    }
    write_source_name(out, base, &tables)?;
    Ok(Outcome::Fine)
}

fn unknown(name: &str) -> anyhow::Error {
    let distance = |known: &&str| strsim::levenshtein(&known.to_lowercase(), &name.to_lowercase());
    let names = Symbol::all().map(Symbol::name).chain(nvml::Symbol::all().map(nvml::Symbol::name));
    let hint = match names.min_by_key(distance).filter(|near| distance(near) <= 3) {
        _ if name.starts_with("cuda") => "; `cuda*` functions belong to the runtime".to_owned(),
        Some(near) => format!("; did you mean {near}?"),
        None => String::new(),
    };
    let newest = cushim_abi::NEWEST;
    anyhow!("no toolkit up to {newest} has a driver entry point named {}{hint}", printable(name))
}

fn write_variant(out: &mut impl Write, symbol: Symbol, tables: &[Table]) -> Result<()> {
    let mut declared =
        tables.iter().filter_map(|it| Some((it.ctk, it.entry_point(symbol.name())?)));
    let Some((first, oldest)) = declared.next() else {
        return Ok(writeln!(out, "{symbol}\n  undocumented; forwarded where the driver has it\n")?);
    };
    let entry = declared.next_back().map_or(oldest, |(_, entry)| entry);
    writeln!(out, "{}", entry.prototype())?;

    let older = if Some(first) == toolkits().next() { " or older" } else { "" };
    let mode = if entry.stream == Stream::PerThread { "; per-thread stream" } else { "" };
    writeln!(
        out,
        "  first toolkit {first}{older}; cuGetProcAddress version {}{mode}",
        entry.since.0
    )?;

    let mut drivers: Vec<_> = Symbol::all().map(|it| it.introduced().max(OLDEST_DRIVER)).collect();
    drivers.sort_unstable();
    drivers.dedup();
    for (from, _, route) in runs(drivers.into_iter().map(|it| (it, describe(symbol, it)))) {
        writeln!(out, "  from driver {from}: {route}")?;
    }

    let legacy = symbol.in_mode(cushim_abi::Stream::Legacy);
    let reason = NOT_ADAPTED.iter().find(|it| it.0 == legacy).map_or("", |it| it.1);
    let (refuses, note) = Adapter::of(symbol).map_or(("", ""), |it| (it.refuses(), it.note()));
    write_remarks(out, refuses, note, reason)
}

fn write_nvml(out: &mut impl Write, base: &str) -> Result<()> {
    let tables = Api::Nvml.all_committed()?;
    for symbol in nvml::Symbol::variants(base.as_bytes()) {
        match tables.iter().rev().find_map(|table| table.entry_point(symbol.name())) {
            Some(entry) => writeln!(out, "{}", entry.prototype())?,
            None => writeln!(out, "{symbol}\n  undocumented; forwarded where the driver has it")?,
        }
        let route = |driver| nvml::route_on(symbol, driver, None);
        for (from, _, route) in runs(nvml::versions().map(|driver| (driver, route(driver)))) {
            match route {
                Route::Adapted(adapter) => writeln!(
                    out,
                    "  from driver {from}: adapted through {}",
                    list(adapter.through)
                )?,
                _ => writeln!(out, "  from driver {from}: {}", route.name())?,
            }
        }
        let adapter = nvml::ADAPTERS.iter().find(|adapter| adapter.symbol == symbol);
        let (refuses, note) = adapter.map_or(("", ""), |adapter| (adapter.refuses, adapter.note));
        let reason = nvml::NOT_ADAPTED.iter().find(|(group, _)| group.contains(&symbol));
        write_remarks(out, refuses, note, reason.map_or("", |(_, reason)| reason))?;
    }
    write_source_name(out, base, &tables)
}

fn write_remarks(out: &mut impl Write, refuses: &str, note: &str, reason: &str) -> Result<()> {
    for (label, text) in [("the adapter refuses", refuses), ("note", note), ("no adapter", reason)]
    {
        if !text.is_empty() {
            writeln!(out, "  {label}: {}", text.replace('`', ""))?;
        }
    }
    Ok(writeln!(out)?)
}

/// The route on that driver, down to the first native call: `adapted through A, then B`.
fn describe(symbol: Symbol, driver: ApiVersion) -> String {
    let route = |symbol| route_on(symbol, driver);
    let older = |&symbol: &Symbol| match route(symbol) {
        Route::Adapted(adapter) => adapter.needs(symbol.stream()).next(),
        Route::Native | Route::Unavailable => None,
    };
    let chain: Vec<_> = std::iter::successors(older(&symbol), older).map(Symbol::name).collect();
    if chain.is_empty() {
        route(symbol).name().to_owned()
    } else {
        format!("adapted through {}", chain.join(", then "))
    }
}

fn write_source_name(out: &mut impl Write, base: &str, tables: &[Table]) -> Result<()> {
    let meanings = tables.iter().filter_map(|table| {
        let symbols = [Stream::Legacy, Stream::PerThread].map(|it| table.header_name(base, it));
        table.entry_point(symbols[0]).map(|_| (table.ctk, symbols))
    });
    for (index, (from, to, [legacy, per_thread])) in runs(meanings).into_iter().enumerate() {
        if index == 0 {
            writeln!(out, "In source, {base} means:")?;
        }
        let toolkits =
            if from == to { format!("toolkit {from}") } else { format!("toolkits {from} to {to}") };
        let twin = if legacy == per_thread {
            String::new()
        } else {
            format!(" (per-thread: {per_thread})")
        };
        writeln!(out, "  {legacy}{twin} in {toolkits}")?;
    }
    Ok(())
}

/// The first and last key of each run of equal values.
fn runs<K: Copy, V: PartialEq>(items: impl Iterator<Item = (K, V)>) -> Vec<(K, K, V)> {
    let mut runs: Vec<(K, K, V)> = Vec::new();
    for (key, value) in items {
        match runs.last_mut() {
            Some(run) if run.2 == value => run.1 = key,
            _ => runs.push((key, key, value)),
        }
    }
    runs
}
