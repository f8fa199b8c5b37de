//! One pointer for each export: where it jumps.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use cushim_abi::Symbol;

use crate::Address;
use crate::arch::{LAZY_STUB_SIZE, lazy_stubs};

/// Each starts at its lazy stub. The loader sees to that and no constructor, because another
/// library's constructor may call before ours has run.
pub(crate) static SLOTS: [AtomicPtr<core::ffi::c_void>; Symbol::COUNT] = {
    let mut slots = [const { AtomicPtr::new(ptr::null_mut()) }; Symbol::COUNT];
    let mut index = 0;
    while index < Symbol::COUNT {
        slots[index] = AtomicPtr::new(lazy_stub(index));
        index += 1;
    }
    slots
};

const fn lazy_stub(index: usize) -> Address {
    (lazy_stubs as Address).wrapping_byte_add(LAZY_STUB_SIZE * index)
}

/// What to call for `symbol`: its target, or the stub that finds it.
#[inline(always)]
pub(crate) fn current(symbol: Symbol) -> Address {
    SLOTS[symbol.index()].load(Ordering::Acquire)
}

/// The target of `symbol`, once it has one.
pub(crate) fn bound(symbol: Symbol) -> Option<Address> {
    Some(current(symbol)).filter(|&target| target != lazy_stub(symbol.index()))
}

/// Returns whether this call was the one that bound the slot.
pub(crate) fn bind(symbol: Symbol, target: Address) -> bool {
    SLOTS[symbol.index()].swap(target, Ordering::AcqRel) == lazy_stub(symbol.index())
}
