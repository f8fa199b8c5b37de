/* A graph's nodes. */
#include "scenario.h"

static CUgraph graph;
static CUgraphNode node;

/* A graph of one kernel node, which adds 1. */
static void make_graph(void) {
    CUDA_KERNEL_NODE_PARAMS_v2 params = adding(&(int){1});
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&node, graph, NULL, 0, (void *)&params));
}

static CUgraphExec executable;

static CUresult add_kernel(const CUDA_KERNEL_NODE_PARAMS *params) {
    return cuGraphAddKernelNode_v2(&(CUgraphNode){0}, graph, &node, 1, params);
}

static CUresult set_kernel(const CUDA_KERNEL_NODE_PARAMS *params) {
    return cuGraphKernelNodeSetParams_v2(node, params);
}

static CUresult update_kernel(const CUDA_KERNEL_NODE_PARAMS *params) {
    return cuGraphExecKernelNodeSetParams_v2(executable, node, params);
}

static void show_kernel_params(CUresult (*apply)(const CUDA_KERNEL_NODE_PARAMS *)) {
    CUDA_KERNEL_NODE_PARAMS_v2 params = adding(&(int){20});
    SHOW(apply(NULL));
    params.func = NULL;
    SHOW(apply(&params));
    params.kern = UNTOUCHED;
    REFUSED_BEFORE(12000, apply(&params));
    params = adding(&(int){20});
    params.blockDimX = 0;
    SHOW(apply(&params));
    params.blockDimX = 64, params.ctx = gpu.other_context;
    SHOW(apply(&params));
}

SCENARIO(cuGraphAddKernelNode_v2) {
    make_graph();
    show_kernel_params(add_kernel);
    SHOW(launch(instantiate(graph)));
}

SCENARIO(cuGraphKernelNodeSetParams_v2) {
    make_graph();
    show_kernel_params(set_kernel);
    SHOW(launch(instantiate(graph)));
}

SCENARIO(cuGraphExecKernelNodeSetParams_v2) {
    make_graph();
    executable = instantiate(graph);
    show_kernel_params(update_kernel);
    SHOW(launch(executable));
}

SCENARIO(cuGraphKernelNodeGetParams_v2) {
    CUDA_KERNEL_NODE_PARAMS_v2 params = {.kern = UNTOUCHED, .ctx = UNTOUCHED};
    make_graph();
    SHOW(cuGraphKernelNodeGetParams_v2(node, NULL));
    SHOW(cuGraphKernelNodeGetParams_v2(NULL, &params));
    SHOW(which(params.ctx));
    SHOW(cuGraphKernelNodeGetParams_v2(node, &params));
    SHOW(params.func == gpu.add);
    SHOW(params.gridDimX * 1000 + params.blockDimX);
    SHOW(*(int *)params.kernelParams[1]);
    SHOW(params.kern == NULL);
    /* The real call names the function's context here, which no older call can tell. */
    SHOW(params.ctx == NULL || params.ctx == gpu.context);
    SHOW(cuGraphKernelNodeSetParams_v2(node, &params));
    SHOW(launch(instantiate(graph)));
}

static int host_total;
static void add_on_host(void *amount) { host_total += (long)amount; }

/* The parameters of a node of each classic type. Each leaves `amount` somewhere in `result`. */
static CUgraphNodeParams classic(CUgraphNodeType type, int amount) {
    static int *pinned, kept;
    static CUstreamBatchMemOpParams write;
    CUgraphNodeParams it;
    memset(&it, 0, sizeof it);
    if (!pinned) OK(cuMemAllocHost_v2((void **)&pinned, BYTES));
    kept = pinned[amount] = amount;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = adding(&kept);

    switch (it.type = type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: memcpy(&it.kernel, &kernel, sizeof kernel); break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        it.memcpy.copyCtx = gpu.context;
        it.memcpy.copyParams = (CUDA_MEMCPY3D){
            .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = &pinned[amount],
            .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = gpu.words,
            .WidthInBytes = 4, .Height = 1, .Depth = 1};
        break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        it.memset = (CUDA_MEMSET_NODE_PARAMS_v2){gpu.words, 0, amount, 4, 3, 1, gpu.context};
        break;
    case CU_GRAPH_NODE_TYPE_HOST: it.host.fn = add_on_host, it.host.userData = (void *)(long)amount; break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        OK(cuGraphCreate(&it.graph.graph, 0));
        OK(cuGraphAddKernelNode(&(CUgraphNode){0}, it.graph.graph, NULL, 0, (void *)&kernel));
        break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: OK(cuEventCreate(&it.eventRecord.event, 0)); break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
        write.writeValue.address = gpu.words, write.writeValue.value = amount;
        it.memOp.ctx = gpu.context, it.memOp.count = 1, it.memOp.paramArray = &write;
        break;
    default: break;
    }
    return it;
}

static long result(CUgraphExec executable) {
    host_total = 0;
    long sum = launch(executable);
    return sum + host_total;
}

static const struct {
    CUgraphNodeType type;
    /* The driver that has calls for it. */
    int since;
} TYPES[] = {
    {CU_GRAPH_NODE_TYPE_KERNEL}, {CU_GRAPH_NODE_TYPE_HOST},
    {CU_GRAPH_NODE_TYPE_MEMCPY}, {CU_GRAPH_NODE_TYPE_MEMSET},
    {CU_GRAPH_NODE_TYPE_GRAPH}, {CU_GRAPH_NODE_TYPE_EMPTY},
    {CU_GRAPH_NODE_TYPE_WAIT_EVENT, 11010}, {CU_GRAPH_NODE_TYPE_EVENT_RECORD, 11010},
    {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, 11070},
};
#define EACH_TYPE(it) for (__auto_type it = TYPES; it < (&TYPES)[1]; it++)

SCENARIO(cuGraphAddNode) {
    CUgraphNodeParams params = classic(CU_GRAPH_NODE_TYPE_KERNEL, 2);
    CUgraphNodeType type;
    OK(cuGraphCreate(&graph, 0));
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, NULL));
    SHOW(cuGraphAddNode(NULL, graph, NULL, 0, &params));
    SHOW(cuGraphAddNode(&node, NULL, NULL, 0, &params));
    SHOW(cuGraphAddNode(&node, graph, NULL, 1, &params));
    params.reserved0[1] = 1;
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    params.reserved0[1] = 0, params.reserved2 = 1;
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    params.reserved2 = 0, params.reserved1[28] = 1;
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    params = classic(CU_GRAPH_NODE_TYPE_MEMCPY, 2), params.memcpy.flags = 1;
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    params = classic(CU_GRAPH_NODE_TYPE_MEMSET, 2), params.memset.ctx = NULL;
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    params = classic(CU_GRAPH_NODE_TYPE_GRAPH, 2), params.graph.ownership = 1;
    REFUSED_BEFORE(12020, cuGraphAddNode(&node, graph, NULL, 0, &params));
    params = classic(CU_GRAPH_NODE_TYPE_CONDITIONAL, 2);
    REFUSED_BEFORE(12020, cuGraphAddNode(&node, graph, NULL, 0, &params));

    EACH_TYPE(it) {
        params = classic(it->type, 2);
        OK(cuGraphCreate(&graph, 0));
        REFUSED_BEFORE(it->since, cuGraphAddNode(&node, graph, NULL, 0, &params));
        if (gpu.version < it->since) continue;
        SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
        OK(cuGraphNodeGetType(node, &type));
        SHOW(type);
        SHOW(result(instantiate(graph)));
    }

    if (gpu.version < 11040) return;
    CUgraphNodeParams release = classic(CU_GRAPH_NODE_TYPE_MEM_FREE, 0);
    params = classic(CU_GRAPH_NODE_TYPE_MEM_ALLOC, 0);
    params.alloc.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    params.alloc.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    params.alloc.bytesize = BYTES;
    OK(cuGraphCreate(&graph, 0));
    SHOW(cuGraphAddNode(&node, graph, NULL, 0, &params));
    SHOW((release.free.dptr = params.alloc.dptr) != 0);
    SHOW(cuGraphAddNode(&(CUgraphNode){0}, graph, &node, 1, &release));
    SHOW(result(instantiate(graph)));
}

SCENARIO(cuGraphAddNode_v2) {
    CUgraphEdgeData plain = {0}, typed = {.from_port = 1, .type = 1};
    CUgraphNode added;
    make_graph();
    CUgraphNodeParams params = classic(CU_GRAPH_NODE_TYPE_KERNEL, 2);
    SHOW(cuGraphAddNode_v2(&added, graph, &node, &plain, 1, NULL));
    SHOW(cuGraphAddNode_v2(&added, graph, NULL, &plain, 1, &params));
    REFUSED_BEFORE(12030, cuGraphAddNode_v2(&added, graph, &node, &typed, 1, &params));
    SHOW(cuGraphAddNode_v2(&added, graph, &node, &plain, 1, &params));
    SHOW(cuGraphAddNode_v2(&added, graph, &node, NULL, 1, &params));
    SHOW(result(instantiate(graph)));
}

/* Sets a node of each type in the graph, or in an executable one. */
static void show_setting(bool is_executable) {
    EACH_TYPE(it) {
        if (gpu.version < it->since) continue;
        CUgraphNodeParams params = classic(it->type, 2);
        OK(cuGraphCreate(&graph, 0));
        OK(cuGraphAddNode(&node, graph, NULL, 0, &params));
        executable = instantiate(graph);
#define SET(params) (is_executable ? cuGraphExecNodeSetParams(executable, node, params) : cuGraphNodeSetParams(node, params))

        params = classic(it->type, 30);
        bool is_child = it->type == CU_GRAPH_NODE_TYPE_GRAPH;
        bool has_context = it->type == CU_GRAPH_NODE_TYPE_MEMCPY || it->type == CU_GRAPH_NODE_TYPE_MEMSET;
        if (it->type == CU_GRAPH_NODE_TYPE_EMPTY || (!is_executable && (is_child || has_context))) {
            REFUSED_BEFORE(12020, SET(&params));
            continue;
        }
        if (is_child && gpu.version < 11010) {
            REFUSED_BEFORE(11010, SET(&params));
            continue;
        }
        SHOW(SET(&params));
        SHOW(result(is_executable ? executable : instantiate(graph)));
        SHOW(SET(NULL));
        params = classic(it->type == CU_GRAPH_NODE_TYPE_HOST ? 0 : CU_GRAPH_NODE_TYPE_HOST, 30);
        SHOW(SET(&params));
    }
}

SCENARIO(cuGraphNodeSetParams) { show_setting(false); }

SCENARIO(cuGraphExecNodeSetParams) { show_setting(true); }
