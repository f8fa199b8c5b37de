//! The wording that the view of files and the view of a tree share.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use cushim_inspect::check::{Check, Report, Verdict};
use cushim_version::ApiVersion;

pub(super) const BOLD: Style = Style::new().bold();

pub(super) fn verdict(verdict: Verdict, has_doubt: bool) -> &'static str {
    match verdict {
        Verdict::Runs => "runs",
        Verdict::Unknown => "unknown",
        Verdict::RunsWithShim if has_doubt => "fails bare, may run with the shim",
        Verdict::RunsWithShim => "fails bare, runs with the shim",
        Verdict::WillNotRun => "will not run",
    }
}

pub(super) fn colour(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Runs => AnsiColor::Green,
        Verdict::Unknown | Verdict::RunsWithShim => AnsiColor::Yellow,
        Verdict::WillNotRun => AnsiColor::Red,
    };
    colour.on_default().bold()
}

pub(super) fn row(out: &mut impl Write, style: Style, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "  {style}{label:<10}{style:#} {text}")
}

/// The row of a finding that has this verdict.
pub(super) fn finding(out: &mut impl Write, verdict: Verdict, text: &str) -> io::Result<()> {
    match verdict {
        Verdict::Runs => row(out, Style::new(), "warning", text),
        Verdict::Unknown => row(out, colour(verdict), "unknown", text),
        Verdict::RunsWithShim | Verdict::WillNotRun => row(out, colour(verdict), "problem", text),
    }
}

pub(super) fn driver(driver: ApiVersion) -> String {
    // The branches of drivers before CUDA 10 are not listed.
    match driver.first_branch().filter(|_| driver.major() >= 10) {
        Some(branch) => format!("driver {driver} (release {branch})"),
        None => format!("driver {driver}"),
    }
}

/// The oldest driver that all of `reports` work on.
pub(super) fn needs<'a>(reports: impl Iterator<Item = &'a Report> + Clone) -> Option<String> {
    let bare = reports.clone().filter_map(|report| report.bare.driver).max()?;
    let with_shim = reports.filter_map(|report| report.with_shim.driver).max()?;
    Some(format!("{} bare, and {with_shim} with the shim", driver(bare)))
}

pub(super) fn summary(check: &Check) -> String {
    let users = check.reports.iter().filter(|report| report.subject.is_user);
    let mut text =
        format!("Binaries that use CUDA: {} of {}.", users.clone().count(), check.examined);
    if let Some(needs) = needs(users) {
        text += &format!(" Together they need {needs}.");
    }
    if !check.failures.is_empty() {
        text += &format!(" Not read: {}.", check.failures.len());
    }
    text
}
