//! Executable graphs.

use core::ptr;

use cushim_abi::Symbol;
use cushim_version::ApiVersion;

use super::{REFUSED, invalid, is_available};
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
        return invalid();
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
            CUDA_ERROR_INVALID_VALUE if !executable.is_null() => culprit = offending_node(graph),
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

/// Only the oldest call names the node that makes a graph invalid.
///
/// # Safety
///
/// `graph` is a handle that the driver may be given.
#[cold]
unsafe fn offending_node(graph: CUgraph) -> CUgraphNode {
    let (mut executable, mut node) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the caller's, and pointers to locals.
    unsafe {
        let result =
            call::cuGraphInstantiate_v2(&mut executable, graph, &mut node, ptr::null_mut(), 0);
        if result == CUDA_SUCCESS {
            call::cuGraphExecDestroy(executable);
        }
    }
    node
}

pub(super) unsafe extern "C" fn cuGraphExecUpdate_v2(
    executable: CUgraphExec,
    graph: CUgraph,
    info: *mut CUgraphExecUpdateResultInfo,
) -> CUresult {
    if info.is_null() {
        return invalid();
    }
    /// No driver gives this, so it shows that the old call wrote nothing.
    const UNSET: CUgraphExecUpdateResult = !0;
    let (mut node, mut verdict) = (ptr::null_mut(), UNSET);
    // SAFETY: the caller's, and pointers to locals.
    unsafe {
        let result = call::cuGraphExecUpdate(executable, graph, &mut node, &mut verdict);
        if verdict != UNSET {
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
