/* Streams, captures and events. */
#include "scenario.h"

SCENARIO(cuEventElapsedTime_v2) {
    CUevent start, end, untimed;
    float time = -1, old_time;
    OK(cuEventCreate(&start, 0));
    OK(cuEventCreate(&end, 0));
    OK(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
    SHOW(cuEventElapsedTime_v2(&time, start, end));
    OK(cuEventRecord(start, gpu.stream));
    block(gpu.stream);
    OK(cuEventRecord(end, gpu.stream));
    OK(cuEventRecord(untimed, gpu.stream));
    SHOW(cuEventElapsedTime_v2(&time, start, end));
    release();
    close_bystander();
    OK(cuCtxSynchronize());
    SHOW(cuEventElapsedTime_v2(&time, start, untimed));
    SHOW(cuEventElapsedTime_v2(&time, NULL, end));
    SHOW(cuEventElapsedTime_v2(NULL, start, end));
    SHOW(time);
    SHOW(cuEventElapsedTime_v2(&time, start, end));
    OK(cuEventElapsedTime(&old_time, start, end));
    SHOW(time == old_time);
}

SCENARIO(S(cuEventRecordWithFlags)) {
    CUevent event;
    OK(cuEventCreate(&event, 0));
    SHOW(S(cuEventRecordWithFlags)(NULL, gpu.stream, 0));
    SHOW(S(cuEventRecordWithFlags)(event, gpu.stream, 8));
    REFUSED_BEFORE(11010, S(cuEventRecordWithFlags)(event, gpu.stream, CU_EVENT_RECORD_EXTERNAL));
    block(gpu.stream);
    SHOW(S(cuEventRecordWithFlags)(event, gpu.stream, 0));
    SHOW(cuEventQuery(event));
    release();
    SHOW(cuEventSynchronize(event));

    watch_null_stream();
    SHOW(S(cuEventRecordWithFlags)(event, NULL, 0));
    SHOW(cuEventQuery(event));
    per_thread_got_work();
}

/* A stream of a green context. It needs driver 12.4. */
static CUstream green_stream(void) {
    CUdevResource all;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    CUstream stream;
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevResourceGenerateDesc(&description, &all, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuCtxPopCurrent_v2(NULL));
    return stream;
}

SCENARIO(S(cuStreamGetCtx_v2)) {
    CUstream streams[] = {gpu.stream, NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    CUcontext context;
    CUgreenCtx green;
    OK(cuCtxPushCurrent_v2(gpu.other_context));
    for (int i = 0; i < 4; i++) {
        context = UNTOUCHED, green = UNTOUCHED;
        SHOW(S(cuStreamGetCtx_v2)(streams[i], &context, &green));
        SHOW(which(context));
        SHOW(green == NULL);
    }
    OK(cuCtxPopCurrent_v2(NULL));

    context = UNTOUCHED, green = UNTOUCHED;
    SHOW(S(cuStreamGetCtx_v2)(gpu.stream, NULL, &green));
    SHOW(S(cuStreamGetCtx_v2)(gpu.stream, &context, NULL));
    SHOW(S(cuStreamGetCtx_v2)(gpu.stream, NULL, NULL));
    SHOW(which(context));
    SHOW(green == NULL);
    SHOW(S(cuStreamGetCtx_v2)(begin_capture(), &context, &green));
    SHOW(end_capture() != NULL);
    if (gpu.version == 12040) REFUSED_BEFORE(12050, S(cuStreamGetCtx_v2)(green_stream(), &context, &green));

    OK(cuCtxPopCurrent_v2(NULL));
    SHOW(S(cuStreamGetCtx_v2)(NULL, &context, &green));
    SHOW(S(cuStreamGetCtx_v2)(gpu.stream, &context, &green));
    OK(cuCtxPushCurrent_v2(gpu.context));
}

SCENARIO(S(cuStreamGetDevice)) {
    CUdevice device = -7;
    SHOW(S(cuStreamGetDevice)(gpu.stream, NULL));
    SHOW(S(cuStreamGetDevice)(NULL, &device));
    SHOW(device);
    if (gpu.version >= 12050) SHOW(S(cuStreamGetDevice)(green_stream(), &device));
    CUstream captured = begin_capture();
    REFUSED_BEFORE(12080, S(cuStreamGetDevice)(captured, &device));
    SHOW(end_capture() != NULL);

    OK(cuCtxPopCurrent_v2(NULL));
    SHOW(S(cuStreamGetDevice)(NULL, &device));
    SHOW(S(cuStreamGetDevice)(gpu.stream, &device));
    SHOW(context_stack());
    OK(cuCtxPushCurrent_v2(gpu.context));
}

static struct {
    CUstreamCaptureStatus status;
    cuuint64_t id;
    CUgraph graph;
    const CUgraphNode *nodes;
    const CUgraphEdgeData *edges;
    size_t count;
} it;

static void reset(void) {
    it = (__typeof__(it)){77, 77, UNTOUCHED, UNTOUCHED, UNTOUCHED, 77};
}

static int state(const void *pointer) { return pointer == UNTOUCHED ? -1 : pointer != NULL; }

static void show_outputs(void) {
    SHOW(it.status);
    SHOW(it.id == 77);
    SHOW(state(it.graph));
    SHOW(state(it.nodes));
    SHOW(state(it.edges));
    SHOW(it.count);
    reset();
}

SCENARIO(S(cuStreamGetCaptureInfo_v2)) {
    __auto_type get = S(cuStreamGetCaptureInfo_v2);
    reset();
    SHOW(get(gpu.stream, NULL, &it.id, &it.graph, &it.nodes, &it.count));
    SHOW(get(gpu.stream, &it.status, &it.id, &it.graph, &it.nodes, &it.count));
    show_outputs();

    CUstream stream = begin_capture();
    REFUSED_BEFORE(11030, get(stream, &it.status, &it.id, &it.graph, NULL, NULL));
    REFUSED_BEFORE(11030, get(stream, &it.status, &it.id, NULL, &it.nodes, &it.count));
    show_outputs();
    SHOW(get(stream, &it.status, NULL, NULL, NULL, NULL));
    SHOW(get(stream, &it.status, &it.id, NULL, NULL, NULL));
    show_outputs();
    end_capture();
}

SCENARIO(S(cuStreamGetCaptureInfo_v3)) {
    __auto_type get = S(cuStreamGetCaptureInfo_v3);
    reset();
    SHOW(get(gpu.stream, NULL, &it.id, &it.graph, &it.nodes, &it.edges, &it.count));
    SHOW(get(gpu.stream, &it.status, NULL, NULL, NULL, &it.edges, NULL));
    show_outputs();
    SHOW(get(gpu.stream, &it.status, &it.id, &it.graph, &it.nodes, &it.edges, &it.count));
    show_outputs();

    CUstream stream = begin_capture();
    SHOW(get(stream, &it.status, &it.id, NULL, NULL, NULL, NULL));
    show_outputs();
    REFUSED_BEFORE(11030, get(stream, &it.status, NULL, NULL, &it.nodes, &it.edges, &it.count));
    if (gpu.version >= 11030) {
        SHOW(get(stream, &it.status, NULL, NULL, NULL, &it.edges, NULL));
        SHOW(get(stream, &it.status, NULL, NULL, &it.nodes, &it.edges, NULL));
        show_outputs();
        SHOW(get(stream, &it.status, &it.id, &it.graph, &it.nodes, &it.edges, &it.count));
        CUgraph graph = it.graph;
        show_outputs();

        /* More dependencies than the adapter's static block of zeros covers. */
        CUgraphNode nodes[1000];
        for (int i = 0; i < 1000; i++) OK(cuGraphAddEmptyNode(&nodes[i], graph, NULL, 0));
        OK(S(cuStreamUpdateCaptureDependencies)(stream, nodes, 1000, 0));
        SHOW(get(stream, &it.status, &it.id, &it.graph, &it.nodes, &it.edges, &it.count));
        SHOW(memcmp(it.nodes, nodes, sizeof nodes));
        SHOW(memcmp(it.edges, (CUgraphEdgeData[1000]){0}, 1000 * sizeof *it.edges));
        show_outputs();
    }
    end_capture();
}

SCENARIO(S(cuStreamUpdateCaptureDependencies_v2)) {
    __auto_type update = S(cuStreamUpdateCaptureDependencies_v2);
    CUgraphEdgeData plain[2] = {0}, typed[2] = {{0}, {.from_port = 1, .type = 1}};
    CUgraphNode nodes[2];
    SHOW(update(gpu.stream, NULL, NULL, 0, 0));

    CUstream stream = begin_capture();
    OK(S(cuStreamGetCaptureInfo_v2)(stream, &it.status, NULL, &it.graph, NULL, NULL));
    for (int i = 0; i < 2; i++) OK(cuGraphAddEmptyNode(&nodes[i], it.graph, NULL, 0));
    REFUSED_BEFORE(12030, update(stream, nodes, typed, 2, 0));
    SHOW(update(stream, nodes, NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    SHOW(update(stream, nodes + 1, plain, 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
    OK(S(cuStreamGetCaptureInfo_v2)(stream, &it.status, NULL, NULL, &it.nodes, &it.count));
    SHOW(it.count);
    SHOW(update(stream, nodes, plain, 2, 9));
    SHOW(update(stream, NULL, plain, 2, 0));
    SHOW(end_capture() != NULL);
}
