//! Brings those who open `libcuda.so.1` by name, as cudart does, through this library.
//!
//! A [`Front`] takes that name just before the driver is loaded. `dlsym` on it finds the driver's
//! names and no others, and for all but a few of them the driver's own functions.

use alloc::vec::Vec;
use core::ffi::CStr;

use cushim_abi::Symbol;
use cushim_dispatch::{Address, Exports, Front, FrontError};
use cushim_locate::process::report;

/// Those few names, each with this library's export.
pub(crate) type Fronted = Vec<(Symbol, Address)>;

/// Loads a front, and with it the driver at `path`.
pub(crate) fn load(path: &CStr, fronted: &Fronted) -> Result<Front, FrontError> {
    let names: Vec<_> = fronted.iter().map(|(symbol, _)| symbol.c_name()).collect();
    Front::with_names(c"libcuda.so.1", path, &names)
}

/// Whether there is a front now. `front` is `None` if none was tried, as the driver came first.
pub(crate) fn redirect(
    front: Option<Result<Front, FrontError>>,
    fronted: &Fronted,
    driver: &Exports,
    is_logging: bool,
) -> bool {
    const CONSEQUENCE: &str = "kernels: those who open libcuda.so.1 by name bypass the shim";
    match front {
        Some(Ok(front)) => {
            for (position, &(symbol, export)) in fronted.iter().enumerate() {
                if driver.find(symbol.c_name()).is_some() {
                    // SAFETY: the export has that name's prototype, and this library stays loaded.
                    unsafe { front.redirect(position, export) };
                }
            }
            return true;
        }
        Some(Err(error)) if is_logging => report(format_args!("{CONSEQUENCE}: {error}")),
        None if is_logging => report(format_args!("{CONSEQUENCE}: the driver was loaded first")),
        _ => {}
    }
    false
}
