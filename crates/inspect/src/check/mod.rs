//! Judges files: the oldest driver that each needs, and its verdict on a given driver and GPU.
//!
//! [`Check::run`] takes three steps. `inputs` reads each file into a [`Subject`]. `report` judges
//! it, with `dependencies`, `packaging`, `imports` and `kernels`. `packages` sums the reports up.

mod dependencies;
mod finding;
mod floor;
mod imports;
mod inputs;
mod kernels;
mod oldest;
mod packages;
mod packaging;
mod report;
mod subject;
mod symbols;
mod wheel;

use std::path::{Path, PathBuf};

pub use self::finding::{Finding, Topic, Verdict};
pub use self::floor::{Bound, Cause, Floor, Mode};
pub use self::imports::{nvml_route, route};
use self::inputs::Inputs;
pub use self::oldest::Oldest;
pub use self::packages::Package;
pub use self::report::Report;
pub use self::subject::{Failure, Location, Subject};
use crate::loader::Places;
use crate::target::Target;

pub struct Check {
    /// Of each file that uses CUDA, or was named.
    pub reports: Vec<Report>,
    /// A file that cannot be read does not keep the others from being checked.
    pub failures: Vec<Failure>,
    pub packages: Vec<Package>,
    /// How many programs, libraries and files of kernels were read.
    pub examined: usize,
    /// Whether a directory or an archive was among the inputs.
    pub has_tree: bool,
}

impl Check {
    /// `places` is `None` where the files are to run on this host. `progress` is told how many
    /// files have been read, of how many, and which is next.
    pub fn run(
        paths: &[PathBuf],
        target: &Target,
        places: Option<Places>,
        progress: &mut dyn FnMut(usize, usize, &Path),
    ) -> Check {
        let is_elsewhere = places.is_some();
        let places = places.unwrap_or_else(Places::of_this_process);
        let Inputs { mut subjects, failures, examined, has_tree, mut libraries } =
            Inputs::read(paths, places, progress);
        let findings = libraries.resolve(&mut subjects, is_elsewhere);
        let mut packages = packages::group(paths, &subjects, &failures);
        for package in &packages {
            // A file of kernels is loaded by the package's own code.
            let has_shim = package.reports.iter().any(|&index| subjects[index].has_shim);
            for &index in &package.reports {
                let subject = &mut subjects[index];
                subject.has_shim |= has_shim && subject.kind.is_none();
            }
        }
        let judge = |(subject, findings)| Report::new(subject, findings, target);
        let reports: Vec<_> = subjects.into_iter().zip(findings).map(judge).collect();
        packages.iter_mut().for_each(|package| package.judge(&reports));
        Check { reports, failures, packages, examined, has_tree }
    }
}
