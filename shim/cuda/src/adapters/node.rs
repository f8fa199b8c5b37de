//! Nodes of any type: one tagged union, where older drivers have a call for each type.

use core::ptr;

use super::edge::is_default;
use super::{INVALID, REFUSED};
use crate::sys::*;

pub(super) unsafe extern "C" fn cuGraphAddNode_v3(
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        if needs_context_check(params) {
            return REFUSED;
        }
        call::cuGraphAddNode_v2(node, graph, after, edges, count, params)
    }
}

pub(super) unsafe extern "C" fn cuGraphNodeSetParams_v2(
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        if needs_context_check(params) { REFUSED } else { call::cuGraphNodeSetParams(node, params) }
    }
}

/// The newest variants fail if a kernel's function was not loaded into its context. No older call
/// tells which context a function is in.
///
/// # Safety
///
/// `params` is null or valid.
unsafe fn needs_context_check(params: *const CUgraphNodeParams) -> bool {
    // SAFETY: the caller's. The type says which member is set.
    unsafe {
        params.as_ref().is_some_and(|it| {
            it.r#type == CU_GRAPH_NODE_TYPE_KERNEL
                && !it.anon.kernel.func.is_null()
                && !it.anon.kernel.ctx.is_null()
        })
    }
}

pub(super) unsafe extern "C" fn cuGraphAddNode_v2(
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        if !is_default(edges, count) {
            return REFUSED;
        }
        call::cuGraphAddNode(node, graph, after, count, params)
    }
}

pub(super) unsafe extern "C" fn cuGraphAddNode(
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    macro_rules! add {
        ($older:ident $(, $argument:expr)*) => {
            call::$older(node, graph, after, count $(, $argument)*)
        };
    }
    // SAFETY: the caller's.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(it)) => add!(cuGraphAddKernelNode_v2, it),
            Ok(Classic::Memcpy(it, context)) => add!(cuGraphAddMemcpyNode, it, context),
            Ok(Classic::Memset(it, context)) => add!(cuGraphAddMemsetNode, it, context),
            Ok(Classic::Host(it)) => add!(cuGraphAddHostNode, it),
            Ok(Classic::Child(it)) => add!(cuGraphAddChildGraphNode, it),
            Ok(Classic::Empty) => add!(cuGraphAddEmptyNode),
            Ok(Classic::WaitEvent(it)) => add!(cuGraphAddEventWaitNode, it),
            Ok(Classic::RecordEvent(it)) => add!(cuGraphAddEventRecordNode, it),
            Ok(Classic::Signal(it)) => add!(cuGraphAddExternalSemaphoresSignalNode, it),
            Ok(Classic::Wait(it)) => add!(cuGraphAddExternalSemaphoresWaitNode, it),
            Ok(Classic::Alloc(it)) => add!(cuGraphAddMemAllocNode, it),
            Ok(Classic::Free(it)) => add!(cuGraphAddMemFreeNode, it),
            Ok(Classic::MemOps(it)) => add!(cuGraphAddBatchMemOpNode, it),
            Err(error) => error,
        }
    }
}

pub(super) unsafe extern "C" fn cuGraphNodeSetParams(
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(it)) => call::cuGraphKernelNodeSetParams_v2(node, it),
            Ok(Classic::Host(it)) => call::cuGraphHostNodeSetParams(node, it),
            Ok(Classic::WaitEvent(it)) => call::cuGraphEventWaitNodeSetEvent(node, it),
            Ok(Classic::RecordEvent(it)) => call::cuGraphEventRecordNodeSetEvent(node, it),
            Ok(Classic::Signal(it)) => call::cuGraphExternalSemaphoresSignalNodeSetParams(node, it),
            Ok(Classic::Wait(it)) => call::cuGraphExternalSemaphoresWaitNodeSetParams(node, it),
            Ok(Classic::MemOps(it)) => call::cuGraphBatchMemOpNodeSetParams(node, it),
            // The old calls for copies and fills cannot set the context; the rest have none.
            Ok(_) => REFUSED,
            Err(error) => error,
        }
    }
}

pub(super) unsafe extern "C" fn cuGraphExecNodeSetParams(
    executable: CUgraphExec,
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    macro_rules! set {
        ($older:ident, $($argument:expr),*) => {
            call::$older(executable, node, $($argument),*)
        };
    }
    // SAFETY: the caller's.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(it)) => set!(cuGraphExecKernelNodeSetParams_v2, it),
            Ok(Classic::Memcpy(it, context)) => set!(cuGraphExecMemcpyNodeSetParams, it, context),
            Ok(Classic::Memset(it, context)) => set!(cuGraphExecMemsetNodeSetParams, it, context),
            Ok(Classic::Host(it)) => set!(cuGraphExecHostNodeSetParams, it),
            Ok(Classic::Child(it)) => set!(cuGraphExecChildGraphNodeSetParams, it),
            Ok(Classic::WaitEvent(it)) => set!(cuGraphExecEventWaitNodeSetEvent, it),
            Ok(Classic::RecordEvent(it)) => set!(cuGraphExecEventRecordNodeSetEvent, it),
            Ok(Classic::Signal(it)) => set!(cuGraphExecExternalSemaphoresSignalNodeSetParams, it),
            Ok(Classic::Wait(it)) => set!(cuGraphExecExternalSemaphoresWaitNodeSetParams, it),
            Ok(Classic::MemOps(it)) => set!(cuGraphExecBatchMemOpNodeSetParams, it),
            Ok(Classic::Empty | Classic::Alloc(_) | Classic::Free(_)) => REFUSED,
            Err(error) => error,
        }
    }
}

/// A node's parameters as the call for its type takes them. Each old struct is the start of the
/// union's member, so the pointers are into the caller's own, and outputs land there.
enum Classic {
    Kernel(*const CUDA_KERNEL_NODE_PARAMS),
    Memcpy(*const CUDA_MEMCPY3D, CUcontext),
    Memset(*const CUDA_MEMSET_NODE_PARAMS, CUcontext),
    Host(*const CUDA_HOST_NODE_PARAMS),
    Child(CUgraph),
    Empty,
    WaitEvent(CUevent),
    RecordEvent(CUevent),
    Signal(*const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS),
    Wait(*const CUDA_EXT_SEM_WAIT_NODE_PARAMS),
    Alloc(*mut CUDA_MEM_ALLOC_NODE_PARAMS),
    Free(CUdeviceptr),
    MemOps(*const CUDA_BATCH_MEM_OP_NODE_PARAMS),
}

impl Classic {
    /// # Safety
    ///
    /// `params` is null or valid, with every byte initialised as the API demands.
    unsafe fn of(params: *mut CUgraphNodeParams) -> Result<Classic, CUresult> {
        // SAFETY: the caller's. The type says which member is set.
        unsafe {
            let Some(CUgraphNodeParams { r#type, reserved0: [0, 0, 0], anon: it, reserved2: 0 }) =
                params.as_ref()
            else {
                return Err(INVALID);
            };
            let start = &raw mut (*params).anon;
            let (classic, size) = match *r#type {
                CU_GRAPH_NODE_TYPE_KERNEL => {
                    (Classic::Kernel(start.cast()), size_of_val(&it.kernel))
                }
                CU_GRAPH_NODE_TYPE_MEMCPY => {
                    let CUDA_MEMCPY_NODE_PARAMS { flags: 0, reserved: 0, copyCtx, copyParams } =
                        &it.memcpy
                    else {
                        return Err(INVALID);
                    };
                    (Classic::Memcpy(ptr::from_ref(copyParams), *copyCtx), size_of_val(&it.memcpy))
                }
                CU_GRAPH_NODE_TYPE_MEMSET => {
                    (Classic::Memset(start.cast(), it.memset.ctx), size_of_val(&it.memset))
                }
                CU_GRAPH_NODE_TYPE_HOST
                    if it.host.syncMode == CU_HOST_TASK_BLOCKING && it.host.anon.ctx.is_null() =>
                {
                    (Classic::Host(start.cast()), size_of_val(&it.host))
                }
                CU_GRAPH_NODE_TYPE_GRAPH
                    if it.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE =>
                {
                    (Classic::Child(it.graph.graph), size_of_val(&it.graph))
                }
                CU_GRAPH_NODE_TYPE_EMPTY => (Classic::Empty, 0),
                CU_GRAPH_NODE_TYPE_WAIT_EVENT => {
                    (Classic::WaitEvent(it.eventWait.event), size_of_val(&it.eventWait))
                }
                CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
                    (Classic::RecordEvent(it.eventRecord.event), size_of_val(&it.eventRecord))
                }
                CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL if it.extSemSignal.anon.ctx.is_null() => {
                    (Classic::Signal(start.cast()), size_of_val(&it.extSemSignal))
                }
                CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT if it.extSemWait.anon.ctx.is_null() => {
                    (Classic::Wait(start.cast()), size_of_val(&it.extSemWait))
                }
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    (Classic::Alloc(start.cast()), size_of_val(&it.alloc))
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => (Classic::Free(it.free.dptr), size_of_val(&it.free)),
                CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
                    (Classic::MemOps(start.cast()), size_of_val(&it.memOp))
                }
                _ => return Err(REFUSED),
            };
            let is_rest_zero = it.asBytes.iter().skip(size).all(|&byte| byte == 0);
            if is_rest_zero { Ok(classic) } else { Err(INVALID) }
        }
    }
}
