/* The scenarios that prove the adapters on a GPU.
 *
 * A scenario prints what it observes, a fact a line. run.sh runs the program natively and under
 * each CUDA_SHIM_MAX_DRIVER, and every line of a capped run must be a line of the native one. What
 * an adapter refuses is asserted here instead, since the native call has nothing to say about it.
 */
#ifndef SCENARIO_H
#define SCENARIO_H

#define __CUDA_API_VERSION_INTERNAL
#include "client.h"

#include <stdbool.h>

#ifdef PER_THREAD
#define S(name) name##_ptsz
#define IS_PER_THREAD true
#else
#define S(name) name
#define IS_PER_THREAD false
#endif

struct scenario {
    const char *symbol;
    void (*run)(void);
};

/* Defines the scenario of an adapter. It runs with `gpu.context` current. */
#define SCENARIO(symbol) SCENARIO_OF(symbol)
#define SCENARIO_OF(symbol)                                                                        \
    static void run_##symbol(void);                                                                \
    __attribute__((used, section("scenarios"), aligned(16))) static const struct scenario          \
        scenario_##symbol = {#symbol, run_##symbol};                                               \
    static void run_##symbol(void)

/* Prints the value of an expression. With BESIDE_CAPTURE set, a capture in global mode is open on
 * another stream meanwhile. If that is ruined, a billion is added to the value of a second try. */
#define SHOW(expression)                                                                           \
    do {                                                                                           \
        long long value_, ruined_ = 0;                                                             \
        open_bystander();                                                                          \
        while (value_ = (long long)(expression), !close_bystander()) ruined_ = 1000000000;         \
        show(__FILE_NAME__, __LINE__, #expression, value_ + ruined_);                              \
    } while (0)
void open_bystander(void);
/* False if it was open and is ruined. No capture survives a wait for the GPU, so helpers that wait
 * call this first. */
bool close_bystander(void);
void show(const char *file, int line, const char *expression, long long value);

/* Checks that a call is refused on drivers older than `driver`. On others it is not made. */
#define REFUSED_BEFORE(driver, call)                                                               \
    do {                                                                                           \
        if (gpu.version < (driver)) ASSERT_EQ(call, CUDA_ERROR_NOT_SUPPORTED);                     \
    } while (0)

/* What no call should write, to show which outputs are left alone. */
#define UNTOUCHED ((void *)0x5a5a)

#define WORDS 1024
#define BYTES (WORDS * sizeof(int))

extern struct gpu {
    int version;
    CUcontext context, other_context;
    CUmodule module;
    /* add(int *words, int amount) adds to one word a thread. */
    CUfunction add;
    CUstream stream;
    CUdeviceptr words;
} gpu;

/* Loads the kernels into the current context. */
CUfunction load(const char *kernel);
extern const char KERNELS[];

/* Waits for the GPU, and gives the sum of `gpu.words`, which it then sets to zero. */
long take_sum(void);

/* 0 for null, 1 for `gpu.context`, 2 for `gpu.other_context`, 3 for UNTOUCHED, 4 for another. */
int which(CUcontext context);

/* The thread's stack of contexts, as the digits of `which`. */
int context_stack(void);

/* A kernel node's parameters that add `*amount` to all of `gpu.words`. */
CUDA_KERNEL_NODE_PARAMS_v2 adding(int *amount);

/* Instantiates a graph with the oldest call. */
CUgraphExec instantiate(CUgraph graph);

/* Launches an executable graph, and gives `take_sum`. */
long launch(CUgraphExec executable);

/* Starts a capture on the stream that the null handle means in this build, and returns a handle to
 * that stream. The legacy stream cannot be captured, so there it is `gpu.stream`. */
CUstream begin_capture(void);
CUgraph end_capture(void);

/* Keeps `stream` busy until `release` is called, or for a second. */
void block(CUstream stream);
void release(void);

/* Gives whether the work that `call` puts on the null stream goes to the per-thread stream: only
 * that one can be captured. */
#define GOES_TO_PER_THREAD(call) (watch_null_stream(), (void)(call), per_thread_got_work())
void watch_null_stream(void);
bool per_thread_got_work(void);

#endif
