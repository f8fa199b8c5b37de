//! Mistakes in how a file is linked, which have nothing to do with the driver's age.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cushim_elf::{SearchPath, SearchTag};
use cushim_locate::DRIVER_SONAME;

use crate::check::expand_origin;
use crate::check::inputs::Subject;
use crate::check::report::{Finding, Topic, Verdict};
use crate::patch::is_stub_directory;
use crate::text::{list, printable};
use cushim_inspect::{Api, Link};

pub(super) fn findings(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::from_iter(link(subject));
    if let Some(search_path) = &subject.search_path {
        findings.extend(stub_directories(subject, search_path));
        findings.extend(rpath(subject, search_path));
    }
    findings
}

fn link(subject: &Subject) -> Option<Finding> {
    let (topic, verdict, message) = match subject.facts.link(Api::Cuda) {
        Some(Link::Shim) => return None,
        Some(Link::Driver) => (
            Topic::HardDependency,
            Verdict::Runs,
            format!(
                "it depends on {DRIVER_SONAME}, so it cannot even start where the loader finds no \
                 driver; `cuda-shim patch --use-shim` lifts that"
            ),
        ),
        None => {
            let symbol = subject.facts.required().next()?;
            let (verdict, consequence) = match subject.inherited_link {
                Some(_) => (Verdict::Runs, "and relies on a dependency that does"),
                None => (Verdict::RunsWithShim, "so it fails on every driver"),
            };
            let message = format!(
                "the link is missing: it imports {symbol} but does not link libcuda, \
                 {consequence}; link it with -lcuda_shim or -lcuda"
            );
            (Topic::MissingLink, verdict, message)
        }
    };
    Some(Finding::new(topic, verdict, message))
}

fn stub_directories(subject: &Subject, search_path: &SearchPath) -> Vec<Finding> {
    // An earlier directory that is absent here may be where the target keeps its driver.
    let deciding = search_path.directories.iter().find(|entry| {
        on_disk(subject, entry).is_none_or(|it| !it.is_dir() || it.join(DRIVER_SONAME).exists())
    });
    let stubs = search_path.directories.iter().filter(|entry| is_stub_directory(entry));
    let finding = |entry| {
        let is_loaded = subject.facts.link(Api::Cuda) == Some(Link::Driver)
            && deciding == Some(entry)
            && holds_a_driver(subject, entry);
        let (verdict, consequence) = if is_loaded {
            (Verdict::RunsWithShim, "whose libcuda.so.1 is loaded in place of the driver")
        } else {
            (Verdict::Runs, "from which a stub may be loaded in place of the driver")
        };
        let (tag, entry) = (search_path.tag, printable(entry));
        let message = format!("its {tag} has the stub directory {entry}, {consequence} (error 34)");
        Finding::new(Topic::StubDirectory, verdict, message)
    };
    stubs.map(finding).collect()
}

/// `run` works through `LD_LIBRARY_PATH`, which the loader reads after an `RPATH`. It gets round
/// that of the program that it starts, but not that of a library or of a child process.
fn rpath(subject: &Subject, search_path: &SearchPath) -> Option<Finding> {
    if search_path.tag != SearchTag::Rpath || subject.link() == Some(Link::Shim) {
        return None;
    }
    // What a package's own directories hold is known. What the host's hold is not.
    let entries = search_path.directories.iter();
    let risky = entries.filter(|it| Path::new(it).is_absolute() || holds_a_driver(subject, it));
    let risky = Some(list(risky.map(printable))).filter(|list| !list.is_empty())?;
    let message = format!(
        "its DT_RPATH is searched before LD_LIBRARY_PATH, so a {DRIVER_SONAME} in {risky} can \
         defeat `cuda-shim run`; link with --enable-new-dtags, or use the shim"
    );
    Some(Finding::new(Topic::Rpath, Verdict::Runs, message))
}

fn holds_a_driver(subject: &Subject, entry: &OsStr) -> bool {
    on_disk(subject, entry).is_some_and(|directory| directory.join(DRIVER_SONAME).exists())
}

/// A wheel is for another machine, so nothing on this one counts for its members.
fn on_disk(subject: &Subject, entry: &OsStr) -> Option<PathBuf> {
    let file = subject.path.canonicalize().ok().filter(|_| subject.member.is_none())?;
    Some(expand_origin(entry, &file))
}
