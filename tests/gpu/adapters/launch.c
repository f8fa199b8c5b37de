/* Functions and launches. */
#include "scenario.h"

/* Gives whether the kernel that `config` launches is cooperative, by capturing it. */
static int is_cooperative(CUlaunchConfig config, void **params) {
    CUgraphNode node;
    CUkernelNodeAttrValue value;
    config.hStream = begin_capture();
    CUresult result = S(cuLaunchKernelEx)(&config, gpu.add, params, NULL);
    CUgraph graph = end_capture();
    if (result != CUDA_SUCCESS) return -(int)result;
    OK(cuGraphGetNodes(graph, &node, &(size_t){1}));
    OK(cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value));
    return value.cooperative;
}

SCENARIO(S(cuLaunchKernelEx)) {
    __auto_type run = S(cuLaunchKernelEx);
    struct { CUdeviceptr words; int amount; } packed = {gpu.words, 3};
    void *params[] = {&packed.words, &packed.amount};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &(size_t){12}, CU_LAUNCH_PARAM_END};
    CUlaunchConfig config = {2, 3, 5, 32, 2, 4, 64};

    SHOW(run(NULL, gpu.add, params, NULL));
    SHOW(run(&config, NULL, params, NULL));
    SHOW(run(&config, gpu.add, NULL, NULL));
    SHOW(run(&config, gpu.add, params, extra));
    SHOW(run(&(CUlaunchConfig){0, 1, 1, 1, 1, 1}, gpu.add, params, NULL));
    SHOW(run(&(CUlaunchConfig){1, 1, 1, 4096, 1, 1}, gpu.add, params, NULL));
    SHOW(run(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, 1 << 30}, gpu.add, params, NULL));
    SHOW(run(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, .numAttrs = 1}, gpu.add, params, NULL));
    SHOW(take_sum());
    SHOW(run(&config, gpu.add, params, NULL));
    SHOW(run(&config, gpu.add, NULL, extra));
    SHOW(take_sum());
    ASSERT_EQ(GOES_TO_PER_THREAD(run(&config, gpu.add, params, NULL)), IS_PER_THREAD);

    CUlaunchAttribute attributes[] = {
        {CU_LAUNCH_ATTRIBUTE_IGNORE},
        {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1},
        {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 0},
        {CU_LAUNCH_ATTRIBUTE_PRIORITY},
    };
    config.attrs = attributes;
    for (config.numAttrs = 1; config.numAttrs <= 3; config.numAttrs++) {
        SHOW(run(&config, gpu.add, params, NULL));
        SHOW(take_sum());
        SHOW(is_cooperative(config, params));
    }
    REFUSED_BEFORE(11080, run(&config, gpu.add, params, NULL));
    config.numAttrs = 2;
    REFUSED_BEFORE(11080, run(&config, gpu.add, NULL, extra));
    config.gridDimY = 60000;
    SHOW(run(&config, gpu.add, params, NULL));
    SHOW(take_sum());
}

static void count_call(void *calls) { ++*(int *)calls; }

SCENARIO(S(cuLaunchHostFunc_v2)) {
    __auto_type run = S(cuLaunchHostFunc_v2);
    int calls = 0;
    SHOW(run(gpu.stream, NULL, &calls, CU_HOST_TASK_BLOCKING));
    SHOW(run(gpu.stream, count_call, &calls, 7));
    REFUSED_BEFORE(13020, run(gpu.stream, count_call, &calls, CU_HOST_TASK_SPINWAIT));
    SHOW(run(gpu.stream, count_call, &calls, CU_HOST_TASK_BLOCKING));
    close_bystander();
    OK(cuCtxSynchronize());
    SHOW(calls);
    ASSERT_EQ(GOES_TO_PER_THREAD(run(NULL, count_call, &calls, 0)), IS_PER_THREAD);
}

SCENARIO(cuFuncGetParamCount) {
    size_t count = 77;
    SHOW(cuFuncGetParamCount(NULL, &count));
    SHOW(cuFuncGetParamCount(gpu.add, NULL));
    SHOW(count);
    SHOW(cuFuncGetParamCount(gpu.add, &count));
    SHOW(count);
    SHOW(cuFuncGetParamCount(load("nothing"), &count));
    SHOW(count);
}

SCENARIO(cuKernelGetParamCount) {
    CUlibrary library;
    CUkernel kernel;
    size_t count = 77;
    OK(cuLibraryLoadData(&library, KERNELS, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "add"));
    SHOW(cuKernelGetParamCount(NULL, &count));
    SHOW(cuKernelGetParamCount(kernel, NULL));
    SHOW(count);
    SHOW(cuKernelGetParamCount(kernel, &count));
    SHOW(count);
    OK(cuLibraryUnload(library));
}
