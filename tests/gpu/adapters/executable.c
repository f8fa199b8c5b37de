/* Executable graphs. */
#include "scenario.h"

static CUgraphNode nodes[3];

/* Three kernel nodes that each add `amount`. The last one depends on node `parent`. */
static CUgraph make_graph(int amount, int parent) {
    CUgraph graph;
    CUDA_KERNEL_NODE_PARAMS_v2 params = adding(&amount);
    OK(cuGraphCreate(&graph, 0));
    for (int i = 0; i < 3; i++) {
        OK(cuGraphAddKernelNode(&nodes[i], graph, &nodes[i == 2 ? parent : 0], i > 0, (void *)&params));
    }
    return graph;
}

static CUgraph make_cycle(void) {
    CUgraph graph = make_graph(1, 1);
    OK(cuGraphAddDependencies(graph, &nodes[2], &nodes[1], 1));
    return graph;
}

/* A node's number, -1 for null, 9 for untouched, 8 for another graph's. */
static int number(CUgraphNode node) {
    for (int i = 0; i < 3; i++) if (node == nodes[i]) return i;
    return !node ? -1 : node == UNTOUCHED ? 9 : 8;
}

SCENARIO(cuGraphInstantiateWithFlags) {
    CUgraphExec executable = UNTOUCHED;
    CUgraph graph = make_graph(1, 1);
    SHOW(cuGraphInstantiateWithFlags(NULL, graph, 0));
    SHOW(cuGraphInstantiateWithFlags(&executable, NULL, 0));
    REFUSED_BEFORE(11040, cuGraphInstantiateWithFlags(&executable, graph, 1));
    SHOW(cuGraphInstantiateWithFlags(&executable, make_cycle(), 0));
    SHOW(executable == UNTOUCHED);
    SHOW(cuGraphInstantiateWithFlags(&executable, graph, 0));
    SHOW(launch(executable));
}

static void show_instantiation(CUgraph graph, cuuint64_t flags, int since) {
    CUDA_GRAPH_INSTANTIATE_PARAMS params = {flags, NULL, UNTOUCHED, 77};
    CUgraphExec executable = UNTOUCHED;
    if (gpu.version < since) {
        REFUSED_BEFORE(since, S(cuGraphInstantiateWithParams)(&executable, graph, &params));
        ASSERT(executable == UNTOUCHED && params.result_out == 77);
        return;
    }
    SHOW(S(cuGraphInstantiateWithParams)(&executable, graph, &params));
    SHOW(params.result_out);
    /* Either node of the cycle will do. */
    SHOW(number(params.hErrNode_out == nodes[2] ? nodes[1] : params.hErrNode_out));
    SHOW(executable == UNTOUCHED ? -1 : executable ? launch(executable) : 0);
}

SCENARIO(S(cuGraphInstantiateWithParams)) {
    CUgraph graph = make_graph(1, 1);
    CUDA_GRAPH_INSTANTIATE_PARAMS params = {0, NULL, UNTOUCHED, 77};
    SHOW(S(cuGraphInstantiateWithParams)(&(CUgraphExec){0}, graph, NULL));
    SHOW(S(cuGraphInstantiateWithParams)(NULL, graph, &params));
    SHOW(params.result_out);
    show_instantiation(NULL, 0, 0);
    show_instantiation(make_cycle(), 0, 0);
    show_instantiation(graph, 0, 0);
    show_instantiation(make_graph(1, 0), 0, 0);
    show_instantiation(graph, CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD, 11010);
    show_instantiation(graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH, 11040);
    show_instantiation(graph, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY, 11070);
    show_instantiation(graph, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH, 12000);
}

static void show_update(CUgraphExec executable, CUgraph graph) {
    CUgraphExecUpdateResultInfo info = {77, UNTOUCHED, UNTOUCHED};
    CUresult result = cuGraphExecUpdate_v2(executable, graph, &info);
    SHOW(result);
    /* The two variants agree on whether an update fails, but not on what to blame. */
    bool has_failed = result == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    SHOW(has_failed ? info.result > CU_GRAPH_EXEC_UPDATE_ERROR && info.result != 77 : info.result);
    SHOW(has_failed ? number(info.errorNode) < 3 : number(info.errorNode));
    SHOW(number(info.errorFromNode));
}

SCENARIO(cuGraphExecUpdate_v2) {
    CUgraphExec executable = instantiate(make_graph(1, 1));
    SHOW(cuGraphExecUpdate_v2(executable, make_graph(2, 1), NULL));
    SHOW(launch(executable));
    show_update(NULL, make_graph(3, 1));
    show_update(executable, NULL);
    show_update(executable, make_graph(4, 1));
    SHOW(launch(executable));

    CUgraph graph = make_graph(5, 1);
    OK(cuGraphDestroyNode(nodes[2]));
    show_update(executable, graph);
    OK(cuGraphAddEmptyNode(&nodes[2], graph, &nodes[1], 1));
    show_update(executable, graph);
    show_update(executable, make_graph(6, 0));
    SHOW(launch(executable));
}
