/* Batches of copies. */
#include "scenario.h"

#include <stdint.h>
#include <unistd.h>

#define ORDER(order) {CU_MEMCPY_SRC_ACCESS_ORDER_##order}

static int pageable[WORDS];

/* Pinned memory in which every word is `value`. */
static CUdeviceptr pinned(int value) {
    int *words;
    OK(cuMemAllocHost_v2((void **)&words, BYTES));
    for (int i = 0; i < WORDS; i++) words[i] = value;
    return (CUdeviceptr)words;
}

static void fill_pageable_late(void *unused) {
    usleep(50000);
    for (int i = 0; i < WORDS; i++) pageable[i] = 7;
}

static void pause_briefly(void *unused) { usleep(50000); }

static size_t failed;

static CUresult first_form(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                           CUmemcpyAttributes *attributes, size_t *starts, size_t runs, CUstream stream) {
    failed = 77;
    CUresult result = S(cuMemcpyBatchAsync)(to, from, sizes, count, attributes, starts, runs, &failed, stream);
    return result == CUDA_ERROR_NOT_SUPPORTED ? result : result + 1000 * (failed == SIZE_MAX ? 99 : failed);
}

static void show_batches(__typeof__(&cuMemcpyBatchAsync_v2) batch) {
    CUdeviceptr to[] = {gpu.words, gpu.words + 400, gpu.words + 800};
    CUdeviceptr from[] = {pinned(1), pinned(100), pinned(10000)};
    size_t sizes[] = {4, 8, 12}, starts[] = {0, 2};
    CUmemcpyAttributes orders[] = {ORDER(STREAM), ORDER(ANY)};
    CUstream stream = gpu.stream;

    SHOW(batch(NULL, from, sizes, 3, orders, starts, 2, stream));
    SHOW(batch(to, NULL, sizes, 3, orders, starts, 2, stream));
    SHOW(batch(to, from, NULL, 3, orders, starts, 2, stream));
    SHOW(batch(to, from, sizes, 3, NULL, starts, 2, stream));
    SHOW(batch(to, from, sizes, 3, orders, NULL, 2, stream));
    SHOW(batch(to, from, sizes, 0, orders, starts, 0, stream));
    SHOW(batch(to, from, sizes, 3, orders, starts, 0, stream));
    SHOW(batch(to, from, sizes, 2, orders, starts, 2, stream));
    SHOW(batch(to, from, sizes, 3, orders, (size_t[]){1, 2}, 2, stream));
    SHOW(batch(to, from, sizes, 3, orders, (size_t[]){0, 0}, 2, stream));
    SHOW(batch(to, from, sizes, 3, orders, starts, 2, CU_STREAM_LEGACY));
    SHOW(take_sum());
    SHOW(batch(to, from, sizes, 3, (CUmemcpyAttributes[]){ORDER(STREAM), ORDER(INVALID)}, starts, 2, stream));
    SHOW(batch(to, from, sizes, 3, (CUmemcpyAttributes[]){ORDER(STREAM), {1, .flags = 64}}, starts, 2, stream));
    SHOW(take_sum());
    SHOW(batch(to, from, (size_t[]){4, 0, 12}, 3, orders, starts, 2, stream));
    SHOW(take_sum());
    SHOW(batch(to, from, (size_t[]){4, 8, BYTES}, 3, orders, starts, 2, stream));
    SHOW(take_sum());
    SHOW(batch(to, (CUdeviceptr[]){from[0], 0, from[2]}, sizes, 3, orders, starts, 2, stream));
    SHOW(take_sum());

    /* Such a source may change as soon as the call returns. */
    CUdeviceptr lent[] = {from[0], from[1], pinned(3)};
    OK(cuLaunchHostFunc(stream, pause_briefly, NULL));
    SHOW(batch(to, lent, sizes, 3, (CUmemcpyAttributes[]){ORDER(ANY), ORDER(DURING_API_CALL)}, starts, 2, stream));
    memset((void *)lent[2], 0, BYTES);
    SHOW(take_sum());
    CUstream captured = begin_capture() ?: CU_STREAM_PER_THREAD;
    REFUSED_BEFORE(12080, batch(to, from, sizes, 3, orders, starts, 2, captured));
    end_capture();
    SHOW(take_sum());

    SHOW(batch(to, from, sizes, 3, orders, starts, 2, stream));
    SHOW(take_sum());
    SHOW(batch(to, from, sizes, 3, orders, starts, 2, NULL));
    SHOW(take_sum());
    CUmemcpyAttributes hinted = {1, {CU_MEM_LOCATION_TYPE_HOST}, {CU_MEM_LOCATION_TYPE_DEVICE}, 1};
    SHOW(batch(to, from, sizes, 3, &hinted, starts, 1, stream));
    SHOW(take_sum());

    /* Pageable memory is read, and written, in stream order too. */
    memset(pageable, 0, BYTES);
    OK(cuLaunchHostFunc(stream, fill_pageable_late, NULL));
    SHOW(batch(to, (CUdeviceptr[]){(CUdeviceptr)pageable}, sizes + 2, 1, orders, starts, 1, stream));
    SHOW(take_sum());
    OK(cuLaunchHostFunc(stream, pause_briefly, NULL));
    OK(cuMemsetD32Async(gpu.words, 9, 1, stream));
    SHOW(batch((CUdeviceptr[]){(CUdeviceptr)pageable}, to, sizes, 1, orders, starts, 1, stream));
    SHOW(take_sum() + 100 * pageable[0]);
}

SCENARIO(S(cuMemcpyBatchAsync)) {
    show_batches(first_form);
    CUmemcpyAttributes order = ORDER(STREAM);
    CUdeviceptr from = pinned(5);
    SHOW(S(cuMemcpyBatchAsync)(&gpu.words, &from, &(size_t){4}, 1, &order, &(size_t){0}, 1, NULL, gpu.stream));
    SHOW(take_sum());
}

SCENARIO(S(cuMemcpyBatchAsync_v2)) { show_batches(S(cuMemcpyBatchAsync_v2)); }

SCENARIO(S(cuMemcpyWithAttributesAsync)) {
    __auto_type copy = S(cuMemcpyWithAttributesAsync);
    CUmemcpyAttributes order = ORDER(STREAM);
    CUdeviceptr from = pinned(5);
    SHOW(copy(gpu.words, from, 8, NULL, gpu.stream));
    SHOW(copy(gpu.words, from, 8, &(CUmemcpyAttributes)ORDER(INVALID), gpu.stream));
    SHOW(copy(gpu.words, 0, 8, &order, gpu.stream));
    SHOW(copy(gpu.words, from, 0, &order, gpu.stream));
    SHOW(take_sum());
    SHOW(copy(gpu.words, from, 8, &order, gpu.stream));
    SHOW(take_sum());
    SHOW(copy(gpu.words, from, 8, &(CUmemcpyAttributes)ORDER(DURING_API_CALL), gpu.stream));
    SHOW(take_sum());
    SHOW(copy(gpu.words, from, 8, &order, NULL));
    SHOW(take_sum());
    SHOW(copy(gpu.words, from, 8, &order, CU_STREAM_LEGACY));
    SHOW(take_sum());
}

static CUDA_MEMCPY3D_BATCH_OP box(CUdeviceptr to, int value) {
    return (CUDA_MEMCPY3D_BATCH_OP){
        .src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {.ptr = {pinned(value)}}},
        .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {.ptr = {to, 64, 4}}},
        .extent = {8, 3, 2},
        .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
    };
}

SCENARIO(S(cuMemcpy3DBatchAsync_v2)) {
    __auto_type batch = S(cuMemcpy3DBatchAsync_v2);
    CUDA_MEMCPY3D_BATCH_OP boxes[] = {box(gpu.words, 1), box(gpu.words + 2048, 100)};
    SHOW(batch(2, NULL, 0, gpu.stream));
    SHOW(batch(0, boxes, 0, gpu.stream));
    SHOW(batch(2, boxes, 1, gpu.stream));
    SHOW(take_sum());
    SHOW(batch(2, boxes, 0, gpu.stream));
    SHOW(take_sum());
    SHOW(batch(2, boxes, 0, NULL));
    SHOW(take_sum());
    boxes[1].extent.depth = 0;
    SHOW(batch(2, boxes, 0, gpu.stream));
    SHOW(take_sum());
}

SCENARIO(S(cuMemcpy3DWithAttributesAsync)) {
    __auto_type copy = S(cuMemcpy3DWithAttributesAsync);
    CUDA_MEMCPY3D_BATCH_OP one = box(gpu.words, 3);
    SHOW(copy(NULL, 0, gpu.stream));
    SHOW(copy(&one, 1, gpu.stream));
    SHOW(take_sum());
    SHOW(copy(&one, 0, gpu.stream));
    SHOW(take_sum());
    SHOW(copy(&one, 0, NULL));
    SHOW(take_sum());
}
