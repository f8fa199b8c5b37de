//! Kernel nodes. The new parameters are the old ones followed by `kern` and `ctx`, which count only
//! when `func` is null.

use core::mem::offset_of;
use core::ptr;

use super::{INVALID, REFUSED, once_initialized};
use crate::sys::*;

type New = CUDA_KERNEL_NODE_PARAMS_v2;
type Old = CUDA_KERNEL_NODE_PARAMS_v1;

const _: () = assert!(offset_of!(New, kern) == size_of::<Old>());

pub(super) unsafe extern "C" fn cuGraphAddKernelNode_v2(
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    params: *const New,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe { as_old(params, |it| call::cuGraphAddKernelNode(node, graph, after, count, it)) }
}

pub(super) unsafe extern "C" fn cuGraphKernelNodeSetParams_v2(
    node: CUgraphNode,
    params: *const New,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe { as_old(params, |it| call::cuGraphKernelNodeSetParams(node, it)) }
}

pub(super) unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(
    executable: CUgraphExec,
    node: CUgraphNode,
    params: *const New,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe { as_old(params, |it| call::cuGraphExecKernelNodeSetParams(executable, node, it)) }
}

pub(super) unsafe extern "C" fn cuGraphKernelNodeGetParams_v2(
    node: CUgraphNode,
    params: *mut New,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        attempt!(call::cuGraphKernelNodeGetParams(node, params.cast()));
        if !params.is_null() {
            (*params).kern = ptr::null_mut();
            (*params).ctx = ptr::null_mut();
        }
    }
    CUDA_SUCCESS
}

/// # Safety
///
/// `params` is null or valid.
unsafe fn as_old(params: *const New, older: impl FnOnce(*const Old) -> CUresult) -> CUresult {
    // SAFETY: the caller's.
    match unsafe { params.as_ref() } {
        Some(it) if it.func.is_null() && it.kern.is_null() => {
            once_initialized(CUDA_ERROR_INVALID_HANDLE)
        }
        Some(it) if it.func.is_null() => REFUSED,
        Some(_) => older(params.cast()),
        None => INVALID,
    }
}
