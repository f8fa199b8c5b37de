//! Keeps the copy that a library was loaded from, which the driver reads until it is unloaded.
//!
//! The list only grows, to the most libraries that were ever adapted at one time, and its nodes are
//! used again. So it needs no lock.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use cushim_fatbin::rewrite::with_room;

use super::image::Replacement;
use crate::sys::CUlibrary;

struct Node {
    /// Null while the node is free, and [`CLAIMED`] while one thread has it.
    library: AtomicPtr<c_void>,
    copy: UnsafeCell<Option<Replacement>>,
    next: *const Node,
}

const CLAIMED: CUlibrary = ptr::without_provenance_mut(1);

static FIRST: AtomicPtr<Node> = AtomicPtr::new(ptr::null_mut());

/// A node that only this thread may touch. Dropping it frees the copy and the node.
pub(super) struct Claim(&'static Node);

impl Claim {
    /// A free node. `None` if there is no memory for one.
    pub(super) fn new() -> Option<Claim> {
        Claim::find(ptr::null_mut()).or_else(|| {
            let mut one = with_room(1).ok()?;
            let (library, copy) = (AtomicPtr::new(CLAIMED), UnsafeCell::new(None));
            one.push(Node { library, copy, next: ptr::null() });
            let node = one.leak().as_mut_ptr();
            _ = FIRST.fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
                // SAFETY: the node is not shared until this succeeds.
                unsafe { (*node).next = first };
                Some(node)
            });
            // SAFETY: a node is never freed, and from now on only its cells change.
            Some(Claim(unsafe { &*node }))
        })
    }

    /// The node of `library`, if that was loaded from a copy.
    pub(super) fn of(library: CUlibrary) -> Option<Claim> {
        if library.is_null() || library == CLAIMED { None } else { Claim::find(library) }
    }

    pub(super) fn hold(&mut self, copy: Replacement) {
        // SAFETY: only the thread that has claimed a node touches its copy.
        unsafe { *self.0.copy.get() = Some(copy) };
    }

    /// Leaves the copy where [`Claim::of`] finds it.
    pub(super) fn keep_for(self, library: CUlibrary) {
        self.0.library.store(library, Ordering::Release);
        core::mem::forget(self);
    }

    fn find(library: CUlibrary) -> Option<Claim> {
        let mut next = FIRST.load(Ordering::Acquire).cast_const();
        // SAFETY: a node is never freed, and its link does not change once it is in the list.
        while let Some(node) = unsafe { next.as_ref() } {
            let (set, seen) = (Ordering::Acquire, Ordering::Relaxed);
            if node.library.load(seen) == library
                && node.library.compare_exchange(library, CLAIMED, set, seen).is_ok()
            {
                return Some(Claim(node));
            }
            next = node.next;
        }
        None
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: only the thread that has claimed a node touches its copy.
        unsafe { *self.0.copy.get() = None };
        self.0.library.store(ptr::null_mut(), Ordering::Release);
    }
}
