/* A client of libcuda.so.1 for frameworks.sh. It calls the control API, so it runs only on the shim.
 *
 *   client nvml | ptx VERSION | overrun
 */
#include <cuda.h>
#include <cuda_shim.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check((call), #call)

static void check(int result, const char *call) {
    if (result != 0) {
        printf("%s gave %d\n", call, result);
        exit(1);
    }
}

static void nvml(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        puts(dlerror());
        exit(1);
    }
    int (*init)(void) = dlsym(library, "nvmlInit_v2");
    int (*get_release)(char *, unsigned) = dlsym(library, "nvmlSystemGetDriverVersion");
    char release[80];
    CHECK(init());
    CHECK(get_release(release, sizeof release));
    printf("NVML %s\n", release);
}

/* Has the driver compile a kernel that stores 42 at an offset in a buffer of four bytes. */
static void store(const char *ptx_version, size_t offset) {
    char ptx[512];
    snprintf(ptx, sizeof ptx,
             ".version %s\n.target sm_75\n.address_size 64\n"
             ".visible .entry store(.param .u64 where) {\n"
             "  .reg .b64 %%rd<2>;\n  .reg .b32 %%r<1>;\n"
             "  ld.param.u64 %%rd0, [where];\n  cvta.to.global.u64 %%rd1, %%rd0;\n"
             "  mov.u32 %%r0, 42;\n  st.global.u32 [%%rd1], %%r0;\n  ret;\n}\n",
             ptx_version);
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr buffer;
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&function, module, "store"));
    CHECK(cuMemAlloc(&buffer, sizeof(int)));

    CUdeviceptr where = buffer + offset;
    void *arguments[] = {&where};
    int value = 0;
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    CHECK(cuMemcpyDtoH(&value, buffer, sizeof value));
    CHECK(value != 42);
    printf("PTX %s ran\n", ptx_version);
}

int main(int argc, char **argv) {
    const char *driver;
    CHECK(cushim_driver_path(&driver));
    printf("driver %s\n", driver);
    CHECK(cuInit(0));
    if (argc == 2 && strcmp(argv[1], "nvml") == 0) {
        nvml();
    } else if (argc == 3 && strcmp(argv[1], "ptx") == 0) {
        store(argv[2], 0);
    } else if (argc == 2 && strcmp(argv[1], "overrun") == 0) {
        store("8.0", 16);
    } else {
        return 2;
    }
    return 0;
}
