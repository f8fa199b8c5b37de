//! Executable graphs.

use alloc::vec;
use alloc::vec::Vec;
use core::ptr;

use cushim_abi::Symbol;
use cushim_version::ApiVersion;

use super::{INVALID, REFUSED, is_available};
use crate::driver;
use crate::sys::*;

const AUTO_FREE: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH as u64;
const UPLOAD: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD as u64;
const NODE_PRIORITY: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY as u64;

/// The oldest toolkit known to define `NODE_PRIORITY`. No export came with that flag.
const NODE_PRIORITY_SINCE: ApiVersion = ApiVersion::new(11, 7);

pub(super) unsafe extern "C" fn cuGraphInstantiateWithFlags(
    executable: *mut CUgraphExec,
    graph: CUgraph,
    flags: u64,
) -> CUresult {
    if flags != 0 {
        return REFUSED;
    }
    // SAFETY: the caller's. The error node and the log are optional.
    unsafe { call::cuGraphInstantiate_v2(executable, graph, ptr::null_mut(), ptr::null_mut(), 0) }
}

pub(super) unsafe extern "C" fn cuGraphInstantiateWithParams<const PER_THREAD: bool>(
    executable: *mut CUgraphExec,
    graph: CUgraph,
    params: *mut CUDA_GRAPH_INSTANTIATE_PARAMS,
) -> CUresult {
    if params.is_null() {
        return INVALID;
    }
    // SAFETY: the caller's.
    unsafe {
        let flags = (*params).flags;
        let has_priorities = || driver::get().is_ok_and(|it| it.version() >= NODE_PRIORITY_SINCE);
        if flags & !(AUTO_FREE | UPLOAD | NODE_PRIORITY) != 0
            || (flags & UPLOAD != 0 && !is_available::<PER_THREAD>(Symbol::cuGraphUpload))
            || (flags & NODE_PRIORITY != 0 && !has_priorities())
        {
            return REFUSED;
        }

        let mut culprit = ptr::null_mut();
        let mut result = call::cuGraphInstantiateWithFlags(executable, graph, flags & !UPLOAD);
        match result {
            CUDA_SUCCESS if flags & UPLOAD != 0 => {
                result = call::cuGraphUpload::<PER_THREAD>(*executable, (*params).hUploadStream);
                if result != CUDA_SUCCESS {
                    call::cuGraphExecDestroy(executable.replace(ptr::null_mut()));
                }
            }
            CUDA_SUCCESS => {}
            INVALID if !executable.is_null() => culprit = node_on_cycle(graph),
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

/// A node on a cycle of `graph`, or null. The older calls do not say why a graph is invalid.
///
/// # Safety
///
/// `graph` is a handle that the driver may be given.
#[cold]
unsafe fn node_on_cycle(graph: CUgraph) -> CUgraphNode {
    let (none, mut count) = (ptr::null_mut(), 0);
    // SAFETY: the caller's, and a pointer to a local.
    unsafe { call::cuGraphGetEdges(graph, ptr::null_mut(), ptr::null_mut(), &mut count) };
    let (mut from, mut to) = (vec![none; count], vec![none; count]);
    // SAFETY: both lists have room for `count` nodes.
    unsafe { call::cuGraphGetEdges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count) };
    let mut edges: Vec<_> = from.into_iter().zip(to).take(count).collect();
    edges.sort_unstable();

    // A depth-first search. A node goes by the index of its first edge; one with none is no matter.
    let first_edge = |node| edges.partition_point(|&(from, _)| from < node);
    let leaves = |edge: usize, node| edges.get(edge).filter(|it| it.0 == node).map(|it| it.1);
    let mut visits = vec![Visit::Pending; edges.len()];
    for &(root, _) in &edges {
        let mut path = Vec::new();
        let mut next = Some(root);
        loop {
            if let Some(node) = next.filter(|&node| leaves(first_edge(node), node).is_some()) {
                match visits[first_edge(node)] {
                    Visit::OnPath => return node,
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
    none
}

#[derive(Clone, Copy)]
enum Visit {
    Pending,
    OnPath,
    Done,
}

pub(super) unsafe extern "C" fn cuGraphExecUpdate_v2(
    executable: CUgraphExec,
    graph: CUgraph,
    info: *mut CUgraphExecUpdateResultInfo,
) -> CUresult {
    /// No driver gives this, so it shows that the old call wrote nothing.
    const UNSET: CUgraphExecUpdateResult = !0;
    let (mut node, mut verdict) = (ptr::null_mut(), UNSET);
    // SAFETY: the caller's, and pointers to locals.
    unsafe {
        let result = call::cuGraphExecUpdate(executable, graph, &mut node, &mut verdict);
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
