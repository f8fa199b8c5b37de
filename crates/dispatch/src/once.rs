//! A value that is set up on first use, with no lock.

use alloc::boxed::Box;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

/// A lock here would hang a child that is forked during set-up, a thread that holds the loader's
/// lock, and a provider whose constructor calls back in. So every caller that finds no value makes
/// one, and the first to finish wins. The value is never dropped.
pub struct RacyOnce<T>(AtomicPtr<T>);

impl<T: Send + Sync> RacyOnce<T> {
    pub const fn new() -> Self {
        RacyOnce(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: a published value is never freed, moved or changed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.publish(make()))
    }

    #[cold]
    fn publish(&self, value: T) -> &T {
        let ours = Box::into_raw(Box::new(value));
        let swap =
            self.0.compare_exchange(ptr::null_mut(), ours, Ordering::AcqRel, Ordering::Acquire);
        let winner = match swap {
            Ok(_) => ours,
            Err(theirs) => {
                // SAFETY: `ours` is from `Box::into_raw` and was never shared.
                drop(unsafe { Box::from_raw(ours) });
                theirs
            }
        };
        // SAFETY: a published value is never freed, moved or changed.
        unsafe { &*winner }
    }
}

impl<T: Send + Sync> Default for RacyOnce<T> {
    fn default() -> Self {
        Self::new()
    }
}
