//! A graph's edges. On a driver that lacks these calls, every edge has the default data: zeros.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering};

use super::{INVALID, REFUSED, array};
use crate::sys::*;

pub(super) unsafe fn cuGraphAddDependencies_v2(
    call: impl row::cuGraphAddDependencies_v2,
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
) -> CUresult {
    // SAFETY: `edges` is null or has `count` items, and the rest is passed on.
    unsafe {
        if !is_default(edges, count) {
            return REFUSED;
        }
        call.cuGraphAddDependencies(graph, from, to, count)
    }
}

pub(super) unsafe fn cuGraphRemoveDependencies_v2(
    call: impl row::cuGraphRemoveDependencies_v2,
    graph: CUgraph,
    from: *const CUgraphNode,
    to: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
) -> CUresult {
    // SAFETY: `edges` is null or has `count` items, and the rest is passed on.
    unsafe {
        if !is_default(edges, count) {
            return REFUSED;
        }
        call.cuGraphRemoveDependencies(graph, from, to, count)
    }
}

pub(super) unsafe fn cuGraphGetEdges_v2(
    call: impl row::cuGraphGetEdges_v2,
    graph: CUgraph,
    from: *mut CUgraphNode,
    to: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    // SAFETY: `count` is null or valid, and each list is null or has room for that many.
    unsafe {
        // This one also clears the room that is left over, which `count` will no longer tell.
        // In a query for the size alone, `count` need not be initialised.
        let has_room = !edges.is_null() && !from.is_null() && !count.is_null();
        let room = has_room.then(|| count.read());
        attempt!(query(from, edges, count, || call.cuGraphGetEdges(graph, from, to, count)));
        if let Some(room) = room {
            edges.write_bytes(0, room);
        }
    }
    CUDA_SUCCESS
}

pub(super) unsafe fn cuGraphNodeGetDependencies_v2(
    call: impl row::cuGraphNodeGetDependencies_v2,
    node: CUgraphNode,
    nodes: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    // SAFETY: `count` is null or valid, and each list is null or has room for that many.
    unsafe { query(nodes, edges, count, || call.cuGraphNodeGetDependencies(node, nodes, count)) }
}

pub(super) unsafe fn cuGraphNodeGetDependentNodes_v2(
    call: impl row::cuGraphNodeGetDependentNodes_v2,
    node: CUgraphNode,
    nodes: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
) -> CUresult {
    // SAFETY: `count` is null or valid, and each list is null or has room for that many.
    unsafe { query(nodes, edges, count, || call.cuGraphNodeGetDependentNodes(node, nodes, count)) }
}

/// Has `older` list the nodes, and supplies their edge data.
///
/// # Safety
///
/// `count` is null or valid, and `edges` is null or has room for that many.
unsafe fn query(
    nodes: *mut CUgraphNode,
    edges: *mut CUgraphEdgeData,
    count: *mut usize,
    older: impl FnOnce() -> CUresult,
) -> CUresult {
    if edges.is_null() || count.is_null() {
        return older();
    }
    if nodes.is_null() {
        return INVALID;
    }
    // SAFETY: `count` is valid, and `edges` has room for that many. `older` replaces the room in
    // `count` with the number found.
    unsafe {
        let room = *count;
        attempt!(older());
        edges.write_bytes(0, room.min(*count));
    }
    CUDA_SUCCESS
}

/// # Safety
///
/// `edges` is null, which stands for the default, or valid for `count` items.
pub(super) unsafe fn is_default(edges: *const CUgraphEdgeData, count: usize) -> bool {
    // SAFETY: `edges` is null or valid for `count` items. An edge's data is eight bytes with no
    // padding.
    let edges = unsafe { array(edges.cast::<[u8; size_of::<CUgraphEdgeData>()]>(), count) };
    edges.unwrap_or_default().iter().all(|edge| *edge == [0; 8])
}

/// The data of `count` default edges, valid for the life of the process; `None` if out of memory.
pub(super) fn default_edges(count: usize) -> Option<*const CUgraphEdgeData> {
    static FEW: [u64; 256] = [0; 256];
    /// One block for each power of two, as another thread may still be reading a smaller one.
    static MANY: [AtomicPtr<CUgraphEdgeData>; 64] = [const { AtomicPtr::new(ptr::null_mut()) }; 64];

    if count <= FEW.len() {
        return Some(FEW.as_ptr().cast());
    }
    let room = count.checked_next_power_of_two()?;
    let block = &MANY[room.trailing_zeros() as usize % MANY.len()];
    if block.load(Ordering::Acquire).is_null() {
        let layout = Layout::array::<CUgraphEdgeData>(room).ok()?;
        // SAFETY: the layout is not empty, and a block that lost the race was never shared.
        unsafe {
            let ours = NonNull::new(alloc_zeroed(layout))?.as_ptr();
            let (none, set, seen) = (ptr::null_mut(), Ordering::AcqRel, Ordering::Acquire);
            if block.compare_exchange(none, ours.cast(), set, seen).is_err() {
                dealloc(ours, layout);
            }
        }
    }
    Some(block.load(Ordering::Acquire))
}
