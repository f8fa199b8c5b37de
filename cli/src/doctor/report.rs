//! Everything that `doctor` says. The fields are those of its JSON: see `docs/discovery.md`.

use std::collections::BTreeMap;
use std::env;

use cushim_locate::companions::{self, NVML, PTX_COMPILER, Provided, Provision};
use cushim_locate::host::Module;
use cushim_locate::{Fit, Flaw, Host, Search, Source};
use cushim_version::ApiVersion;
use serde::{Deserialize, Serialize};

use super::advice::Case;
use super::gpus::{self, Gpu};
use super::printable_bytes;
use super::trial::{Init, Routes, Trial};
use crate::text::printable;

/// Those that bear on the result.
const VARIABLES: [&str; 7] = [
    "CONDA_PREFIX",
    "CUDA_SHIM_DRIVER",
    "CUDA_SHIM_MAX_DRIVER",
    "CUDA_SHIM_MIN_DRIVER",
    "CUDA_SHIM_ROOT",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
];

#[derive(Debug, Serialize)]
pub(super) struct Report {
    format: u32,
    pub(super) ok: bool,
    pub(super) variables: BTreeMap<&'static str, String>,
    pub(super) kernel_module: KernelModule,
    pub(super) gpus: Vec<Gpu>,
    pub(super) searched: Vec<String>,
    pub(super) candidates: Vec<Candidate>,
    pub(super) driver: Option<Driver>,
    pub(super) companions: Vec<Companion>,
    pub(super) init: Init,
    pub(super) tables: String,
    pub(super) warnings: Vec<String>,
    pub(super) advice: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct KernelModule {
    status: &'static str,
    release: Option<String>,
    pub(super) message: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Candidate {
    pub(super) path: String,
    source: &'static str,
    #[serde(skip)]
    pub(super) found_by: Source,
    pub(super) status: &'static str,
    reason: &'static str,
    pub(super) message: String,
    pub(super) release: Option<String>,
    pub(super) cuda: Option<String>,
    accepts_branches: Option<Vec<u32>>,
}

#[derive(Debug, Serialize)]
pub(super) struct Driver {
    pub(super) path: String,
    file: String,
    pub(super) cuda: Option<String>,
    pub(super) routes: Option<Routes>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Companion {
    pub(super) name: String,
    pub(super) path: Option<String>,
    pub(super) status: String,
    pub(super) message: String,
}

impl Report {
    pub(super) fn new(host: &Host, trial: Trial) -> Report {
        let mut search = Search::new(host);
        let chosen = retrace(&mut search, &trial.refused);
        search.exhaust();
        let is_chosen = |it: &cushim_locate::Candidate| Some(&it.path) == chosen.as_ref();
        let candidates = search.candidates();
        let chosen = candidates.iter().filter(|it| is_chosen(it));
        let chosen = { chosen }.find_map(|it| Some((&it.path[..], it.verdict.as_ref().ok()?)));

        let offers = trial.version.map(ApiVersion).or_else(|| chosen?.1.offers());
        let init = trial.init.unwrap_or(Init::NoDriver);
        let gpus = gpus::list(host);
        let companions = trial.companions.map(|it| with_missing(host, it)).unwrap_or_default();
        let case = Case {
            host,
            gpus: &gpus,
            candidates,
            chosen,
            offers,
            companions: &companions,
            init: &init,
        };
        let (warnings, advice) = (case.warnings(), case.advice());
        let set = |name| Some((name, printable(env::var_os(name)?)));
        Report {
            format: 1,
            ok: matches!(init, Init::Returned { code: 0, .. }),
            variables: VARIABLES.into_iter().filter_map(set).collect(),
            kernel_module: KernelModule::new(host.module()),
            gpus,
            searched: search.places().iter().map(printable_bytes).collect(),
            candidates: candidates.iter().map(|it| Candidate::new(it, is_chosen(it))).collect(),
            driver: chosen.map(|(path, driver)| Driver {
                path: printable_bytes(path),
                file: printable_bytes(&driver.file),
                cuda: offers.map(|version| version.to_string()),
                routes: trial.routes,
            }),
            companions,
            init,
            tables: cushim_abi::NEWEST.to_string(),
            warnings,
            advice,
        }
    }
}

/// The path that the child came to, by the same steps but without loading anything.
fn retrace(search: &mut Search<'_>, refused: &[(Vec<u8>, String)]) -> Option<Vec<u8>> {
    loop {
        let path = search.choose()?.0.path.clone();
        match refused.iter().find(|(refused, _)| *refused == path) {
            Some((_, message)) => search.reject(&path, message.clone()),
            None => return Some(path),
        }
    }
}

/// Adds the two companions that most programs need, if the driver has none of its own.
fn with_missing(host: &Host, mut companions: Vec<Companion>) -> Vec<Companion> {
    for name in [PTX_COMPILER, NVML] {
        if companions.iter().all(|it| it.name != name) {
            let path = companions::loaders_choice(host, name).map(printable_bytes);
            let (status, message) = match path {
                Some(_) => ("foreign", "not known to match, but the loader finds it"),
                None => ("missing", "not found"),
            };
            let (name, status, message) = (name.into(), status.into(), message.into());
            companions.push(Companion { name, path, status, message });
        }
    }
    companions
}

impl KernelModule {
    fn new(module: Module) -> Self {
        let (status, release) = match module {
            Module::Running(release) => ("running", Some(release.to_string())),
            Module::Hidden => ("hidden", None),
            Module::Absent => ("absent", None),
        };
        KernelModule { status, release, message: module.to_string() }
    }
}

impl Candidate {
    fn new(candidate: &cushim_locate::Candidate, is_chosen: bool) -> Self {
        let (status, reason, message) = match &candidate.verdict {
            Ok(driver) => {
                let unchosen = if driver.fit.can_work() { "usable" } else { "unfit" };
                let status = if is_chosen { "chosen" } else { unchosen };
                (status, fit_code(driver.fit), driver.fit.to_string())
            }
            Err(flaw) => ("skipped", flaw_code(flaw), flaw.to_string()),
        };
        let driver = candidate.verdict.as_ref().ok();
        Candidate {
            path: printable_bytes(&candidate.path),
            source: source_code(candidate.source),
            found_by: candidate.source,
            status,
            reason,
            message,
            release: driver.and_then(|it| Some(it.release?.to_string())),
            cuda: driver.and_then(|it| Some(it.offers()?.to_string())),
            accepts_branches: driver.and_then(|it| Some(it.note.as_ref()?.branches.clone())),
        }
    }
}

impl Companion {
    pub(super) fn new(Provided { companion, provision }: &Provided) -> Self {
        let status = match provision {
            Provision::Loader => "loader",
            Provision::Preloaded => "preloaded",
            Provision::Withheld => "withheld",
            Provision::Failed(_) => "failed",
        };
        Companion {
            name: printable_bytes(&companion.name),
            path: Some(printable_bytes(&companion.path)),
            status: status.into(),
            message: provision.to_string(),
        }
    }
}

fn source_code(source: Source) -> &'static str {
    match source {
        Source::Process => "process",
        Source::Override => "override",
        Source::LibraryPath => "library-path",
        Source::BuiltIn => "built-in",
        Source::NixOs => "nixos",
        Source::Wsl => "wsl",
        Source::Cache => "ld-cache",
        Source::Known => "known",
        Source::Compat => "compat",
    }
}

fn fit_code(fit: Fit) -> &'static str {
    match fit {
        Fit::Same => "same-release",
        Fit::Forward => "forward-compatible",
        Fit::Unknown => "unknown-release",
        Fit::Older => "older",
        Fit::BranchRefused => "branch-refused",
        Fit::GeForce => "geforce",
        Fit::NoModule => "no-module",
    }
}

fn flaw_code(flaw: &Flaw) -> &'static str {
    match flaw {
        Flaw::Missing => "missing",
        Flaw::Dangling => "dangling",
        Flaw::Unreadable(_) => "unreadable",
        Flaw::NotAFile => "not-a-file",
        Flaw::Empty => "empty",
        Flaw::Truncated => "truncated",
        Flaw::ThirtyTwoBit | Flaw::WrongArchitecture => "wrong-architecture",
        Flaw::NotALibrary => "not-a-library",
        Flaw::NotADriver => "not-a-driver",
        Flaw::Stub => "stub",
        Flaw::Shim => "shim",
        Flaw::TokenInPath => "token-in-path",
        Flaw::LoadFailed(_) => "load-failed",
    }
}
