//! Nodes of any type: one tagged union, where older drivers have a call for each type.

use core::ptr;

use super::edge::is_default;
use super::{INVALID, REFUSED};
use crate::sys::*;

pub(super) unsafe fn cuGraphAddNode_v3(
    call: impl row::cuGraphAddNode_v3,
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        if needs_context_check(params) {
            return REFUSED;
        }
        call.cuGraphAddNode_v2(node, graph, after, edges, count, params)
    }
}

pub(super) unsafe fn cuGraphNodeSetParams_v2(
    call: impl row::cuGraphNodeSetParams_v2,
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        if needs_context_check(params) { REFUSED } else { call.cuGraphNodeSetParams(node, params) }
    }
}

/// The newest variants fail if a kernel's function was not loaded into its context. No older call
/// tells which context a function is in.
///
/// # Safety
///
/// `params` is null or valid.
unsafe fn needs_context_check(params: *const CUgraphNodeParams) -> bool {
    // SAFETY: `params` is null or valid. The type says which member is set.
    unsafe {
        params.as_ref().is_some_and(|params| {
            params.r#type == CU_GRAPH_NODE_TYPE_KERNEL
                && !params.anon.kernel.func.is_null()
                && !params.anon.kernel.ctx.is_null()
        })
    }
}

pub(super) unsafe fn cuGraphAddNode_v2(
    call: impl row::cuGraphAddNode_v2,
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    edges: *const CUgraphEdgeData,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: `edges` is null or has `count` items, and the rest is passed on.
    unsafe {
        if !is_default(edges, count) {
            return REFUSED;
        }
        call.cuGraphAddNode(node, graph, after, count, params)
    }
}

pub(super) unsafe fn cuGraphAddNode(
    call: impl row::cuGraphAddNode,
    node: *mut CUgraphNode,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    macro_rules! add {
        ($older:ident $(, $argument:expr)*) => {
            call.$older(node, graph, after, count $(, $argument)*)
        };
    }
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(old)) => add!(cuGraphAddKernelNode_v2, old),
            Ok(Classic::Memcpy(old, context)) => add!(cuGraphAddMemcpyNode, old, context),
            Ok(Classic::Memset(old, context)) => add!(cuGraphAddMemsetNode, old, context),
            Ok(Classic::Host(old)) => add!(cuGraphAddHostNode, old),
            Ok(Classic::Child(child)) => add!(cuGraphAddChildGraphNode, child),
            Ok(Classic::Empty) => add!(cuGraphAddEmptyNode),
            Ok(Classic::WaitEvent(event)) => add!(cuGraphAddEventWaitNode, event),
            Ok(Classic::RecordEvent(event)) => add!(cuGraphAddEventRecordNode, event),
            Ok(Classic::Signal(old)) => add!(cuGraphAddExternalSemaphoresSignalNode, old),
            Ok(Classic::Wait(old)) => add!(cuGraphAddExternalSemaphoresWaitNode, old),
            Ok(Classic::Alloc(old)) => add!(cuGraphAddMemAllocNode, old),
            Ok(Classic::Free(memory)) => add!(cuGraphAddMemFreeNode, memory),
            Ok(Classic::MemOps(old)) => add!(cuGraphAddBatchMemOpNode, old),
            Err(error) => error,
        }
    }
}

pub(super) unsafe fn cuGraphNodeSetParams(
    call: impl row::cuGraphNodeSetParams,
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(old)) => call.cuGraphKernelNodeSetParams_v2(node, old),
            Ok(Classic::Host(old)) => call.cuGraphHostNodeSetParams(node, old),
            Ok(Classic::WaitEvent(event)) => call.cuGraphEventWaitNodeSetEvent(node, event),
            Ok(Classic::RecordEvent(event)) => call.cuGraphEventRecordNodeSetEvent(node, event),
            Ok(Classic::Signal(old)) => {
                call.cuGraphExternalSemaphoresSignalNodeSetParams(node, old)
            }
            Ok(Classic::Wait(old)) => call.cuGraphExternalSemaphoresWaitNodeSetParams(node, old),
            Ok(Classic::MemOps(old)) => call.cuGraphBatchMemOpNodeSetParams(node, old),
            // The old calls for copies and fills cannot set the context; the rest have none.
            Ok(_) => REFUSED,
            Err(error) => error,
        }
    }
}

pub(super) unsafe fn cuGraphExecNodeSetParams(
    call: impl row::cuGraphExecNodeSetParams,
    executable: CUgraphExec,
    node: CUgraphNode,
    params: *mut CUgraphNodeParams,
) -> CUresult {
    macro_rules! set {
        ($older:ident, $($argument:expr),*) => {
            call.$older(executable, node, $($argument),*)
        };
    }
    // SAFETY: `params` is null or valid, and the rest is passed on.
    unsafe {
        match Classic::of(params) {
            Ok(Classic::Kernel(old)) => set!(cuGraphExecKernelNodeSetParams_v2, old),
            Ok(Classic::Memcpy(old, context)) => set!(cuGraphExecMemcpyNodeSetParams, old, context),
            Ok(Classic::Memset(old, context)) => set!(cuGraphExecMemsetNodeSetParams, old, context),
            Ok(Classic::Host(old)) => set!(cuGraphExecHostNodeSetParams, old),
            Ok(Classic::Child(child)) => set!(cuGraphExecChildGraphNodeSetParams, child),
            Ok(Classic::WaitEvent(event)) => set!(cuGraphExecEventWaitNodeSetEvent, event),
            Ok(Classic::RecordEvent(event)) => set!(cuGraphExecEventRecordNodeSetEvent, event),
            Ok(Classic::Signal(old)) => set!(cuGraphExecExternalSemaphoresSignalNodeSetParams, old),
            Ok(Classic::Wait(old)) => set!(cuGraphExecExternalSemaphoresWaitNodeSetParams, old),
            Ok(Classic::MemOps(old)) => set!(cuGraphExecBatchMemOpNodeSetParams, old),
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
        // SAFETY: `params` is null or valid, and wholly initialised. The type says which member is
        // set.
        unsafe {
            let Some(CUgraphNodeParams {
                r#type,
                reserved0: [0, 0, 0],
                anon: members,
                reserved2: 0,
            }) = params.as_ref()
            else {
                return Err(INVALID);
            };
            let start = &raw mut (*params).anon;
            let (classic, size) = match *r#type {
                CU_GRAPH_NODE_TYPE_KERNEL => {
                    (Classic::Kernel(start.cast()), size_of_val(&members.kernel))
                }
                CU_GRAPH_NODE_TYPE_MEMCPY => {
                    let CUDA_MEMCPY_NODE_PARAMS { flags: 0, reserved: 0, copyCtx, copyParams } =
                        &members.memcpy
                    else {
                        return Err(INVALID);
                    };
                    (
                        Classic::Memcpy(ptr::from_ref(copyParams), *copyCtx),
                        size_of_val(&members.memcpy),
                    )
                }
                CU_GRAPH_NODE_TYPE_MEMSET => (
                    Classic::Memset(start.cast(), members.memset.ctx),
                    size_of_val(&members.memset),
                ),
                CU_GRAPH_NODE_TYPE_HOST
                    if members.host.syncMode == CU_HOST_TASK_BLOCKING
                        && members.host.anon.ctx.is_null() =>
                {
                    (Classic::Host(start.cast()), size_of_val(&members.host))
                }
                CU_GRAPH_NODE_TYPE_GRAPH
                    if members.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE =>
                {
                    (Classic::Child(members.graph.graph), size_of_val(&members.graph))
                }
                CU_GRAPH_NODE_TYPE_EMPTY => (Classic::Empty, 0),
                CU_GRAPH_NODE_TYPE_WAIT_EVENT => {
                    (Classic::WaitEvent(members.eventWait.event), size_of_val(&members.eventWait))
                }
                CU_GRAPH_NODE_TYPE_EVENT_RECORD if members.eventRecord.anon.ctx.is_null() => (
                    Classic::RecordEvent(members.eventRecord.event),
                    size_of_val(&members.eventRecord),
                ),
                CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL if members.extSemSignal.anon.ctx.is_null() => {
                    (Classic::Signal(start.cast()), size_of_val(&members.extSemSignal))
                }
                CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT if members.extSemWait.anon.ctx.is_null() => {
                    (Classic::Wait(start.cast()), size_of_val(&members.extSemWait))
                }
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    (Classic::Alloc(start.cast()), size_of_val(&members.alloc))
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => {
                    (Classic::Free(members.free.dptr), size_of_val(&members.free))
                }
                CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
                    (Classic::MemOps(start.cast()), size_of_val(&members.memOp))
                }
                _ => return Err(REFUSED),
            };
            let is_rest_zero = members.asBytes.iter().skip(size).all(|&byte| byte == 0);
            if is_rest_zero { Ok(classic) } else { Err(INVALID) }
        }
    }
}
