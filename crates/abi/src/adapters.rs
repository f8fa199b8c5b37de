//! The catalogue of adapters. The library's build fails unless it implements each of them with only
//! the calls that its row lists, and `docs/adapters.md` is generated from it.

use crate::Symbol;
use crate::Symbol as S;
use crate::calls::Calls;

/// An entry point that the library can perform through older ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// The legacy-stream symbol. Its per-thread twin, if it has one, is adapted likewise.
    pub symbol: Symbol,
    /// What it cannot do without.
    pub through: Calls,
    /// What it calls only for some arguments. On a driver that lacks the call, those are refused.
    pub optional: Calls,
    pub proof: Proof,
}

/// An adapter, and what is said of it.
struct Row {
    adapter: Adapter,
    refuses: &'static str,
    note: &'static str,
}

/// How an adapter was shown to do what the entry point does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// `tests/gpu` compares it with the real entry point on a GPU.
    Gpu,
    /// Only the simulated driver has seen it run: no driver or GPU at hand has the entry point.
    Simulation,
}

const EDGE_DATA: &str = "edge data that is not all zero";
const CAPTURE: &str = "a capturing stream";
const CUKERNEL: &str = "a `CUkernel` in place of a function";
const FUNCTION_AND_CONTEXT: &str = "a kernel node that names both a function and a context";
const OTHER_MEMORY: &str = "memory that `cuMemCreate` did not place on the named device";
const OTHER_POOLS: &str = "any pool but a device's pinned one";

/// Without their words they hold no pointer, for the loader to relocate at each start.
pub static ADAPTERS: &[Adapter] = &{
    let mut adapters = [ROWS[0].adapter; ROWS.len()];
    let mut index = 0;
    while index < ROWS.len() {
        adapters[index] = ROWS[index].adapter;
        index += 1;
    }
    adapters
};

static ROWS: &[Row] = &[
    // Contexts.
    adapt(S::cuCtxCreate_v3, &[S::cuCtxCreate_v2])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing("execution affinity"),
    adapt(S::cuCtxCreate_v4, &[S::cuCtxCreate_v3]).refusing("a CIG context"),
    adapt(
        S::cuCtxGetDevice_v2,
        &[S::cuCtxGetDevice, S::cuCtxPushCurrent_v2, S::cuCtxPopCurrent_v2],
    ),
    adapt(
        S::cuCtxSynchronize_v2,
        &[S::cuCtxSynchronize, S::cuCtxPushCurrent_v2, S::cuCtxPopCurrent_v2],
    ),
    // Entry points by name.
    adapt(S::cuGetProcAddress, &[S::cuDriverGetVersion]),
    adapt(S::cuGetProcAddress_v2, &[S::cuGetProcAddress]),
    // Streams and events.
    adapt(S::cuEventElapsedTime_v2, &[S::cuEventElapsedTime]),
    adapt(S::cuEventRecordWithFlags, &[S::cuEventRecord])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing("`CU_EVENT_RECORD_EXTERNAL`"),
    adapt(S::cuStreamGetCaptureInfo_v2, &[S::cuStreamGetCaptureInfo])
        .refusing("asking an active capture for its graph or its dependencies"),
    adapt(S::cuStreamGetCaptureInfo_v3, &[S::cuStreamGetCaptureInfo_v2]),
    adapt(S::cuStreamGetCtx_v2, &[S::cuStreamGetCtx])
        .sometimes(&[S::cuStreamGetGreenCtx])
        .refusing("a green context's stream"),
    adapt(
        S::cuStreamGetDevice,
        &[
            S::cuStreamGetCtx_v2,
            S::cuCtxGetDevice,
            S::cuCtxPushCurrent_v2,
            S::cuCtxPopCurrent_v2,
            S::cuStreamIsCapturing,
        ],
    )
    .refusing(CAPTURE),
    adapt(S::cuStreamUpdateCaptureDependencies_v2, &[S::cuStreamUpdateCaptureDependencies])
        .refusing(EDGE_DATA),
    // Functions and launches.
    adapt(S::cuFuncGetParamCount, &[S::cuFuncGetParamInfo]),
    adapt(S::cuKernelGetParamCount, &[S::cuKernelGetParamInfo]),
    adapt(S::cuLaunchHostFunc_v2, &[S::cuLaunchHostFunc]).refusing("`CU_HOST_TASK_SPINWAIT`"),
    adapt(S::cuLaunchKernelEx, &[S::cuLaunchKernel, S::cuLaunchCooperativeKernel])
        .refusing("any attribute but cooperative; a cooperative launch with `extra`"),
    // Memory.
    adapt(S::cuMemAdvise_v2, &[S::cuMemAdvise, S::cuThreadExchangeStreamCaptureMode])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing("a NUMA node or a locality domain"),
    adapt(S::cuMemGetDefaultMemPool, &[S::cuDeviceGetDefaultMemPool])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(OTHER_POOLS),
    adapt(S::cuMemGetMemPool, &[S::cuDeviceGetMemPool])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(OTHER_POOLS),
    adapt(S::cuMemSetMemPool, &[S::cuDeviceSetMemPool])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(OTHER_POOLS),
    adapt(S::cuMemPrefetchAsync_v2, &[S::cuMemPrefetchAsync])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing("a NUMA node or a locality domain"),
    adapt(
        S::cuMulticastBindAddr_v2,
        &[
            S::cuMulticastBindAddr,
            S::cuMemRetainAllocationHandle,
            S::cuMemGetAllocationPropertiesFromHandle,
            S::cuMemRelease,
        ],
    )
    .sometimes(&[S::cuCtxGetCurrent])
    .refusing(OTHER_MEMORY)
    .simulated(),
    adapt(
        S::cuMulticastBindMem_v2,
        &[S::cuMulticastBindMem, S::cuMemGetAllocationPropertiesFromHandle],
    )
    .refusing(OTHER_MEMORY)
    .simulated(),
    // Batches.
    adapt(S::cuMemPrefetchBatchAsync, &[S::cuMemPrefetchAsync_v2, S::cuStreamIsCapturing])
        .sometimes(&[S::cuDeviceGet, S::cuCtxGetCurrent])
        .refusing(CAPTURE),
    adapt(
        S::cuMemcpyBatchAsync,
        &[S::cuMemcpyAsync, S::cuPointerGetAttribute, S::cuStreamIsCapturing],
    )
    .sometimes(&[S::cuStreamSynchronize, S::cuThreadExchangeStreamCaptureMode, S::cuCtxGetCurrent])
    .refusing(CAPTURE)
    .noting(
        "hints are dropped; it waits for the stream to read pageable memory in stream order, \
             and for `DURING_API_CALL`",
    ),
    adapt(S::cuMemcpyBatchAsync_v2, &[S::cuMemcpyBatchAsync]),
    adapt(S::cuMemcpyWithAttributesAsync, &[S::cuMemcpyBatchAsync_v2]),
    adapt(S::cuMemcpy3DBatchAsync_v2, &[S::cuMemcpy3DBatchAsync]),
    adapt(S::cuMemcpy3DWithAttributesAsync, &[S::cuMemcpy3DBatchAsync_v2]),
    // A graph's edges.
    adapt(S::cuGraphAddDependencies_v2, &[S::cuGraphAddDependencies]).refusing(EDGE_DATA),
    adapt(S::cuGraphRemoveDependencies_v2, &[S::cuGraphRemoveDependencies]).refusing(EDGE_DATA),
    adapt(S::cuGraphGetEdges_v2, &[S::cuGraphGetEdges]),
    adapt(S::cuGraphNodeGetDependencies_v2, &[S::cuGraphNodeGetDependencies]),
    adapt(S::cuGraphNodeGetDependentNodes_v2, &[S::cuGraphNodeGetDependentNodes]),
    // A graph's nodes.
    adapt(S::cuGraphAddKernelNode_v2, &[S::cuGraphAddKernelNode])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(CUKERNEL),
    adapt(S::cuGraphKernelNodeGetParams_v2, &[S::cuGraphKernelNodeGetParams])
        .noting("`kern` and `ctx`, which mean nothing beside `func`, are null"),
    adapt(S::cuGraphKernelNodeSetParams_v2, &[S::cuGraphKernelNodeSetParams])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(CUKERNEL),
    adapt(S::cuGraphExecKernelNodeSetParams_v2, &[S::cuGraphExecKernelNodeSetParams])
        .sometimes(&[S::cuCtxGetCurrent])
        .refusing(CUKERNEL),
    adapt(S::cuGraphAddNode, &[S::cuGraphAddKernelNode_v2])
        .sometimes(&[
            S::cuGraphAddMemcpyNode,
            S::cuGraphAddMemsetNode,
            S::cuGraphAddHostNode,
            S::cuGraphAddChildGraphNode,
            S::cuGraphAddEmptyNode,
            S::cuGraphAddEventWaitNode,
            S::cuGraphAddEventRecordNode,
            S::cuGraphAddExternalSemaphoresSignalNode,
            S::cuGraphAddExternalSemaphoresWaitNode,
            S::cuGraphAddMemAllocNode,
            S::cuGraphAddMemFreeNode,
            S::cuGraphAddBatchMemOpNode,
        ])
        .refusing(
            "a node type that the driver has no call for; a moved child graph; \
         a host, semaphore or event-record node with a context or a sync mode",
        ),
    adapt(S::cuGraphAddNode_v2, &[S::cuGraphAddNode]).refusing(EDGE_DATA),
    adapt(S::cuGraphAddNode_v3, &[S::cuGraphAddNode_v2]).refusing(FUNCTION_AND_CONTEXT).simulated(),
    adapt(S::cuGraphNodeSetParams, &[S::cuGraphKernelNodeSetParams_v2])
        .sometimes(&[
            S::cuGraphHostNodeSetParams,
            S::cuGraphEventWaitNodeSetEvent,
            S::cuGraphEventRecordNodeSetEvent,
            S::cuGraphExternalSemaphoresSignalNodeSetParams,
            S::cuGraphExternalSemaphoresWaitNodeSetParams,
            S::cuGraphBatchMemOpNodeSetParams,
        ])
        .refusing("what `cuGraphAddNode` refuses; memcpy, memset and child graph nodes"),
    adapt(S::cuGraphNodeSetParams_v2, &[S::cuGraphNodeSetParams])
        .refusing(FUNCTION_AND_CONTEXT)
        .simulated(),
    adapt(S::cuGraphExecNodeSetParams, &[S::cuGraphExecKernelNodeSetParams_v2])
        .sometimes(&[
            S::cuGraphExecMemcpyNodeSetParams,
            S::cuGraphExecMemsetNodeSetParams,
            S::cuGraphExecHostNodeSetParams,
            S::cuGraphExecChildGraphNodeSetParams,
            S::cuGraphExecEventWaitNodeSetEvent,
            S::cuGraphExecEventRecordNodeSetEvent,
            S::cuGraphExecExternalSemaphoresSignalNodeSetParams,
            S::cuGraphExecExternalSemaphoresWaitNodeSetParams,
            S::cuGraphExecBatchMemOpNodeSetParams,
        ])
        .refusing("what `cuGraphAddNode` refuses"),
    // Executable graphs.
    adapt(S::cuGraphInstantiateWithFlags, &[S::cuGraphInstantiate_v2]).refusing("any flag"),
    adapt(S::cuGraphInstantiateWithParams, &[S::cuGraphInstantiateWithFlags])
        .sometimes(&[
            S::cuGraphUpload,
            S::cuThreadExchangeStreamCaptureMode,
            S::cuGraphExecDestroy,
            S::cuGraphGetEdges,
        ])
        .refusing("device launch; upload before 11.1; node priorities before 11.7"),
    adapt(S::cuGraphExecUpdate_v2, &[S::cuGraphExecUpdate])
        .noting("why an update failed is the old call's diagnosis, and `errorFromNode` is null"),
];

const MEMORY_OPERATIONS: &str = "The old call has the same prototype, but it is off unless a kernel \
    module option turns it on, so a program that counts on the new one would fail on most hosts.";

/// The variants that have no exact adapter, each with the reason.
pub static NOT_ADAPTED: &[(Symbol, &str)] = &[
    (
        S::cuDeviceGetUuid_v2,
        "Under MIG the old call names the whole GPU and not the instance, and no older call tells \
         whether MIG is on.",
    ),
    (S::cuStreamBatchMemOp_v2, MEMORY_OPERATIONS),
    (S::cuStreamWaitValue32_v2, MEMORY_OPERATIONS),
    (S::cuStreamWaitValue64_v2, MEMORY_OPERATIONS),
    (S::cuStreamWriteValue32_v2, MEMORY_OPERATIONS),
    (S::cuStreamWriteValue64_v2, MEMORY_OPERATIONS),
];

impl Adapter {
    /// Every entry point that it may call, as legacy-stream symbols.
    pub fn calls(&self) -> impl Iterator<Item = Symbol> + use<> {
        self.through.iter().chain(self.optional.iter())
    }

    /// The arguments that it answers with `CUDA_ERROR_NOT_SUPPORTED`, in words; empty if none.
    pub fn refuses(&self) -> &'static str {
        self.row().map_or("", |row| row.refuses)
    }

    /// What a caller should know of its results, in words; empty if nothing.
    pub fn note(&self) -> &'static str {
        self.row().map_or("", |row| row.note)
    }

    fn row(&self) -> Option<&'static Row> {
        ROWS.iter().find(|row| row.adapter.symbol == self.symbol)
    }
}

const fn adapt(symbol: Symbol, through: &[Symbol]) -> Row {
    let (through, optional) = (Calls::of(through), Calls::of(&[]));
    Row { adapter: Adapter { symbol, through, optional, proof: Proof::Gpu }, refuses: "", note: "" }
}

impl Row {
    const fn sometimes(self, optional: &[Symbol]) -> Row {
        Row { adapter: Adapter { optional: Calls::of(optional), ..self.adapter }, ..self }
    }

    const fn refusing(self, refuses: &'static str) -> Row {
        Row { refuses, ..self }
    }

    const fn noting(self, note: &'static str) -> Row {
        Row { note, ..self }
    }

    const fn simulated(self) -> Row {
        Row { adapter: Adapter { proof: Proof::Simulation, ..self.adapter }, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OLDEST_DRIVER, Stream};

    #[test]
    fn every_variant_newer_than_11_0_has_one_decision() {
        let is_variant = |it: &Symbol| it.name() != it.base() && it.stream() == Stream::Legacy;
        let is_recent = |it: &Symbol| it.since() > Some(OLDEST_DRIVER);
        for symbol in Symbol::all().filter(is_variant).filter(is_recent) {
            let adapters = ADAPTERS.iter().filter(|it| it.symbol == symbol).count();
            let reasons = NOT_ADAPTED.iter().filter(|it| it.0 == symbol).count();
            assert_eq!(adapters + reasons, 1, "{symbol} belongs in ADAPTERS or in NOT_ADAPTED");
        }
    }
}
