//! Judges one file: the oldest driver that it needs, and its verdict on a given driver and GPU.

use cushim_abi::{Route, Symbol};
use cushim_fatbin::Gpu;

use crate::check::inputs::Subject;
use crate::check::{Mode, packaging};
use crate::compilers;
use crate::target::Driver;
use crate::text::list;
use cushim_inspect::check::floors;
pub(super) use cushim_inspect::check::{Finding, Oldest, Topic, Verdict};
use cushim_inspect::{Link, Uses as Facts};

/// Where the files are to run. What is not named is taken to be whatever suits them.
pub(super) struct Target {
    pub(super) driver: Option<Driver>,
    pub(super) gpus: Vec<Gpu>,
}

pub(super) struct Report {
    pub(super) subject: Subject,
    /// The worst of the findings'.
    pub(super) verdict: Verdict,
    pub(super) bare: Oldest,
    pub(super) with_shim: Oldest,
    /// Worst first.
    pub(super) findings: Vec<Finding>,
}

impl Report {
    pub(super) fn new(subject: Subject, target: &Target) -> Report {
        let facts = &subject.facts;
        let mut findings = packaging::findings(&subject);
        findings.extend(facts.required().filter_map(|it| import(it, &subject, target.driver)));
        for (topic, floor) in floors(facts, &target.gpus) {
            let (verdict, message) = (floor.verdict(target.driver), floor.explain(target.driver));
            findings
                .extend((verdict != Verdict::Runs).then(|| Finding::new(topic, verdict, message)));
        }
        let with_shim = Oldest::of(facts, Mode::WithShim, &target.gpus);
        let kernels = facts.kernels.findings(target.driver, &target.gpus);
        if kernels.is_empty() && target.gpus.is_empty() {
            let oldest = with_shim.driver.map(|offers| Driver { offers, may_offer_more: false });
            findings.extend(target.driver.or(oldest).and_then(|it| facts.kernels.left_behind(it)));
        }
        findings.extend(kernels);
        findings.extend(out_of_sight(facts, target));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        Report {
            verdict: findings.first().map_or(Verdict::Runs, |finding| finding.verdict),
            bare: Oldest::of(facts, Mode::Bare, &target.gpus),
            with_shim,
            findings,
            subject,
        }
    }
}

/// Where a call to `symbol` goes on `driver`, by the same function as in the shim.
pub(super) fn route(symbol: Symbol, driver: Driver) -> Route {
    cushim_abi::route_on(symbol, driver.offers)
}

fn import(symbol: Symbol, subject: &Subject, driver: Option<Driver>) -> Option<Finding> {
    let driver = driver?;
    let needs = format!("{symbol} needs driver {}", symbol.introduced());
    let (verdict, message) = match route(symbol, driver) {
        Route::Native => return None,
        Route::Adapted(adapter) => {
            let is_cured = subject.link() == Some(Link::Shim);
            let message = match adapter.refuses {
                "" if is_cured => return None,
                "" => format!("{needs}; the shim adapts it"),
                refuses => format!("{needs}; the shim adapts it (refused: {refuses})"),
            };
            (if is_cured { Verdict::Runs } else { Verdict::RunsWithShim }, message)
        }
        Route::Unavailable => match cushim_abi::oldest_driver(symbol) {
            same if same == symbol.introduced() => {
                (Verdict::WillNotRun, format!("{needs}, even with the shim"))
            }
            older => (Verdict::WillNotRun, format!("{needs}, or {older} with the shim")),
        },
    };
    let verdict = if driver.may_offer_more { verdict.min(Verdict::Unknown) } else { verdict };
    Some(Finding::new(Topic::Import, verdict, message))
}

/// What the file decides only as it runs.
fn out_of_sight(facts: &Facts, target: &Target) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |topic, verdict, message| findings.push(Finding::new(topic, verdict, message));
    if !facts.foreign_imports.is_empty() {
        let message = format!(
            "no toolkit up to {} declares {}, which may be newer or come from another library",
            compilers::newest(),
            list(&facts.foreign_imports)
        );
        add(Topic::Import, Verdict::Unknown, message);
    }
    if let Some(import) = &facts.looks_up {
        let message = format!("it looks up entry points at run time, with {import}");
        add(Topic::RunTimeLookup, Verdict::Unknown, message);
    }
    if let Some(import) = &facts.compiles {
        let message = format!("it compiles kernels at run time ({import})");
        add(Topic::RunTimeCompilation, Verdict::Unknown, message);
    } else if let Some(import) = facts.loads.as_ref().filter(|_| facts.kernels.is_empty()) {
        let verdict = if target.gpus.is_empty() { Verdict::Runs } else { Verdict::Unknown };
        let message = format!("the kernels that it gives to {import} are not in a fatbin here");
        add(Topic::Kernels, verdict, message);
    }
    findings
}
