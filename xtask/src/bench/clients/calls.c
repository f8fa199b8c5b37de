/* Makes CALL as often as the argument says, and prints the nanoseconds that one took. */
#define __CUDA_API_VERSION_INTERNAL
#include "client.h"

#include <dlfcn.h>
#include <time.h>

CUresult (*pointer)(int *);

/* Arguments that adapters accept. */
void *out[64];
CUmemLocation host = {CU_MEM_LOCATION_TYPE_HOST}, device = {CU_MEM_LOCATION_TYPE_DEVICE};
CUlaunchConfig config;
CUDA_KERNEL_NODE_PARAMS kernel = {(CUfunction)1};
CUgraphNodeParams node;
#define OUT ((void *)out)

int main(int argc, char **argv) {
    long count = atol(argv[1]);
    struct timespec start, end;
    SET_UP;
    if (count == 1) return CALL != EXPECTED;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) CALL;
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / count);
    return CALL != EXPECTED;
}
