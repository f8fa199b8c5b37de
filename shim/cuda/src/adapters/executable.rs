//! Executable graphs.

use alloc::vec::Vec;
use core::ptr;

use cushim_abi::Symbol;
use cushim_version::ApiVersion;

use super::stream::beside_captures;
use super::{INVALID, REFUSED, is_available};
use crate::driver;
use crate::sys::*;

const AUTO_FREE: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH as u64;
const UPLOAD: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD as u64;
const NODE_PRIORITY: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY as u64;

/// The oldest toolkit known to define `NODE_PRIORITY`. No export came with that flag.
const NODE_PRIORITY_SINCE: ApiVersion = ApiVersion::new(11, 7);

pub(super) unsafe fn cuGraphInstantiateWithFlags(
    call: impl row::cuGraphInstantiateWithFlags,
    executable: *mut CUgraphExec,
    graph: CUgraph,
    flags: u64,
) -> CUresult {
    if flags != 0 {
        return REFUSED;
    }
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The error
    // node and the log are optional.
    unsafe { call.cuGraphInstantiate_v2(executable, graph, ptr::null_mut(), ptr::null_mut(), 0) }
}

pub(super) unsafe fn cuGraphInstantiateWithParams(
    call: impl row::cuGraphInstantiateWithParams,
    executable: *mut CUgraphExec,
    graph: CUgraph,
    params: *mut CUDA_GRAPH_INSTANTIATE_PARAMS,
) -> CUresult {
    if params.is_null() {
        return INVALID;
    }
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        let flags = (*params).flags;
        let has_priorities =
            || driver::get().is_some_and(|driver| driver.version() >= NODE_PRIORITY_SINCE);
        if flags & !(AUTO_FREE | UPLOAD | NODE_PRIORITY) != 0
            || (flags & UPLOAD != 0 && !is_available(call, Symbol::cuGraphUpload))
            || (flags & NODE_PRIORITY != 0 && !has_priorities())
        {
            return REFUSED;
        }

        let mut culprit = ptr::null_mut();
        let instantiate = || call.cuGraphInstantiateWithFlags(executable, graph, flags & !UPLOAD);
        let instantiate_and_upload = || {
            attempt!(instantiate());
            let result = call.cuGraphUpload(*executable, (*params).hUploadStream);
            if result != CUDA_SUCCESS {
                call.cuGraphExecDestroy(executable.replace(ptr::null_mut()));
            }
            result
        };
        // Natively, an instantiation spares another stream's capture only if it uploads.
        let result = match flags & UPLOAD {
            0 => instantiate(),
            _ => beside_captures(call, instantiate_and_upload),
        };
        match result {
            INVALID if !executable.is_null() => {
                culprit = node_on_cycle(call, graph).unwrap_or_default()
            }
            REFUSED | CUDA_ERROR_NOT_INITIALIZED => return result,
            _ => {}
        }
        (*params).hErrNode_out = culprit;
        (*params).result_out = match result {
            CUDA_SUCCESS => CUDA_GRAPH_INSTANTIATE_SUCCESS,
            _ if culprit.is_null() => CUDA_GRAPH_INSTANTIATE_ERROR,
            _ => CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE,
        };
        result
    }
}

/// A node on a cycle of `graph`, if there is one and memory to find it. The older calls do not say
/// why a graph is invalid.
///
/// # Safety
///
/// `graph` is a handle that the driver may be given.
#[cold]
unsafe fn node_on_cycle(call: impl calls::cuGraphGetEdges, graph: CUgraph) -> Option<CUgraphNode> {
    let (none, mut count) = (ptr::null_mut(), 0);
    // SAFETY: the driver may be given `graph`. The rest are locals.
    unsafe { call.cuGraphGetEdges(graph, ptr::null_mut(), ptr::null_mut(), &mut count) };
    let (mut from, mut to) = (filled(none, count)?, filled(none, count)?);
    // SAFETY: both lists have room for `count` nodes.
    unsafe { call.cuGraphGetEdges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count) };
    let mut edges = with_room(from.len())?;
    edges.extend(from.into_iter().zip(to).take(count));
    edges.sort_unstable();

    // A depth-first search. A node goes by the index of its first edge; one with none is no matter.
    let first_edge = |node| edges.partition_point(|&(from, _)| from < node);
    let leaves =
        |edge: usize, node| edges.get(edge).filter(|edge| edge.0 == node).map(|edge| edge.1);
    let mut visits = filled(Visit::Pending, edges.len())?;
    // A node is on it once at most.
    let mut path = with_room(edges.len())?;
    for &(root, _) in &edges {
        let mut next = Some(root);
        loop {
            if let Some(node) = next.filter(|&node| leaves(first_edge(node), node).is_some()) {
                match visits[first_edge(node)] {
                    Visit::OnPath => return Some(node),
                    Visit::Done => {}
                    Visit::Pending => {
                        visits[first_edge(node)] = Visit::OnPath;
                        path.push((node, first_edge(node)));
                    }
                }
            }
            let Some((node, edge)) = path.pop() else { break };
            next = leaves(edge, node);
            match next {
                Some(_) => path.push((node, edge + 1)),
                None => visits[first_edge(node)] = Visit::Done,
            }
        }
    }
    None
}

fn with_room<T>(count: usize) -> Option<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(count).ok()?;
    Some(list)
}

fn filled<T: Clone>(value: T, count: usize) -> Option<Vec<T>> {
    let mut list = with_room(count)?;
    list.resize(count, value);
    Some(list)
}

#[derive(Clone, Copy)]
enum Visit {
    Pending,
    OnPath,
    Done,
}

pub(super) unsafe fn cuGraphExecUpdate_v2(
    call: impl row::cuGraphExecUpdate_v2,
    executable: CUgraphExec,
    graph: CUgraph,
    info: *mut CUgraphExecUpdateResultInfo,
) -> CUresult {
    /// No driver gives this, so it shows that the old call wrote nothing.
    const UNSET: CUgraphExecUpdateResult = !0;
    let (mut node, mut verdict) = (ptr::null_mut(), UNSET);
    // SAFETY: `info` is null or valid, and the handles are passed on. The rest are locals.
    unsafe {
        let result = call.cuGraphExecUpdate(executable, graph, &mut node, &mut verdict);
        if verdict != UNSET && !info.is_null() {
            let errorFromNode = ptr::null_mut();
            info.write(CUgraphExecUpdateResultInfo {
                result: verdict,
                errorNode: node,
                errorFromNode,
            });
        }
        result
    }
}
