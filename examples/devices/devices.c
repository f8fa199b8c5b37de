/* A library that calls the driver API as usual. Nothing in it knows of the shim. */
#include "devices.h"

#include <cuda.h>
#include <stdio.h>

void devices_print(void) {
    int version = 0, count = 0;
    cuDriverGetVersion(&version);
    printf("driver %d.%d: ", version / 1000, version % 1000 / 10);

    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) result = cuDeviceGetCount(&count);
    if (result == CUDA_SUCCESS) {
        printf("%d device(s)\n", count);
    } else {
        const char *name = "an unknown error";
        cuGetErrorName(result, &name);
        puts(name);
    }
}
