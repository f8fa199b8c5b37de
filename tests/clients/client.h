/* What the C clients share. */
#ifndef CLIENT_H
#define CLIENT_H

#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_shim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ASSERT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define ASSERT_EQ(left, right)                                                                     \
    do {                                                                                           \
        long long l_ = (long long)(left), r_ = (long long)(right);                                 \
        if (l_ != r_) {                                                                            \
            fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", __FILE__, __LINE__, #left, l_, r_);   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define OK(call) ASSERT_EQ(call, 0)

/* Defines what the simulated driver does for an exact symbol: ON(cuInit)(unsigned flags) { ... } */
#define ON(symbol)                                                                                 \
    __typeof__(symbol) on_##symbol;                                                                \
    CUresult on_##symbol

/* Stands for a struct of another header that is passed by value, and is as large as any. */
typedef struct { unsigned long words[16]; } large_struct;

#endif
