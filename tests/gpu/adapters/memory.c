/* Managed memory and pools. */
#include "scenario.h"

#define SIZE (2 << 20)
#define AT(type, ...) ((CUmemLocation){CU_MEM_LOCATION_TYPE_##type, ##__VA_ARGS__})

static CUdeviceptr managed(void) {
    CUdeviceptr memory;
    OK(cuMemAllocManaged(&memory, SIZE, CU_MEM_ATTACH_GLOBAL));
    return memory;
}

static int query(CUdeviceptr memory, CUmem_range_attribute attribute) {
    int value;
    OK(cuMemRangeGetAttribute(&value, sizeof value, attribute, memory, SIZE));
    return value;
}

static int prefetched_to(CUdeviceptr memory) {
    close_bystander();
    OK(cuCtxSynchronize());
    return query(memory, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION);
}

SCENARIO(cuMemAdvise_v2) {
    CUmemLocation locations[] = {AT(DEVICE, {0}), AT(HOST, {5}), AT(DEVICE, {99}), AT(DEVICE, {-1}),
                                 AT(INVALID)};
    CUdeviceptr memory = managed();
    for (CUmem_advise advice = 0; advice <= 7; advice++) {
        for (int i = 0; i < 5; i++) {
            SHOW(cuMemAdvise_v2(memory, SIZE, advice, locations[i]));
            SHOW(query(memory, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY));
            SHOW(query(memory, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION));
            SHOW(query(memory, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY));
        }
    }
    SHOW(cuMemAdvise_v2(memory, SIZE, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST_NUMA)));
    SHOW(cuMemAdvise_v2(memory, SIZE, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST_NUMA_CURRENT)));
    SHOW(cuMemAdvise_v2(gpu.words, BYTES, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST)));
    SHOW(cuMemAdvise_v2(0, SIZE, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST)));
    SHOW(cuMemAdvise_v2(memory, 0, CU_MEM_ADVISE_SET_READ_MOSTLY, AT(HOST)));
    REFUSED_BEFORE(12020,
                   cuMemAdvise_v2(memory, SIZE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, AT(HOST_NUMA)));
    SHOW(query(memory, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION));
}

SCENARIO(S(cuMemPrefetchAsync_v2)) {
    __auto_type prefetch = S(cuMemPrefetchAsync_v2);
    CUdeviceptr memory = managed();
    SHOW(prefetch(memory, SIZE, AT(DEVICE, {99}), 0, gpu.stream));
    SHOW(prefetch(memory, SIZE, AT(DEVICE, {-1}), 0, gpu.stream));
    SHOW(prefetch(memory, SIZE, AT(INVALID), 0, gpu.stream));
    SHOW(prefetch(memory, SIZE, AT(HOST), 1, gpu.stream));
    SHOW(prefetch(memory, 0, AT(HOST), 0, gpu.stream));
    SHOW(prefetch(0, SIZE, AT(HOST), 0, gpu.stream));
    SHOW(prefetch(gpu.words, BYTES, AT(HOST), 0, gpu.stream));
    REFUSED_BEFORE(12020, prefetch(memory, SIZE, AT(HOST_NUMA_CURRENT), 0, gpu.stream));
    SHOW(prefetched_to(memory));
    SHOW(prefetch(memory, SIZE, AT(DEVICE, {0}), 0, NULL));
    SHOW(prefetched_to(memory));
    SHOW(prefetch(memory, SIZE, AT(HOST, {5}), 0, gpu.stream));
    SHOW(prefetched_to(memory));

    watch_null_stream();
    SHOW(prefetch(memory, SIZE, AT(HOST), 0, NULL));
    per_thread_got_work();
}

SCENARIO(S(cuMemPrefetchBatchAsync)) {
    __auto_type batch = S(cuMemPrefetchBatchAsync);
    CUdeviceptr ranges[] = {managed(), managed(), managed()};
    size_t sizes[] = {SIZE, SIZE, SIZE}, starts[] = {0, 2};
    CUmemLocation places[] = {AT(DEVICE, {0}), AT(HOST)};
    CUstream stream = gpu.stream;

    SHOW(batch(NULL, sizes, 3, places, starts, 2, 0, stream));
    SHOW(batch(ranges, NULL, 3, places, starts, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, NULL, starts, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, places, NULL, 2, 0, stream));
    SHOW(batch(ranges, sizes, 0, places, starts, 0, 0, stream));
    SHOW(batch(ranges, sizes, 2, places, starts, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, places, (size_t[]){1, 2}, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, places, starts, 2, 1, stream));
    SHOW(batch(ranges, sizes, 3, places, starts, 2, 0, CU_STREAM_LEGACY));
    SHOW(batch(ranges, (size_t[]){SIZE, SIZE, 0}, 3, places, starts, 2, 0, stream));
    SHOW(batch((CUdeviceptr[]){ranges[0], ranges[1], gpu.words}, sizes, 3, places, starts, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, (CUmemLocation[]){AT(HOST), AT(DEVICE, {99})}, starts, 2, 0, stream));
    SHOW(batch(ranges, sizes, 3, (CUmemLocation[]){AT(HOST), AT(INVALID)}, starts, 2, 0, stream));
    REFUSED_BEFORE(12020, batch(ranges, sizes, 3, (CUmemLocation[]){AT(HOST), AT(HOST_NUMA)}, starts, 2, 0, stream));
    CUstream captured = begin_capture();
    REFUSED_BEFORE(13000, batch(ranges, sizes, 3, places, starts, 2, 0, captured));
    end_capture();
    for (int i = 0; i < 3; i++) SHOW(prefetched_to(ranges[i]));

    SHOW(batch(ranges, sizes, 3, places, starts, 2, 0, stream));
    for (int i = 0; i < 3; i++) SHOW(prefetched_to(ranges[i]));
    SHOW(batch(ranges, sizes, 3, places + 1, starts, 1, 0, NULL));
    SHOW(prefetched_to(ranges[0]));
}

#define PINNED CU_MEM_ALLOCATION_TYPE_PINNED

static void show_pool(__typeof__(&cuMemGetMemPool) get) {
    CUmemoryPool pool = UNTOUCHED, usual;
    OK(cuDeviceGetDefaultMemPool(&usual, 0));
    SHOW(get(NULL, &AT(DEVICE, {0}), PINNED));
    SHOW(get(&pool, NULL, PINNED));
    SHOW(get(&pool, &AT(DEVICE, {99}), PINNED));
    SHOW(get(&pool, &AT(DEVICE, {-1}), PINNED));
    SHOW(get(&pool, &AT(DEVICE, {0}), CU_MEM_ALLOCATION_TYPE_INVALID));
    REFUSED_BEFORE(13000, get(&pool, &AT(HOST), PINNED));
    REFUSED_BEFORE(13000, get(&pool, &AT(DEVICE, {0}), CU_MEM_ALLOCATION_TYPE_MANAGED));
    SHOW(pool == UNTOUCHED);
    SHOW(get(&pool, &AT(DEVICE, {0}), PINNED));
    SHOW(pool == usual);
}

SCENARIO(cuMemGetDefaultMemPool) { show_pool(cuMemGetDefaultMemPool); }

SCENARIO(cuMemGetMemPool) { show_pool(cuMemGetMemPool); }

SCENARIO(cuMemSetMemPool) {
    CUmemoryPool pool, current;
    OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){PINNED, .location = AT(DEVICE, {0})}));
    SHOW(cuMemSetMemPool(NULL, PINNED, pool));
    SHOW(cuMemSetMemPool(&AT(DEVICE, {0}), PINNED, NULL));
    SHOW(cuMemSetMemPool(&AT(DEVICE, {99}), PINNED, pool));
    REFUSED_BEFORE(13000, cuMemSetMemPool(&AT(HOST), PINNED, pool));
    SHOW(cuMemSetMemPool(&AT(DEVICE, {0}), PINNED, pool));
    OK(cuDeviceGetMemPool(&current, 0));
    SHOW(current == pool);
    OK(cuMemPoolDestroy(pool));
}
