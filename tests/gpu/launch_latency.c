/* The time of one kernel launch, directly and through the shim.
 *
 * Both are measured in this one process, in alternating rounds, so that they share the context and
 * the clocks. A second direct column shows the noise.
 */
#include "client.h"

#include <dlfcn.h>
#include <time.h>

#define ROUNDS 301
#define LAUNCHES 500

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(void) {
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    const char *path;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, NULL, 0, 0));
    OK(cuModuleLoadData(&module, ".version 7.0\n.target sm_52\n.visible .entry nothing() { ret; }"));
    OK(cuModuleGetFunction(&kernel, module, "nothing"));
    OK(cushim_driver_path(&path));

    __typeof__(&cuLaunchKernel) direct = dlsym(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), "cuLaunchKernel");
    ASSERT(direct && direct != cuLaunchKernel);
    __typeof__(direct) ways[] = {direct, cuLaunchKernel, direct};
    const char *names[] = {"direct", "through the shim", "direct again"};

    static double times[3][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < 3; turn++) {
            int way = (round + turn) % 3;
            double start = seconds();
            for (int i = 0; i < LAUNCHES; i++) OK(ways[way](kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
            times[way][round] = (seconds() - start) / LAUNCHES * 1e9;
            OK(cuCtxSynchronize());
        }
    }
    for (int way = 0; way < 3; way++) {
        double *it = times[way];
        qsort(it, ROUNDS, sizeof *it, ascending);
        printf("%s: median %.0f ns a launch (%+.2f%%), quartiles %.0f to %.0f\n", names[way], it[ROUNDS / 2],
               100 * (it[ROUNDS / 2] / times[0][ROUNDS / 2] - 1), it[ROUNDS / 4], it[3 * ROUNDS / 4]);
    }
    return 0;
}
