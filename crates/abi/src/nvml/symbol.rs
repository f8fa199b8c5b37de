//! The index of NVML's functions: the union of its tables and of the real libraries' exports.
//!
//! NVML's history is not a line. It drops names, and late releases of a long-lived branch gain
//! some that the next branch lacks. So a symbol keeps which sources have it, and not one date.

use cushim_version::{ApiVersion, DriverRelease};

use crate::index::index;

index!("nvml");

struct Facts {
    /// Bit `n` is set if `SOURCES[n]` has the symbol.
    sources: u64,
}

/// A toolkit's table, or a real library of `symbols/nvml/drivers.txt`.
struct Source {
    version: ApiVersion,
    /// `None` for a table.
    release: Option<DriverRelease>,
}

/// Oldest first.
const SOURCES: &[Source] = &include!(concat!(env!("OUT_DIR"), "/nvml_sources.rs"));

/// The drivers whose NVML is known, by the CUDA version that they offer, oldest first.
pub fn versions() -> impl DoubleEndedIterator<Item = ApiVersion> {
    SOURCES.chunk_by(|a, b| a.version == b.version).map(|sources| sources[0].version)
}

/// Where the last unbroken run of the [`versions`] that `accept` takes begins.
pub(super) fn start_of_last_run(accept: impl Fn(ApiVersion) -> bool) -> ApiVersion {
    let from_last = versions().rev().skip_while(|&version| !accept(version));
    from_last.take_while(|&version| accept(version)).last().unwrap_or(NEWEST.api())
}

impl Symbol {
    /// Whether a driver that is not at hand is sure to export it.
    ///
    /// A driver is taken to be like the newest known one that is not newer. Without a `release`,
    /// the answer holds for all known releases that offer that version. Nothing is known of drivers
    /// before [`OLDEST_DRIVER`](crate::OLDEST_DRIVER).
    pub fn is_on(self, offers: ApiVersion, release: Option<DriverRelease>) -> bool {
        let Some(version) = versions().rfind(|&known| known <= offers) else { return false };
        let mut is_in_all = true;
        for (index, source) in SOURCES.iter().enumerate().rev() {
            if source.version != version {
                continue;
            }
            let has_it = self.record().facts.sources & (1 << index) != 0;
            if source.release.is_some() && source.release <= release {
                return has_it;
            }
            is_in_all &= has_it;
        }
        is_in_all
    }

    /// The driver from which on all are sure to export it, up to [`Symbol::withdrawn`].
    pub fn introduced(self) -> ApiVersion {
        start_of_last_run(|version| self.is_on(version, None))
    }

    /// The driver from which on none exports it.
    pub fn withdrawn(self) -> Option<ApiVersion> {
        versions().rev().take_while(|&version| !self.is_on(version, None)).last()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_on(symbol: Symbol, release: &str) -> bool {
        let release: DriverRelease = release.parse().unwrap();
        symbol.is_on(release.offers().unwrap(), Some(release))
    }

    #[test]
    fn every_name_finds_its_symbol_and_has_a_date() {
        for symbol in Symbol::all() {
            assert_eq!(Symbol::named(symbol.name()), Some(symbol));
            assert_eq!(symbol.c_name().to_bytes(), symbol.name().as_bytes());
            assert!(symbol.is_on(symbol.introduced(), None), "{symbol}");
        }
        assert_eq!(Symbol::named("cuInit"), None);
        assert_eq!(Symbol::nvmlInit_v2.base(), "nvmlInit");
    }

    #[test]
    fn libraries_date_what_is_older_than_the_tables() {
        assert_eq!(Symbol::nvmlInit_v2.introduced(), ApiVersion::new(11, 0));
        assert_eq!(Symbol::nvmlGetExcludedDeviceCount.introduced(), ApiVersion::new(11, 4));
        assert_eq!(Symbol::nvmlDeviceGetGpuFabricInfo.introduced(), ApiVersion::new(12, 0));
        assert!(!is_on(Symbol::nvmlDeviceGetGpuFabricInfo, "470.256.02"));
        assert!(!is_on(Symbol::nvmlInit_v2, "440.33.01"));
    }

    #[test]
    fn a_late_release_has_what_the_next_branch_lacks() {
        let symbol = Symbol::nvmlDeviceGetSramEccErrorStatus;
        let releases = ["535.104.05", "535.261.03", "545.23.08", "550.54.14"];
        assert_eq!(releases.map(|release| is_on(symbol, release)), [false, true, false, true]);
        assert_eq!(symbol.introduced(), ApiVersion::new(12, 4));
    }

    #[test]
    fn names_are_withdrawn() {
        let symbol = Symbol::nvmlDeviceCcuGetStreamState;
        assert_eq!(symbol.introduced(), ApiVersion::new(12, 0));
        assert_eq!(symbol.withdrawn(), Some(ApiVersion::new(12, 2)));
        assert_eq!(Symbol::nvmlInternalGetExportTable.withdrawn(), None);
    }
}
