//! Decides, once, where an export leads.

use alloc::vec::Vec;

use cushim_abi::{Route, Symbol};
use cushim_locate::process::report;

use crate::driver::{self, Driver};
use crate::sys::{CUDA_ERROR_NOT_SUPPORTED, CUresult};
use crate::{Address, adapters, no_driver, slots};

/// Called by the resolver with the index that a lazy stub gave it.
pub(crate) extern "C" fn first_use(index: u32) -> Address {
    Symbol::from_index(index as usize).map_or(unavailable as Address, target)
}

/// The function behind `symbol`, which is bound now if it is not yet.
pub(crate) fn target(symbol: Symbol) -> Address {
    if let Some(target) = slots::bound(symbol) {
        return target;
    }
    let driver = driver::get().ok();
    let target = driver.map_or_else(|| no_driver::target(symbol), |it| choose(it, symbol));
    if slots::bind(symbol, target) && driver::is_logging() {
        driver::keeping_errno(|| log(symbol, driver.map(|driver| driver.route(symbol))));
    }
    target
}

/// The function behind `symbol`, unless it would only refuse.
pub(crate) fn working_target(symbol: Symbol) -> Option<Address> {
    Some(target(symbol)).filter(|&target| target != unavailable as Address)
}

fn choose(driver: &Driver, symbol: Symbol) -> Address {
    let target = match symbol {
        // These pass the question on to the driver where its answer holds.
        Symbol::cuGetProcAddress | Symbol::cuGetProcAddress_v2 => adapters::address(symbol),
        Symbol::cuDriverGetVersion if driver.is_capped() => Some(driver::capped_version as Address),
        _ => driver.export(symbol).or_else(|| match driver.route(symbol) {
            Route::Adapted(_) => adapters::address(symbol),
            Route::Native | Route::Unavailable => None,
        }),
    };
    target.unwrap_or(unavailable as Address)
}

/// It serves every prototype, as the caller cleans up the arguments on both architectures.
extern "C" fn unavailable() -> CUresult {
    CUDA_ERROR_NOT_SUPPORTED
}

fn log(symbol: Symbol, route: Option<Route>) {
    match route {
        Some(Route::Adapted(adapter)) => {
            let needs: Vec<_> = adapter.needs(symbol.stream()).map(Symbol::name).collect();
            report(format_args!("{symbol}: adapted through {}", needs.join(", ")));
        }
        Some(Route::Unavailable) => {
            let needed = cushim_abi::oldest_driver(symbol);
            report(format_args!("{symbol}: unavailable; it needs a driver of CUDA {needed}"));
        }
        Some(Route::Native) => report(format_args!("{symbol}: native")),
        None => report(format_args!("{symbol}: no driver")),
    }
}
