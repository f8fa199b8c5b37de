//! The exports, and the slot that each jumps through.

use alloc::vec::Vec;

use cushim_abi::Symbol;
use cushim_dispatch::Address;

cushim_dispatch::slots!(pub(crate) static SLOTS: [_; Symbol::COUNT], first_use = crate::bind::first_use);

macro_rules! export {
    ($name:ident) => {
        cushim_dispatch::export!($name, SLOTS, Symbol::$name.index());
    };
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

/// The names that lead to this library even for a program that opens the driver by name, each with
/// its export: those that give out entry points, and those that may need a compiler.
pub(crate) fn fronted() -> Vec<(Symbol, Address)> {
    macro_rules! exports {
        ($($name:ident)*) => { [$((Symbol::$name, $name as Address)),*].into() };
    }
    exports!(
        cuGetProcAddress cuGetProcAddress_v2 cuGetExportTable cuLibraryLoadData cuLibraryLoadFromFile
        cuLibraryUnload cuLinkAddData cuLinkAddData_v2 cuLinkAddFile cuLinkAddFile_v2 cuLinkCreate
        cuLinkCreate_v2 cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary
    )
}

/// What to call for `symbol`: its target, or the stub that finds it.
#[inline(always)]
pub(crate) fn current(symbol: Symbol) -> Address {
    SLOTS.current(symbol.index())
}
