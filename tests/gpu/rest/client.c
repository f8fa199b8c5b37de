/* Uses one of the driver's other libraries, as the argument says. It is linked to NVML alone, and
 * opens the rest by name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int (*find(const char *library, const char *name))() {
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle) printf("error %s\n", dlerror()), exit(1);
    return dlsym(handle, name);
}

static int make_context(void) {
    void *context;
    return find("libcuda.so.1", "cuInit")(0) ?: find("libcuda.so.1", "cuCtxCreate_v2")(&context, 0, 0);
}

#define SHOW(call, value) (result = (call), printf("%s = %d, %lld\n", #call, result, result ? 0 : (long long)(value)))

/* Every adapter that changes nothing on the GPU. */
static int nvml(void) {
    nvmlDevice_t device;
    nvmlProcessInfo_t list[64];
    nvmlDriverModel_t model;
    nvmlExcludedDeviceInfo_t excluded;
    nvmlTemperature_t query = {nvmlTemperature_v1, NVML_TEMPERATURE_GPU};
    unsigned long long reasons;
    unsigned count;
    int result;
    if (make_context() || nvmlInit_v2() || nvmlDeviceGetHandleByIndex_v2(0, &device)) return 1;
    SHOW(nvmlDeviceGetComputeRunningProcesses_v3(device, (count = 0, &count), NULL), count);
    SHOW(nvmlDeviceGetComputeRunningProcesses_v3(device, (count = 64, &count), list), count ? list[0].gpuInstanceId : 0);
    SHOW(nvmlDeviceGetGraphicsRunningProcesses_v3(device, (count = 64, &count), list), count);
    SHOW(nvmlDeviceGetMPSComputeRunningProcesses_v3(device, (count = 64, &count), list), count);
    SHOW(nvmlDeviceGetCurrentClocksEventReasons(device, &reasons), reasons & ~1);
    SHOW(nvmlDeviceGetSupportedClocksEventReasons(device, &reasons), reasons);
    SHOW(nvmlDeviceGetDriverModel_v2(device, &model, &model), model);
    SHOW(nvmlGetExcludedDeviceCount(&count), count);
    SHOW(nvmlGetExcludedDeviceInfoByIndex(0, &excluded), 0);
    SHOW(nvmlDeviceGetTemperatureV(device, &query), query.temperature > 5 && query.temperature < 110);
    SHOW(nvmlDeviceGetTemperatureV(device, NULL), 0);
    return 0;
}

static int video(void) {
    /* H.264, 4:2:0, 8 bits. The answer starts with a flag and the number of decoders. */
    struct { int codec, chroma, depth, reserved[3]; unsigned char is_supported, decoders, rest[256]; } caps = {4, 1};
    int result = make_context() ?: find("libnvcuvid.so.1", "cuvidGetDecoderCaps")(&caps);
    printf("result %d, supported %d, decoders %d\n", result, caps.is_supported, caps.decoders);
    return result;
}

static int optix(void) {
    const char *(*table[100])(int);
    int (*query)() = find("libnvoptix.so.1", "optixQueryFunctionTable");
    /* The table of ABI 87, which is OptiX 8.0, starts with the function that names an error. */
    for (size_t size = 8; size <= sizeof table; size += 8) {
        if (!query(87, 0, NULL, NULL, table, size)) return printf("%s\n", table[0](0)), 0;
    }
    return 1;
}

int main(int argc, char **argv) {
    return !strcmp(argv[1], "nvml") ? nvml() : !strcmp(argv[1], "video") ? video() : optix();
}
