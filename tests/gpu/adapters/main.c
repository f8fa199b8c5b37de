/* Runs the scenarios whose symbol has the route that the argument names: `native` or `adapted`. */
#include "scenario.h"

#include <stdatomic.h>
#include <unistd.h>

struct gpu gpu;
static const char *running = "set-up";

const char KERNELS[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry add(.param .u64 words, .param .u32 amount) {\n"
    "  .reg .u32 %r<5>; .reg .u64 %d<2>;\n"
    "  ld.param.u64 %d0, [words]; ld.param.u32 %r4, [amount];\n"
    "  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;\n"
    "  mad.lo.u32 %r3, %r0, %r1, %r2; mul.wide.u32 %d1, %r3, 4; add.u64 %d0, %d0, %d1;\n"
    "  red.add.u32 [%d0], %r4; ret;\n}\n"
    ".visible .entry nothing() { ret; }\n"
    ".visible .entry fail() { trap; }\n";

static CUstream bystander;
static bool is_bystander_open;

void open_bystander(void) {
    is_bystander_open = bystander && !cuStreamBeginCapture_v2(bystander, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

bool close_bystander(void) {
    CUgraph graph;
    if (!is_bystander_open) return true;
    is_bystander_open = false;
    return !cuStreamEndCapture(bystander, &graph) && !cuGraphDestroy(graph);
}

void show(const char *file, int line, const char *expression, long long value) {
    /* A line in a loop or a helper is told apart by how often it has been shown. */
    static const char *scenario;
    static unsigned char times[1000];
    if (scenario != running) memset(times, 0, sizeof times), scenario = running;
    printf("%s %s:%d#%d %s = %lld\n", running, file, line, times[line]++, expression, value);
}

CUfunction load(const char *kernel) {
    CUfunction function;
    OK(cuModuleLoadData(&gpu.module, KERNELS));
    OK(cuModuleGetFunction(&function, gpu.module, kernel));
    return function;
}

long take_sum(void) {
    int words[WORDS];
    long sum = 0;
    close_bystander();
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH_v2(words, gpu.words, BYTES));
    OK(cuMemsetD32_v2(gpu.words, 0, WORDS));
    OK(cuCtxSynchronize());
    for (int i = 0; i < WORDS; i++) sum += words[i];
    return sum;
}

int which(CUcontext it) {
    return !it ? 0 : it == gpu.context ? 1 : it == gpu.other_context ? 2 : it == UNTOUCHED ? 3 : 4;
}

int context_stack(void) {
    CUcontext top;
    OK(cuCtxGetCurrent(&top));
    if (!top) return 0;
    OK(cuCtxPopCurrent_v2(&top));
    int below = context_stack();
    OK(cuCtxPushCurrent_v2(top));
    return below * 10 + which(top);
}

CUDA_KERNEL_NODE_PARAMS_v2 adding(int *amount) {
    static void *params[2];
    params[0] = &gpu.words, params[1] = amount;
    return (CUDA_KERNEL_NODE_PARAMS_v2){gpu.add, WORDS / 128, 1, 1, 128, 1, 1, 0, params};
}

CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable;
    close_bystander();
    OK(cuGraphInstantiate_v2(&executable, graph, NULL, NULL, 0));
    return executable;
}

long launch(CUgraphExec executable) {
    OK(cuGraphLaunch(executable, gpu.stream));
    return take_sum();
}

CUstream begin_capture(void) {
    CUstream stream = IS_PER_THREAD ? NULL : gpu.stream;
    OK(S(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    return stream;
}

CUgraph end_capture(void) {
    CUgraph graph = NULL;
    S(cuStreamEndCapture)(IS_PER_THREAD ? NULL : gpu.stream, &graph);
    return graph;
}

static atomic_bool is_released;

static void wait_for_release(void *unused) {
    for (int i = 0; i < 1000 && !is_released; i++) usleep(1000);
}

void block(CUstream stream) {
    is_released = false;
    OK(cuLaunchHostFunc(stream, wait_for_release, NULL));
}

void release(void) { is_released = true; }

void watch_null_stream(void) {
    OK(cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
}

bool per_thread_got_work(void) {
    CUgraph graph;
    size_t nodes = 0;
    if (cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph) != CUDA_SUCCESS) return false;
    OK(cuGraphGetNodes(graph, NULL, &nodes));
    return nodes > 0;
}

static bool has_route(const char *symbol, cushim_route wanted) {
    cushim_route route;
    OK(cushim_route_of(symbol, &route));
    return route == wanted;
}

/* A failed kernel spoils every context of the process, so this comes last. */
static void after_a_failed_kernel(cushim_route route) {
    CUdevice device;
    CUevent event;
    float time;
    running = "cuCtxSynchronize_v2";
    if (!has_route(running, route)) return;
    OK(cuCtxPushCurrent_v2(gpu.other_context));
    OK(cuEventCreate(&event, 0));
    OK(cuLaunchKernel(load("fail"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    OK(cuEventRecord(event, NULL));
    OK(cuCtxPopCurrent_v2(NULL));
    for (int again = 0; again < 2; again++) {
        SHOW(cuCtxSynchronize_v2(gpu.other_context));
        SHOW(cuCtxGetDevice_v2(&device, gpu.other_context));
        SHOW(context_stack());
    }
    running = "cuEventElapsedTime_v2";
    if (has_route(running, route)) SHOW(cuEventElapsedTime_v2(&time, event, event));
}

int main(int argc, char **argv) {
    extern const struct scenario __start_scenarios[], __stop_scenarios[];
    ASSERT(argc == 2);
    cushim_route route = strcmp(argv[1], "native") ? CUSHIM_ROUTE_ADAPTED : CUSHIM_ROUTE_NATIVE;
    setvbuf(stdout, NULL, _IOLBF, 0);

    OK(cuInit(0));
    OK(cuDriverGetVersion(&gpu.version));
    OK(cuCtxCreate_v2(&gpu.other_context, 0, 0));
    OK(cuCtxPopCurrent_v2(NULL));
    OK(cuCtxCreate_v2(&gpu.context, 0, 0));
    OK(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    if (getenv("BESIDE_CAPTURE")) OK(cuStreamCreate(&bystander, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&gpu.words, BYTES));
    gpu.add = load("add");

    for (const struct scenario *it = __start_scenarios; it < __stop_scenarios; it++) {
        if (!has_route(it->symbol, route)) continue;
        running = it->symbol;
        take_sum();
        it->run();
        ASSERT_EQ(context_stack(), 1);
    }
    after_a_failed_kernel(route);
    return 0;
}
