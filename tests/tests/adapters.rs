//! What each adapter asks of the simulated driver. `tests/gpu` shows that it is the right thing.

use std::fs;

use cushim_abi::{ADAPTERS, OLDEST_DRIVER, Proof, Stream, Symbol, oldest_driver};
use cushim_dev::root;
use cushim_tests::{Cc, Finish, Simulated, call_with_zeros, command, shim};

/// Runs the statements `calls` on a driver that behaves as `behaviour` says.
fn run(driver: &str, behaviour: &str, calls: &str) -> String {
    let source = format!("#include \"adapters.h\"\n{behaviour}\nint main(void) {{ {calls} }}");
    command(&Cc::source(source).link(shim()).program())
        .env("CUDA_SHIM_DRIVER", Simulated::new(driver).build())
        .env("SIMULATED_RECORD", "calls")
        .succeed()
}

/// Each case is a driver's version and statements. The transcript is the test's snapshot.
macro_rules! check {
    ($behaviour:expr; $($driver:literal => $calls:expr,)*) => {
        let runs = [$(format!("== driver {}\n{}", $driver, run($driver, $behaviour, $calls))),*];
        insta::assert_snapshot!(runs.join("\n"));
    };
}

#[test]
fn contexts() {
    let create = "CUcontext made; CUexecAffinityParam affinity; CUctxCigParam cig;
        CALL(cuCtxCreate_v4(&made, NULL, 4, 1)); SHOW(made);
        CALL(cuCtxCreate_v4(&made, &(CUctxCreateParams){&affinity, 1}, 4, 1));
        CALL(cuCtxCreate_v4(&made, &(CUctxCreateParams){.cigParams = &cig}, 4, 1));";
    check! {
        "ON(cuCtxSynchronize)(void) { return CUDA_ERROR_LAUNCH_FAILED; }
         ON(cuCtxPushCurrent_v2)(CUcontext it) { return it == H(bad) ? 201 : 0; }";
        "11.0" => create,
        "12.2" => create,
        "12.9" => "CALL(cuCtxGetDevice_v2(H(d0), NULL));
            CALL(cuCtxGetDevice_v2(H(d0), H(c1)));
            CALL(cuCtxSynchronize_v2(H(c1)));
            CALL(cuCtxSynchronize_v2(H(bad)));",
    }
}

#[test]
fn streams_and_events() {
    check! {
        "ON(cuStreamGetCtx)(CUstream it, CUcontext *context) { *context = H(c1); return 0; }
         ON(cuStreamGetGreenCtx)(CUstream it, CUgreenCtx *green) { *green = it == H(9e) ? H(9) : 0; return 0; }
         ON(cuStreamIsCapturing)(CUstream it, CUstreamCaptureStatus *status) { *status = it == H(ca); return 0; }";
        "11.0" => "CUcontext context; CUgreenCtx green = H(1);
            CALL(cuEventElapsedTime_v2(H(f0), H(e1), H(e2)));
            CALL(cuEventRecordWithFlags_ptsz(H(e1), H(51), 0));
            CALL(cuEventRecordWithFlags(H(e1), H(51), CU_EVENT_RECORD_EXTERNAL));
            CALL(cuStreamGetCtx_v2(H(51), &context, &green)); SHOW(context); SHOW(green);
            CALL(cuStreamGetDevice_ptsz(H(51), H(d0)));
            CALL(cuStreamGetDevice(H(ca), H(d0)));",
        "12.4" => "CUcontext context; CUgreenCtx green;
            CALL(cuStreamGetCtx_v2_ptsz(NULL, &context, &green));
            CALL(cuStreamGetCtx_v2(H(9e), &context, &green));",
    }
}

#[test]
fn captures() {
    let outputs = "CUstreamCaptureStatus status = 7; cuuint64_t id = 7; size_t count = 7;
        const CUgraphNode *nodes = NULL; const CUgraphEdgeData *edges = NULL;";
    check! {
        "ON(cuStreamGetCaptureInfo)(CUstream it, CUstreamCaptureStatus *status, cuuint64_t *id) {
             *status = it == H(ca), *id = 0x1d; return 0;
         }
         ON(cuStreamGetCaptureInfo_v2)(CUstream it, CUstreamCaptureStatus *status, cuuint64_t *id,
                                       CUgraph *graph, const CUgraphNode **nodes, size_t *count) {
             *status = 1, *nodes = H(a0), *count = (size_t)it; return 0;
         }";
        "11.0" => &format!("{outputs}
            CALL(cuStreamGetCaptureInfo_v3(H(ca), &status, &id, NULL, &nodes, &edges, &count));
            SHOW(status); SHOW(id);
            CALL(cuStreamGetCaptureInfo_v3_ptsz(H(ca), &status, &id, NULL, NULL, NULL, NULL));
            SHOW(status); SHOW(id);
            CALL(cuStreamGetCaptureInfo_v3(H(51), &status, NULL, NULL, &nodes, &edges, &count));
            SHOW(status);"),
        "12.2" => &format!("{outputs}
            for (long many = 3; many < 50000; many *= 100) {{
                CALL(cuStreamGetCaptureInfo_v3((CUstream)many, &status, &id, NULL, &nodes, &edges, &count));
                for (int i = 0; i < many; i++) ASSERT(!memcmp(&edges[i], &(long){{0}}, 8));
            }}
            CALL(cuStreamUpdateCaptureDependencies_v2_ptsz(H(ca), H(a0), edges, 2, 1));
            CALL(cuStreamUpdateCaptureDependencies_v2(H(ca), H(a0), &(CUgraphEdgeData){{1}}, 1, 1));"),
    }
}

#[test]
fn launches() {
    check! {
        "ON(cuFuncGetParamInfo)(CUfunction it, size_t index, size_t *at, size_t *size) {
             return it == H(bad) ? 400 : index >= 2;
         }
         ON(cuKernelGetParamInfo)(CUkernel it, size_t index, size_t *at, size_t *size) { return 1; }";
        "11.0" => "CUlaunchAttribute attributes[] = {
                {CU_LAUNCH_ATTRIBUTE_IGNORE},
                {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1},
                {CU_LAUNCH_ATTRIBUTE_PRIORITY},
            };
            CUlaunchConfig config = {1, 2, 3, 4, 5, 6, 7, H(51), attributes, 1};
            CALL(cuLaunchKernelEx_ptsz(&config, H(f0), H(a1), H(a2)));
            config.numAttrs = 2;
            CALL(cuLaunchKernelEx(&config, H(f0), H(a1), NULL));
            CALL(cuLaunchKernelEx(&config, H(f0), NULL, H(a2)));
            config.numAttrs = 3;
            CALL(cuLaunchKernelEx(&config, H(f0), H(a1), NULL));
            CALL(cuLaunchHostFunc_v2_ptsz(H(51), H(f0), H(a1), CU_HOST_TASK_BLOCKING));
            CALL(cuLaunchHostFunc_v2(H(51), H(f0), H(a1), CU_HOST_TASK_SPINWAIT));",
        "12.4" => "size_t count;
            CALL(cuFuncGetParamCount(H(f0), &count)); SHOW(count);
            CALL(cuFuncGetParamCount(H(bad), &count));
            CALL(cuKernelGetParamCount(H(f0), &count)); SHOW(count);",
    }
}

#[test]
fn memory() {
    check! {
        "ON(cuMemRetainAllocationHandle)(CUmemGenericAllocationHandle *it, void *at) {
             *it = 77; return at == H(bad);
         }
         ON(cuMemGetAllocationPropertiesFromHandle)(CUmemAllocationProp *it, CUmemGenericAllocationHandle memory) {
             it->location = memory == 77 ? AT(DEVICE, 1) : AT(HOST_NUMA, 1); return 0;
         }";
        "11.2" => "CALL(cuMemAdvise_v2(100, 8, CU_MEM_ADVISE_SET_ACCESSED_BY, AT(DEVICE, 2)));
            CALL(cuMemAdvise_v2(100, 8, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, AT(HOST, 2)));
            CALL(cuMemAdvise_v2(100, 8, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, AT(HOST_NUMA, 2)));
            CALL(cuMemAdvise_v2(100, 8, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST_NUMA, 2)));
            CALL(cuMemPrefetchAsync_v2_ptsz(100, 8, AT(DEVICE, 2), 0, H(51)));
            CALL(cuMemPrefetchAsync_v2(100, 8, AT(DEVICE, -1), 0, H(51)));
            CALL(cuMemPrefetchAsync_v2(100, 8, AT(HOST_NUMA_CURRENT, 0), 0, H(51)));
            CALL(cuMemGetDefaultMemPool(H(a0), &AT(DEVICE, 2), CU_MEM_ALLOCATION_TYPE_PINNED));
            CALL(cuMemGetMemPool(H(a0), &AT(DEVICE, 2), CU_MEM_ALLOCATION_TYPE_PINNED));
            CALL(cuMemSetMemPool(&AT(DEVICE, 2), CU_MEM_ALLOCATION_TYPE_PINNED, H(a0)));
            CALL(cuMemGetMemPool(H(a0), &AT(DEVICE, 2), CU_MEM_ALLOCATION_TYPE_MANAGED));",
        "12.2" => "CALL(cuMulticastBindMem_v2(10, 1, 20, 77, 30, 40, 0));
            CALL(cuMulticastBindMem_v2(10, 0, 20, 77, 30, 40, 0));
            CALL(cuMulticastBindMem_v2(10, 1, 20, 78, 30, 40, 0));
            CALL(cuMulticastBindAddr_v2(10, 1, 20, 100, 40, 0));
            CALL(cuMulticastBindAddr_v2(10, 0, 20, 100, 40, 0));
            CALL(cuMulticastBindAddr_v2(10, 1, 20, 0xbad, 40, 0));",
    }
}

#[test]
fn batches() {
    let arrays = "CUdeviceptr to[] = {10, 20, 30}, from[] = {11, 21, 31};
        size_t sizes[] = {1, 2, 3}, starts[] = {0, 2};
        CUmemcpyAttributes orders[] = {{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}, {CU_MEMCPY_SRC_ACCESS_ORDER_ANY}};";
    check! {
        "/* Only 21 is pageable. */
         ON(cuPointerGetAttribute)(void *answer, CUpointer_attribute query, CUdeviceptr at) { return at == 21; }";
        "11.0" => &format!("{arrays}
            size_t failed; CUmemLocation places[] = {{AT(DEVICE, 0), AT(HOST, 0)}};
            CALL(cuMemcpyBatchAsync_v2_ptsz(to, from, sizes, 3, orders, starts, 2, H(51)));
            CALL(cuMemcpyBatchAsync(to, from, (size_t[]){{1, 0, 3}}, 3, orders + 1, starts, 1, &failed, H(51)));
            SHOW(failed);
            CALL(cuMemcpyWithAttributesAsync_ptsz(10, 11, 1, orders + 1, NULL));
            orders[1].srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
            CALL(cuMemcpyBatchAsync_v2(to, from, sizes, 3, orders, starts, 2, H(51)));
            CALL(cuMemPrefetchBatchAsync_ptsz(to, sizes, 3, places, starts, 2, 0, H(51)));
            places[1] = AT(HOST_NUMA, 0);
            CALL(cuMemPrefetchBatchAsync(to, sizes, 3, places, starts, 2, 0, H(51)));"),
        "12.8" => &format!("{arrays}
            CALL(cuMemcpyBatchAsync_v2(to, from, sizes, 3, orders, starts, 2, H(51)));
            CALL(cuMemcpy3DBatchAsync_v2_ptsz(2, H(a0), 0, H(51)));
            CALL(cuMemcpy3DWithAttributesAsync(H(a0), 0, H(51)));"),
    }
}

#[test]
fn edges() {
    check! {
        "ON(cuGraphGetEdges)(CUgraph it, CUgraphNode *from, CUgraphNode *to, size_t *count) { *count = 1; return 0; }
         ON(cuGraphNodeGetDependencies)(CUgraphNode it, CUgraphNode *nodes, size_t *count) { *count = 1; return 0; }";
        "11.0" => "CUgraphEdgeData data[2] = {{1}, {1}}, typed[2] = {{0}, {.reserved[4] = 1}};
            size_t count = 2;
            CALL(cuGraphNodeGetDependencies_v2(H(a0), H(a1), data, &count));
            SHOW(data[0].from_port); SHOW(data[1].from_port);
            CALL(cuGraphGetEdges_v2(H(90), H(a1), H(a2), data, &(size_t){2})); SHOW(data[1].from_port);
            CALL(cuGraphNodeGetDependentNodes_v2(H(a0), NULL, NULL, &count));
            CALL(cuGraphAddDependencies_v2(H(90), H(a1), H(a2), data, 2));
            CALL(cuGraphRemoveDependencies_v2(H(90), H(a1), H(a2), NULL, 2));
            CALL(cuGraphAddDependencies_v2(H(90), H(a1), H(a2), typed, 2));
            CALL(cuGraphRemoveDependencies_v2(H(90), H(a1), H(a2), typed, 2));",
    }
}

#[test]
fn nodes() {
    check! {
        "ON(cuGraphAddKernelNode)(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                  const CUDA_KERNEL_NODE_PARAMS_v1 *it) {
             SHOW(it->func); SHOW(it->extra); return 0;
         }";
        "11.0" => "CUDA_KERNEL_NODE_PARAMS kernel = {H(f0), .extra = H(e0), H(1), H(2)};
            CALL(cuGraphAddKernelNode_v2(H(a0), H(90), H(a1), 1, &kernel));
            CALL(cuGraphKernelNodeSetParams_v2(H(a0), &kernel));
            CALL(cuGraphExecKernelNodeSetParams_v2(H(e0), H(a0), &kernel));
            CALL(cuGraphKernelNodeGetParams_v2(H(a0), &kernel)); SHOW(kernel.kern); SHOW(kernel.ctx);
            CALL(cuGraphKernelNodeSetParams_v2(H(a0), &(CUDA_KERNEL_NODE_PARAMS){.kern = H(1)}));",
        "11.7" => "static CUgraphNodeParams it;
            for (it.type = 0; it.type <= CU_GRAPH_NODE_TYPE_CONDITIONAL; it.type++) {
                it.kernel.func = it.type == 1 || it.type == 5 ? NULL : H(f0);
                SHOW(it.type);
                CALL(cuGraphAddNode_v3(H(a0), H(90), H(a1), NULL, 1, &it));
                CALL(cuGraphNodeSetParams_v2(H(a0), &it));
                CALL(cuGraphExecNodeSetParams(H(e0), H(a0), &it));
            }",
        "13.2" => "static CUgraphNodeParams it = {.kernel = {.kern = H(1), .ctx = H(c1)}};
            CALL(cuGraphAddNode_v3(H(a0), H(90), H(a1), H(ed), 1, &it));
            it.kernel.func = H(f0);
            CALL(cuGraphAddNode_v3(H(a0), H(90), H(a1), H(ed), 1, &it));
            CALL(cuGraphNodeSetParams_v2(H(a0), &it));",
    }
}

#[test]
fn executable_graphs() {
    check! {
        "ON(cuGraphInstantiate_v2)(CUgraphExec *it, CUgraph graph, CUgraphNode *node, char *log, size_t size) {
             *it = H(e0); return graph != H(90);
         }
         /* A diamond from 1 to 4, and in the bad graph a cycle of 5 and 6 below it. */
         ON(cuGraphGetEdges)(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count) {
             *count = graph == H(bad) ? 7 : 6;
             if (from) memcpy(from, (long[]){3, 1, 1, 2, 4, 5, 6}, *count * 8);
             if (to) memcpy(to, (long[]){4, 2, 3, 4, 5, 6, 5}, *count * 8);
             return 0;
         }
         ON(cuGraphUpload)(CUgraphExec it, CUstream stream) { return stream == H(bad) ? 400 : 0; }
         ON(cuGraphExecUpdate)(CUgraphExec it, CUgraph graph, CUgraphNode *node, CUgraphExecUpdateResult *why) {
             *node = H(a0), *why = 2; return 910;
         }";
        "11.0" => "CUgraphExec made; CUgraphExecUpdateResultInfo info = {7, H(7), H(7)};
            CALL(cuGraphInstantiateWithFlags(&made, H(90), 0));
            CALL(cuGraphInstantiateWithFlags(&made, H(90), 1));
            CALL(cuGraphInstantiateWithParams(&made, H(90), &(CUDA_GRAPH_INSTANTIATE_PARAMS){2}));
            CALL(cuGraphExecUpdate_v2(H(e0), H(90), &info));
            SHOW(info.result); SHOW(info.errorNode); SHOW(info.errorFromNode);",
        "11.2" => "CUgraphExec made; CUDA_GRAPH_INSTANTIATE_PARAMS it = {2, H(51), H(7), 7};
            CALL(cuGraphInstantiateWithParams_ptsz(&made, H(90), &it)); SHOW(it.result_out); SHOW(it.hErrNode_out);
            CALL(cuGraphInstantiateWithParams(&made, H(bad), &it)); SHOW(it.result_out); SHOW(it.hErrNode_out);
            CALL(cuGraphInstantiateWithParams(&made, H(91), &it)); SHOW(it.result_out); SHOW(it.hErrNode_out);
            it.hUploadStream = H(bad);
            CALL(cuGraphInstantiateWithParams(&made, H(90), &it)); SHOW(it.result_out);",
    }
}

/// Every adapter on its oldest driver, with arguments that are all zero.
#[test]
fn null_pointers_are_never_followed_and_the_stream_mode_is_kept() {
    // The simulated driver would follow the null pointer itself.
    let behaviour =
        "ON(cuCtxCreate_v2)(CUcontext *it, unsigned flags, CUdevice device) { return 1; }";
    let adapted = Symbol::all().filter(|&it| cushim_abi::Adapter::of(it).is_some());
    let driver_of = |&symbol: &Symbol| oldest_driver(symbol).max(OLDEST_DRIVER);
    let drivers: std::collections::BTreeSet<_> = adapted.clone().map(|it| driver_of(&it)).collect();
    for driver in drivers {
        for stream in [Stream::Legacy, Stream::PerThread] {
            let symbols =
                adapted.clone().filter(|it| driver_of(it) == driver && it.stream() == stream);
            let calls = symbols.clone().map(|it| format!("CALL({});", call_with_zeros(it)));
            let output = run(&driver.to_string(), behaviour, &calls.collect::<String>());
            assert_eq!(output.matches("  = ").count(), symbols.count());
            for line in output.lines().filter_map(|line| line.strip_prefix("  -> ")) {
                let reached = Symbol::named(line.split('(').next().unwrap()).unwrap();
                assert_eq!(reached.in_mode(stream), reached, "{output}");
            }
        }
    }
}

/// CI has no GPU, but it can keep the claims and the programs from going stale.
#[test]
fn what_is_said_to_be_proved_on_a_gpu_has_a_scenario() {
    let files =
        fs::read_dir(root().join("tests/gpu/adapters")).unwrap().map(|it| it.unwrap().path());
    let sources: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "c")).collect();
    let text: String = sources.iter().map(|it| fs::read_to_string(it).unwrap()).collect();
    for adapter in ADAPTERS {
        let symbol = adapter.symbol;
        let has_twin = symbol.in_mode(Stream::PerThread) != symbol;
        let name = if has_twin { format!("S({symbol})") } else { symbol.to_string() };
        let has_scenario = text.contains(&format!("SCENARIO({name})"));
        assert_eq!(has_scenario, adapter.proof == Proof::Gpu, "{symbol}");
    }

    sources
        .iter()
        .fold(Cc::source(""), |cc, it| cc.flag(it))
        .flag("-DPER_THREAD")
        .link(shim())
        .program();
    Cc::file("tests/gpu/launch_latency.c").link(shim()).program();
}
