//! An entry point of the driver API that a file is linked to.

use cushim_abi::Symbol;

#[derive(Clone, Copy, Debug)]
pub struct Import {
    pub symbol: Symbol,
    pub weak: bool,
}
