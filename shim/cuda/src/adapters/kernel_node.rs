//! Kernel nodes. The new parameters are the old ones followed by `kern` and `ctx`, which count only
//! when `func` is null.

use core::mem::offset_of;
use core::ptr;

use super::{INVALID, REFUSED, once_initialized};
use crate::sys::*;

type New = CUDA_KERNEL_NODE_PARAMS_v2;
type Old = CUDA_KERNEL_NODE_PARAMS_v1;

const _: () = assert!(offset_of!(New, kern) == size_of::<Old>());

pub(super) unsafe fn cuGraphAddKernelNode_v2(
    call: impl row::cuGraphAddKernelNode_v2,
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    params: *const New,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe { as_old(call, params, |old| call.cuGraphAddKernelNode(node, graph, after, count, old)) }
}

pub(super) unsafe fn cuGraphKernelNodeSetParams_v2(
    call: impl row::cuGraphKernelNodeSetParams_v2,
    node: CUgraphNode,
    params: *const New,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe { as_old(call, params, |old| call.cuGraphKernelNodeSetParams(node, old)) }
}

pub(super) unsafe fn cuGraphExecKernelNodeSetParams_v2(
    call: impl row::cuGraphExecKernelNodeSetParams_v2,
    executable: CUgraphExec,
    node: CUgraphNode,
    params: *const New,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        as_old(call, params, |old| call.cuGraphExecKernelNodeSetParams(executable, node, old))
    }
}

pub(super) unsafe fn cuGraphKernelNodeGetParams_v2(
    call: impl row::cuGraphKernelNodeGetParams_v2,
    node: CUgraphNode,
    params: *mut New,
) -> CUresult {
    // SAFETY: `params` is null or valid, and starts with the old struct.
    unsafe {
        attempt!(call.cuGraphKernelNodeGetParams(node, params.cast()));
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
unsafe fn as_old(
    call: impl calls::cuCtxGetCurrent,
    params: *const New,
    older: impl FnOnce(*const Old) -> CUresult,
) -> CUresult {
    // SAFETY: `params` is null or valid.
    match unsafe { params.as_ref() } {
        Some(new) if new.func.is_null() && new.kern.is_null() => {
            once_initialized(call, CUDA_ERROR_INVALID_HANDLE)
        }
        Some(new) if new.func.is_null() => REFUSED,
        Some(_) => older(params.cast()),
        None => INVALID,
    }
}
