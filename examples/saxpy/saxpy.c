/* y = a * x + y on the GPU, written against toolkit 13's driver API and nothing older.
 *
 * Linked with cuda-shim in place of -lcuda, it starts on a host with no driver and runs on drivers
 * back to CUDA 11.0. `cargo xtask demo` builds and runs it.
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define N 4096

/* PTX that any driver since 11.0 compiles. */
static const char KERNEL[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry saxpy(.param .f32 a, .param .u64 x, .param .u64 y) {\n"
    "  .reg .f32 %f<4>; .reg .u32 %r<4>; .reg .u64 %d<3>;\n"
    "  ld.param.f32 %f0, [a]; ld.param.u64 %d0, [x]; ld.param.u64 %d1, [y];\n"
    "  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;\n"
    "  mad.lo.u32 %r3, %r0, %r1, %r2; mul.wide.u32 %d2, %r3, 4;\n"
    "  add.u64 %d0, %d0, %d2; add.u64 %d1, %d1, %d2;\n"
    "  ld.f32 %f1, [%d0]; ld.f32 %f2, [%d1]; fma.rn.f32 %f3, %f0, %f1, %f2; st.f32 [%d1], %f3;\n"
    "  ret;\n}\n";

#define CHECK(call) check(call, #call)

static void check(CUresult result, const char *call) {
    const char *name = NULL;
    if (result == CUDA_SUCCESS) return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "%s: error %d (%s)\n", call, result, name ? name : "unknown");
    exit(1);
}

int main(void) {
    CUresult initialised = cuInit(0);
    if (initialised == CUDA_ERROR_NO_DEVICE) {
        puts("no GPU here, so a real program would carry on without one");
        return 0;
    }
    CHECK(initialised);

    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction saxpy;
    char name[128];
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDeviceGetName(name, sizeof name, device));
    CHECK(cuCtxCreate(&context, NULL, 0, device));
    CHECK(cuModuleLoadData(&module, KERNEL));
    CHECK(cuModuleGetFunction(&saxpy, module, "saxpy"));

    static float x[N], y[N];
    float a = 2;
    CUdeviceptr device_x, device_y;
    for (int i = 0; i < N; i++) x[i] = i, y[i] = 1;
    CHECK(cuMemAlloc(&device_x, sizeof x));
    CHECK(cuMemAlloc(&device_y, sizeof y));
    CHECK(cuMemcpyHtoD(device_x, x, sizeof x));
    CHECK(cuMemcpyHtoD(device_y, y, sizeof y));

    CUevent start, end;
    float milliseconds;
    void *params[] = {&a, &device_x, &device_y};
    CUlaunchConfig config = {N / 256, 1, 1, 256, 1, 1, 0, NULL, NULL, 0};
    CHECK(cuEventCreate(&start, 0));
    CHECK(cuEventCreate(&end, 0));
    CHECK(cuEventRecord(start, NULL));
    CHECK(cuLaunchKernelEx(&config, saxpy, params, NULL));
    CHECK(cuEventRecord(end, NULL));
    CHECK(cuEventSynchronize(end));
    CHECK(cuEventElapsedTime(&milliseconds, start, end));
    CHECK(cuMemcpyDtoH(y, device_y, sizeof y));

    /* No older call can do this, so before driver 12.3 it fails, and the program goes on. */
    const char *kernel = NULL;
    if (cuFuncGetName(&kernel, saxpy) != CUDA_SUCCESS) kernel = "the kernel";

    for (int i = 0; i < N; i++) {
        if (y[i] != a * i + 1) {
            fprintf(stderr, "y[%d] is %g\n", i, y[i]);
            return 1;
        }
    }
    printf("%s gave %d right results on the %s\n", kernel, N, name);
    CHECK(cuCtxDestroy(context));
    return 0;
}
