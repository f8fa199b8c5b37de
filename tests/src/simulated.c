/* The hand-written part of the simulated driver. simulated.rs appends the exports.
 *
 * An export records its call, and then runs the program's ON(name) if there is one, else the
 * default_name below if there is one, else it succeeds and does nothing. A per-thread export shares
 * the behaviour of its legacy twin.
 *
 * SIMULATED_RECORD=calls prints each call on stdout. A pointer is shown as `*`, unless it is so
 * small that it must be a made-up handle.
 * SIMULATED_RECORD=bytes prints every byte of every argument, follows no pointer, and returns a
 * number that is the export's own.
 */
#define __CUDA_API_VERSION_INTERNAL
#include "client.h"

#include <stdbool.h>

#pragma GCC diagnostic ignored "-Wunused-function"

struct argument {
    const void *bytes;
    size_t size;
    int type_class;
};
#define ARGUMENT(name) {&name, sizeof name, __builtin_classify_type(name)}

static bool record(const char *name, const struct argument *arguments, int count) {
    const char *mode = getenv("SIMULATED_RECORD");
    if (!mode) return false;
    bool is_raw = !strcmp(mode, "bytes");
    printf("  -> %s(", name);
    for (const struct argument *it = arguments; it < arguments + count; it++) {
        unsigned long value = 0;
        if (it > arguments) printf(", ");
        if (is_raw || it->size > sizeof value) {
            for (size_t i = 0; i < it->size; i++) printf("%02x", ((unsigned char *)it->bytes)[i]);
            continue;
        }
        memcpy(&value, it->bytes, it->size);
        if (it->size == 8 && value >= 0x100000) printf("*");
        else if (it->type_class == __builtin_classify_type((void *)0)) printf("%#lx", value);
        else printf("%ld", it->size == 4 ? (int)value : (long)value);
    }
    printf(")\n");
    return is_raw;
}

static CUresult default_cuDriverGetVersion(int *version) {
    if (!version) return CUDA_ERROR_INVALID_VALUE;
    *version = VERSION;
    return CUDA_SUCCESS;
}

static CUresult default_cuDeviceGetCount(int *count) {
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult default_cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult default_cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, size, "simulated GPU");
    return CUDA_SUCCESS;
}

/* A context's handle ends in the variant that made it. */
static CUresult new_context(CUcontext *context, long variant) {
    *context = (CUcontext)(0xc0 + variant);
    return CUDA_SUCCESS;
}

static CUresult default_cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    return new_context(context, 2);
}

static CUresult default_cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count,
                                       unsigned flags, CUdevice device) {
    return new_context(context, 3);
}

static CUresult default_cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params,
                                       unsigned flags, CUdevice device) {
    return new_context(context, 4);
}

/* Device memory is the host's. */
static CUresult default_cuMemAlloc_v2(CUdeviceptr *memory, size_t size) {
    *memory = (CUdeviceptr)malloc(size);
    return CUDA_SUCCESS;
}

static CUresult default_cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    memcpy((void *)to, from, size);
    return CUDA_SUCCESS;
}

static CUresult default_cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    memcpy(to, (void *)from, size);
    return CUDA_SUCCESS;
}

struct variant {
    const char *base;
    int since;
    bool is_per_thread;
    void *function;
};
extern __attribute__((visibility("hidden"))) const struct variant variants[];

/* Above its own version it gives its newest variant, as driver 575 does. */
static CUresult default_cuGetProcAddress_v2(const char *name, void **function, int version,
                                            cuuint64_t flags,
                                            CUdriverProcAddressQueryResult *status) {
    bool is_known = false, is_per_thread = false;
    const struct variant *it, *best = NULL;
    for (it = variants; it->base; it++) {
        if (strcmp(it->base, name)) continue;
        is_known = true;
        is_per_thread |= it->is_per_thread && flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    }
    for (it = variants; it->base; it++) {
        if (strcmp(it->base, name) || it->is_per_thread != is_per_thread) continue;
        if (it->since <= version && (!best || it->since > best->since)) best = it;
    }
    *function = best ? best->function : NULL;
    if (status) *status = best ? 0 : is_known ? 2 : 1;
    return CUDA_SUCCESS;
}

static CUresult default_cuGetProcAddress(const char *name, void **function, int version,
                                         cuuint64_t flags) {
    void *found;
    default_cuGetProcAddress_v2(name, &found, version, flags, NULL);
    if (found) *function = found;
    return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
