/* What the simulated driver does in place of the example's kernel. */
#define __CUDA_API_VERSION_INTERNAL
#include "client.h"

static CUresult saxpy(unsigned threads, void **params) {
    float a = *(float *)params[0], *x = *(float **)params[1], *y = *(float **)params[2];
    for (unsigned i = 0; i < threads; i++) y[i] += a * x[i];
    return CUDA_SUCCESS;
}

ON(cuLaunchKernel)(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, CUstream stream, void **params, void **extra) {
    return saxpy(gx * bx, params);
}

ON(cuLaunchKernelEx)(const CUlaunchConfig *config, CUfunction f, void **params, void **extra) {
    return saxpy(config->gridDimX * config->blockDimX, params);
}

ON(cuFuncGetName)(const char **name, CUfunction f) {
    *name = "saxpy";
    return CUDA_SUCCESS;
}
