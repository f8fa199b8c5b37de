//! NVML's routes on a driver that is not at hand.

use cushim_version::{ApiVersion, DriverRelease};

use super::adapters::{ADAPTERS, Adapter};
use super::symbol::{Symbol, start_of_last_run};
use crate::route::{Routable, route};

/// Where a call to NVML goes.
pub type Route = crate::route::Route<Adapter>;

/// The route of `symbol` on a driver that is known only as [`Symbol::is_on`] takes it.
pub fn route_on(symbol: Symbol, offers: ApiVersion, release: Option<DriverRelease>) -> Route {
    route(symbol, &|symbol: Symbol| symbol.is_on(offers, release))
}

/// The driver from which on `symbol` is native or adapted, up to [`Symbol::withdrawn`].
pub fn oldest_driver(symbol: Symbol) -> ApiVersion {
    start_of_last_run(|driver| !matches!(route_on(symbol, driver, None), Route::Unavailable))
}

impl Routable for Symbol {
    type Adapter = Adapter;

    fn adapter(self) -> Option<&'static Adapter> {
        ADAPTERS.iter().find(|adapter| adapter.symbol == self)
    }

    fn needs(self, adapter: &'static Adapter) -> impl Iterator<Item = Symbol> {
        adapter.through.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_list_never_comes_from_one_with_smaller_entries() {
        let symbol = Symbol::nvmlDeviceGetMPSComputeRunningProcesses_v3;
        let routes = [11020, 11040, 12000].map(|driver| route_on(symbol, ApiVersion(driver), None));
        assert_eq!(routes.map(Route::name), ["unavailable", "adapted", "native"]);
        assert_eq!(oldest_driver(symbol), ApiVersion(11040));
    }

    #[test]
    fn adapters_need_only_older_symbols() {
        for adapter in ADAPTERS {
            for needed in adapter.through {
                assert!(needed.introduced() < adapter.symbol.introduced(), "{adapter:?}");
            }
        }
    }
}
