//! The answer for a tree: a verdict for each package, and then what is wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use cushim_inspect::check::{Check, Finding, Package, Report, Verdict};
use cushim_inspect::target::Target;

use super::words::{self, BOLD};

/// How many problems of one package are spelt out.
const MAX_PROBLEMS: usize = 5;

pub(super) fn write(out: &mut impl Write, target: &Target, check: &Check) -> io::Result<()> {
    for package in &check.packages {
        let reports = package.reports.iter().map(|&index| &check.reports[index]);
        write!(out, "{BOLD}{}{BOLD:#}: ", package.name)?;
        if target.is_named() || package.verdict.fails() || package.unreadable > 0 {
            let has_doubt =
                findings(check, package).any(|(_, finding)| finding.verdict == Verdict::Unknown);
            let (verdict, colour) =
                (words::verdict(package.verdict, has_doubt), words::colour(package.verdict));
            let why = if package.unreadable > 0 { ", as not all of it could be read" } else { "" };
            writeln!(out, "{colour}{verdict}{colour:#}{why}")?;
        } else {
            let needs = words::needs(reports).map(|needs| format!("needs {needs}"));
            writeln!(out, "{}", needs.as_deref().unwrap_or("nothing sets an oldest driver"))?;
        }
    }
    let mut fixes = BTreeSet::new();
    for package in &check.packages {
        let problems: Vec<_> =
            findings(check, package).filter(|(_, finding)| finding.verdict.fails()).collect();
        for (report, finding) in problems.iter().take(MAX_PROBLEMS) {
            write_finding(out, report, finding, 0)?;
        }
        if let Some((report, finding)) = problems.get(MAX_PROBLEMS) {
            write_finding(out, report, finding, problems.len() - MAX_PROBLEMS - 1)?;
        }
        if problems.iter().any(|(_, finding)| finding.verdict == Verdict::RunsWithShim) {
            fixes.insert(package.location.patch_command());
        }
    }
    fixes.iter().try_for_each(|fix| words::row(out, BOLD, "fix", fix))?;

    // The rest get one line for each topic.
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (report, finding) in check.packages.iter().flat_map(|package| findings(check, package)) {
        if !finding.verdict.fails() {
            by_topic
                .entry((Reverse(finding.verdict), finding.topic))
                .or_default()
                .push((report, finding));
        }
    }
    for alike in by_topic.values() {
        write_finding(out, alike[0].0, alike[0].1, alike.len() - 1)?;
    }
    writeln!(out, "{}", words::summary(check))
}

fn findings<'a>(
    check: &'a Check,
    package: &'a Package,
) -> impl Iterator<Item = (&'a Report, &'a Finding)> {
    let reports = package.reports.iter().map(|&index| &check.reports[index]);
    let all =
        reports.flat_map(|report| report.findings.iter().map(move |finding| (report, finding)));
    all.filter(|(_, finding)| !finding.is_ordinary)
}

fn write_finding(
    out: &mut impl Write,
    report: &Report,
    finding: &Finding,
    more: usize,
) -> io::Result<()> {
    let more = if more == 0 {
        String::new()
    } else {
        format!(" (and {more} more, which --verbose shows)")
    };
    words::finding(
        out,
        finding.verdict,
        &format!("{}: {}{more}", report.subject.location, finding.message),
    )
}
