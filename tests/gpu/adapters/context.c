/* Contexts, and entry points by name. */
#include "scenario.h"

static void show_new_context(CUcontext context) {
    unsigned flags;
    SHOW(context_stack());
    OK(cuCtxGetFlags(&flags));
    SHOW(flags);
    OK(cuCtxDestroy_v2(context));
}

static CUexecAffinityParam affinity = {CU_EXEC_AFFINITY_TYPE_SM_COUNT, {{8}}};

SCENARIO(cuCtxCreate_v3) {
    CUcontext context = UNTOUCHED;
    SHOW(cuCtxCreate_v3(NULL, NULL, 0, 0, 0));
    SHOW(cuCtxCreate_v3(&context, NULL, 0, 0, 99));
    SHOW(cuCtxCreate_v3(&context, NULL, 0, 1 << 20, 0));
    SHOW(cuCtxCreate_v3(&context, NULL, 1, 0, 0));
    REFUSED_BEFORE(11040, cuCtxCreate_v3(&context, &affinity, 1, 0, 0));
    SHOW(which(context));
    SHOW(cuCtxCreate_v3(&context, NULL, 0, CU_CTX_SCHED_YIELD, 0));
    show_new_context(context);
    SHOW(cuCtxCreate_v3(&context, &affinity, -1, 0, 0));
    show_new_context(context);
}

SCENARIO(cuCtxCreate_v4) {
    CUcontext context = UNTOUCHED;
    CUctxCigParam cig = {0};
    SHOW(cuCtxCreate_v4(NULL, NULL, 0, 0));
    SHOW(cuCtxCreate_v4(&context, NULL, 0, 99));
    SHOW(cuCtxCreate_v4(&context, &(CUctxCreateParams){NULL, 1}, 0, 0));
    if (gpu.version >= 11040) SHOW(cuCtxCreate_v4(&context, &(CUctxCreateParams){&affinity, 1}, 0, 0));
    REFUSED_BEFORE(12050, cuCtxCreate_v4(&context, &(CUctxCreateParams){.cigParams = &cig}, 0, 0));
    SHOW(which(context));
    SHOW(cuCtxCreate_v4(&context, &(CUctxCreateParams){0}, CU_CTX_SCHED_BLOCKING_SYNC, 0));
    show_new_context(context);
}

SCENARIO(cuCtxGetDevice_v2) {
    CUdevice device = -7;
    SHOW(cuCtxGetDevice_v2(NULL, NULL));
    SHOW(cuCtxGetDevice_v2(NULL, gpu.other_context));
    SHOW(cuCtxGetDevice_v2(&device, gpu.other_context));
    SHOW(device);
    SHOW(cuCtxGetDevice_v2(&device, gpu.context));
    SHOW(context_stack());

    OK(cuCtxPopCurrent_v2(NULL));
    SHOW(cuCtxGetDevice_v2(&device, NULL));
    SHOW(cuCtxGetDevice_v2(&device, gpu.other_context));
    SHOW(context_stack());
    OK(cuCtxPushCurrent_v2(gpu.context));
}

SCENARIO(cuCtxSynchronize_v2) {
    CUstream stream;
    OK(cuCtxPushCurrent_v2(gpu.other_context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    block(stream);
    OK(cuCtxPopCurrent_v2(NULL));
    SHOW(cuCtxSynchronize_v2(NULL));
    SHOW(cuStreamQuery(stream));
    SHOW(cuCtxSynchronize_v2(gpu.other_context));
    SHOW(cuStreamQuery(stream));

    begin_capture();
    SHOW(cuCtxSynchronize_v2(gpu.context));
    SHOW(end_capture() != NULL);

    OK(cuCtxPopCurrent_v2(NULL));
    SHOW(cuCtxSynchronize_v2(NULL));
    SHOW(cuCtxSynchronize_v2(gpu.context));
    SHOW(context_stack());
    OK(cuCtxPushCurrent_v2(gpu.context));
}

SCENARIO(cuGetProcAddress) {
    void *function = UNTOUCHED;
    SHOW(cuGetProcAddress("cuNothing", &function, 11000, 0));
    SHOW(cuGetProcAddress("cuInit", &function, 11000, 4));
    SHOW(function == UNTOUCHED);

    CUdevice device = -7;
    SHOW(cuGetProcAddress("cuCtxGetDevice", &function, 13000, 0));
    SHOW(((__typeof__(&cuCtxGetDevice_v2))function)(&device, gpu.other_context));
    SHOW(device);
}

SCENARIO(cuGetProcAddress_v2) {
    void *function = UNTOUCHED;
    CUdriverProcAddressQueryResult status;
    SHOW(cuGetProcAddress_v2("cuMemcpyHtoD", &function, 6000, 2, &status));
    SHOW(function == NULL);
    SHOW(status);

    cuuint64_t mode = IS_PER_THREAD ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    SHOW(cuGetProcAddress_v2("cuMemsetD32Async", &function, 11000, mode, &status));
    ASSERT_EQ(GOES_TO_PER_THREAD(((__typeof__(&cuMemsetD32Async))function)(gpu.words, 1, 1, NULL)),
              IS_PER_THREAD);
}
