//! The reports as text.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use cushim_fatbin::{Compression, Kind};
use cushim_version::ApiVersion;

use crate::check::inputs::{Failure, Subject};
use crate::check::report::{Oldest, Report, Target, Verdict};
use crate::cudart::Linkage;
use crate::text::{list, printable, shell_word};
use cushim_inspect::Kernels;
use cushim_inspect::Link;
use cushim_inspect::check::Cause;

/// How many of the things that set a floor are named.
const MAX_CAUSES: usize = 3;

pub(super) fn write(
    out: &mut impl Write,
    target: &Target,
    reports: &[Report],
    examined: usize,
) -> io::Result<()> {
    for (index, report) in reports.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_report(out, target, report)?;
    }
    if examined != 1 || reports.is_empty() {
        let gap = if reports.is_empty() { "" } else { "\n" };
        writeln!(out, "{gap}{}", summary(target, reports, examined))?;
    }
    Ok(())
}

pub(super) fn failure(Failure { path, member, error }: &Failure) -> String {
    format!("{}: {error:#}", name(path, member.as_deref()))
}

/// The command that makes a file use the shim. A wheel has to be unpacked first.
pub(super) fn patch_command(subject: &Subject) -> Option<String> {
    let dashes =
        if subject.path.as_os_str().as_encoded_bytes().starts_with(b"-") { "-- " } else { "" };
    let command = format!("cuda-shim patch --use-shim {dashes}{}", shell_word(&subject.path));
    subject.member.is_none().then_some(command)
}

fn write_report(out: &mut impl Write, target: &Target, report: &Report) -> io::Result<()> {
    let Report { subject, verdict, bare, with_shim, findings } = report;
    let (bold, facts) = (Style::new().bold(), &subject.facts);
    write!(out, "{bold}{}{bold:#}", name(&subject.path, subject.member.as_deref()))?;
    if !facts.uses_cuda() {
        return writeln!(out, ": does not use CUDA");
    }
    if has_question(target) || verdict.fails() {
        let has_doubt = findings.iter().any(|finding| finding.verdict == Verdict::Unknown);
        let words = match verdict {
            Verdict::Runs if subject.link() == Some(Link::Shim) => "runs (it uses the shim)",
            Verdict::Runs => "runs",
            Verdict::Unknown => "unknown",
            Verdict::RunsWithShim if has_doubt => "fails bare, may run with the shim",
            Verdict::RunsWithShim => "fails bare, runs with the shim",
            Verdict::WillNotRun => "will not run",
        };
        write!(out, ": {0}{words}{0:#}", colour(*verdict))?;
    }
    writeln!(out)?;

    let mut row = |style: Style, label: &str, text: &str| {
        writeln!(out, "  {style}{label:<10}{style:#} {text}")
    };
    for finding in findings {
        let (label, style) = match finding.verdict {
            Verdict::Runs => ("warning", Style::new()),
            Verdict::Unknown => ("unknown", colour(finding.verdict)),
            Verdict::RunsWithShim | Verdict::WillNotRun => ("problem", colour(finding.verdict)),
        };
        row(style, label, &finding.message)?;
    }
    let plain = Style::new();
    row(plain, "bare", &oldest(bare))?;
    row(plain, "with shim", &oldest(with_shim))?;
    if let Some(cudart) = facts.cudart {
        let linkage = match cudart.linkage {
            Linkage::Shared => "shared",
            Linkage::Static => "static",
            Linkage::Itself => "this file",
        };
        row(plain, "runtime", &format!("{} ({linkage})", Cause::Cudart(cudart.needs)))?;
    }
    for line in kernel_lines(&facts.kernels) {
        row(plain, "kernels", &line)?;
    }
    if *verdict == Verdict::RunsWithShim {
        let unpack = || "unpack the wheel, then: cuda-shim patch --use-shim DIRECTORY".to_owned();
        row(bold, "fix", &patch_command(subject).unwrap_or_else(unpack))?;
    }
    Ok(())
}

fn oldest(Oldest { driver, set_by }: &Oldest) -> String {
    let Some(driver) = *driver else { return "nothing in the file sets an oldest driver".into() };
    let mut causes = list(set_by.iter().take(MAX_CAUSES));
    if set_by.len() > MAX_CAUSES {
        causes += &format!(" and {} more", set_by.len() - MAX_CAUSES);
    }
    format!("{} or newer, set by {causes}", driver_name(driver))
}

fn driver_name(driver: ApiVersion) -> String {
    // The branches of drivers before CUDA 10 are not listed.
    match driver.first_branch().filter(|_| driver.major() >= 10) {
        Some(branch) => format!("driver {driver} (release {branch})"),
        None => format!("driver {driver}"),
    }
}

/// One line for each form of code, with its architectures.
fn kernel_lines(kernels: &Kernels) -> Vec<String> {
    let mut forms = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in kernels.entries() {
        forms.entry((entry.kind, entry.version, entry.compression)).or_default().insert(entry.arch);
    }
    let lines = forms.into_iter().map(|((kind, version, compression), archs)| {
        let form = match kind {
            Kind::Cubin => Cause::CubinAbi(version.minor).to_string(),
            Kind::Ptx => Cause::Ptx(version).to_string(),
            _ => kind.name().to_owned(),
        };
        match compression {
            Compression::None => format!("{form}: {}", list(archs)),
            _ => format!("{form}, {}: {}", compression.name(), list(archs)),
        }
    });
    lines.collect()
}

fn summary(target: &Target, reports: &[Report], examined: usize) -> String {
    let users = reports.iter().filter(|report| report.subject.facts.uses_cuda());
    let mut text = format!("Binaries that use CUDA: {} of {examined}.", users.clone().count());
    let bare = users.clone().filter_map(|report| report.bare.driver).max();
    let with_shim = users.clone().filter_map(|report| report.with_shim.driver).max();
    if let Some((bare, with_shim)) = bare.zip(with_shim) {
        text += &format!(
            " Together they need {} bare, and {with_shim} with the shim.",
            driver_name(bare)
        );
    }
    let verdicts = [
        (Verdict::Runs, "runs"),
        (Verdict::RunsWithShim, "runs with the shim"),
        (Verdict::WillNotRun, "will not run"),
        (Verdict::Unknown, "unknown"),
    ];
    let counts = verdicts.into_iter().filter_map(|(verdict, words)| {
        let count = users.clone().filter(|report| report.verdict == verdict).count();
        (count > 0 && has_question(target)).then(|| format!("{words}: {count}"))
    });
    match list(counts) {
        counts if counts.is_empty() => text,
        counts => format!("{text}\nVerdicts: {counts}."),
    }
}

fn has_question(target: &Target) -> bool {
    target.driver.is_some() || !target.gpus.is_empty()
}

fn name(path: &Path, member: Option<&str>) -> String {
    printable(path) + &member.map_or(String::new(), |member| format!("({member})"))
}

fn colour(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Runs => AnsiColor::Green,
        Verdict::Unknown | Verdict::RunsWithShim => AnsiColor::Yellow,
        Verdict::WillNotRun => AnsiColor::Red,
    };
    colour.on_default().bold()
}
