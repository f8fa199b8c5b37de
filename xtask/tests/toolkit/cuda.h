/* A made-up toolkit from the future, in the shape of a real one. */
#ifndef MADE_UP_H
#define MADE_UP_H
#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION 14010

#if defined(__CUDA_API_VERSION_INTERNAL) || defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define NEW_SUFFIX(name) name##_ptxy
#else
#define NEW_SUFFIX(name) name
#endif
#define cuFly NEW_SUFFIX(cuFly_v2)

typedef enum result_enum { CUDA_SUCCESS, CUDA_ERROR_WEATHER = 1 << 4 } CUresult;
typedef struct wing_st *CUwing;
typedef size_t (*CUpilot)(const char *const *names, int (*rows)[3]);
enum { CU_LOOSE = -2 };

#define CU_WINGS 2
#define CU_NO_WING ((CUwing)-1)
#define CU_STORM CUDA_ERROR_WEATHER
#define CU_MOTTO "up"
#define CUfeather unsigned int

typedef struct {
    char tag;
    CUwing wings[CU_WINGS * 2];
    unsigned low : 9, high : 3;
    union {
        float height;
        struct { short x, y; } at;
    };
    _Alignas(32) uint64_t log[sizeof(short)];
} CUplan, *CUplanRef;

CUresult cuFly(CUplan plan, CUpilot);
CUresult cuLand(void);
static inline CUresult cuHelper(void) { return CUDA_SUCCESS; }

#ifdef __CUDA_API_VERSION_INTERNAL
#undef cuFly
CUresult cuFly(float speed);
CUresult cuFly_v2(CUplan plan, CUpilot);
#endif
#endif
