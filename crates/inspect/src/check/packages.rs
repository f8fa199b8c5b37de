//! Groups files into the packages that they were installed with.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::finding::Verdict;
use super::report::Report;
use super::subject::{Failure, Location, Subject};
use crate::text::printable;

/// A wheel, a Python distribution, a Nix store path, or else what the command line named.
pub struct Package {
    pub name: String,
    /// The tree or archive that holds it.
    pub location: Location,
    /// The worst of its findings that are not ordinary. Unknown at best if a file was unreadable.
    pub verdict: Verdict,
    /// Positions in [`Check::reports`](super::Check::reports).
    pub reports: Vec<usize>,
    pub unreadable: usize,
}

impl Package {
    pub(super) fn judge(&mut self, reports: &[Report]) {
        let findings = self.reports.iter().flat_map(|&index| &reports[index].findings);
        let verdicts =
            findings.filter(|finding| !finding.is_ordinary).map(|finding| finding.verdict);
        let at_best = if self.unreadable > 0 { Verdict::Unknown } else { Verdict::Runs };
        self.verdict = verdicts.fold(at_best, Verdict::max);
    }
}

/// In the order of their names.
pub(super) fn group(roots: &[PathBuf], subjects: &[Subject], failures: &[Failure]) -> Vec<Package> {
    let users = subjects.iter().enumerate().filter(|(_, subject)| subject.is_user);
    let users = users.map(|(index, subject)| (Some(index), &subject.location));
    let all: Vec<_> =
        users.chain(failures.iter().map(|failure| (None, &failure.location))).collect();
    let real = |location: &Location| location.path.canonicalize().unwrap_or_default();
    let distributions = distributions(&all.iter().map(|(_, location)| real(location)).collect());

    let mut packages = BTreeMap::new();
    for (index, location) in all {
        let root = roots
            .iter()
            .filter(|root| location.path.starts_with(root))
            .max()
            .unwrap_or(&location.path);
        let (name, holder) = match &location.member {
            Some(member) => {
                let inner =
                    member.rfind(".whl/").map(|end| member[..end + ".whl".len()].to_owned());
                (Location { member: inner, ..location.clone() }.to_string(), location.clone())
            }
            None => {
                let file = real(location);
                let name = distributions.get(&file).cloned().or_else(|| store_path(&file));
                (
                    name.unwrap_or_else(|| printable(root)),
                    Location { path: root.clone(), member: None },
                )
            }
        };
        let new = || Package {
            name: name.clone(),
            location: holder,
            verdict: Verdict::Runs,
            reports: Vec::new(),
            unreadable: 0,
        };
        let package = packages.entry(name.clone()).or_insert_with(new);
        package.reports.extend(index);
        package.unreadable += usize::from(index.is_none());
    }
    packages.into_values().collect()
}

/// The name and version of the Python distribution of each of `files` that is in a `RECORD`.
fn distributions(files: &HashSet<PathBuf>) -> HashMap<PathBuf, String> {
    let directories: HashSet<_> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let mut owners = HashMap::new();
    for site in directories {
        for entry in fs::read_dir(site).into_iter().flatten().flatten() {
            let name = printable(entry.file_name());
            let Some(name) = name.strip_suffix(".dist-info") else { continue };
            let record = entry.path().join("RECORD");
            let Some(Ok(record)) = record.is_file().then(|| File::open(record)) else { continue };
            for line in BufReader::new(record).lines().map_while(Result::ok) {
                // A row ends with a hash and a size.
                let path =
                    site.join(line.rsplitn(3, ',').last().unwrap_or_default().trim_matches('"'));
                if files.contains(&path) {
                    owners.insert(path, name.replacen('-', " ", 1));
                }
            }
        }
    }
    owners
}

fn store_path(file: &Path) -> Option<String> {
    let is_store =
        |directory: &Path| directory.ends_with("nix/store") || directory.ends_with("gnu/store");
    file.ancestors().find(|ancestor| ancestor.parent().is_some_and(is_store)).map(printable)
}
