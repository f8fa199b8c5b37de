//! What a recipe says.

use std::fs;
use std::path::Path;

use globset::GlobSet;
use semver::{Version, VersionReq};

#[derive(Debug)]
pub struct Recipe {
    /// What messages call it.
    pub name: String,
    pub pins: Vec<Pin>,
    /// It was not asked for by name, so it may match nothing.
    pub(crate) is_automatic: bool,
}

/// A `[[pin]]` for ELF files, or an `[[import]]` for Python modules.
#[derive(Debug)]
pub struct Pin {
    pub is_import: bool,
    pub(super) files: GlobSet,
    /// The distribution's name as its `dist-info` spells it, and its releases that this is for.
    pub(super) releases: Option<(String, VersionReq)>,
    /// A path from a matching file's directory that has to exist.
    pub(super) beside: Option<String>,
    /// In the order of loading.
    pub libraries: Vec<Wanted>,
    pub shim: bool,
    pub nvml: bool,
    pub variables: Vec<Variable>,
    /// The dotted names of native functions through which the package reads its variables.
    pub readers: Vec<String>,
}

#[derive(Debug)]
pub struct Wanted {
    pub name: String,
    /// Its absence is not reported.
    pub is_optional: bool,
}

/// A default for variables that a package reads, unless the user has set one of them.
#[derive(Debug)]
pub struct Variable {
    pub names: Vec<String>,
    pub value: Place,
    /// What the toolkit has to hold for the value to be of use.
    pub needs: Vec<String>,
    pub is_optional: bool,
}

#[derive(Debug)]
pub enum Place {
    /// A path in the toolkit. An empty one is the toolkit itself.
    Toolkit(String),
    /// A path in the directory of the shim's libraries.
    Shim(String),
}

impl Recipe {
    pub(crate) fn names_module(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "py")
            && self.pins.iter().any(|pin| pin.is_import && pin.matches(path))
    }
}

impl Pin {
    /// Whether one of the patterns matches the last components of `path`, in a release in range.
    pub fn matches(&self, path: &Path) -> bool {
        self.files.is_match(path)
            && self.beside.as_ref().is_none_or(|other| path.with_file_name(other).exists())
            && self.releases.as_ref().is_none_or(|(package, range)| {
                installed_version(path, package).is_some_and(|version| range.matches(&version))
            })
    }
}

/// The release of `package` that is installed in the nearest directory above `file` that has one.
fn installed_version(file: &Path, package: &str) -> Option<Version> {
    let entries = file.ancestors().flat_map(fs::read_dir).flatten().flatten();
    let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.find_map(|name| {
        let stem = name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info"))?;
        let (name, version) = stem.split_once('-')?;
        (normalized(name) == package).then(|| leading_numbers(version))
    })
}

pub(super) fn normalized(package: &str) -> String {
    package.to_ascii_lowercase().replace(['-', '.'], "_")
}

/// Python's `2.9.0rc1+cu128` and `13.2` count as 2.9.0 and 13.2.0.
fn leading_numbers(version: &str) -> Version {
    let end = version.find(|character: char| !character.is_ascii_digit() && character != '.');
    let mut numbers = version[..end.unwrap_or(version.len())].split('.');
    let [major, minor, patch] =
        [(); 3].map(|()| numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0));
    Version::new(major, minor, patch)
}
