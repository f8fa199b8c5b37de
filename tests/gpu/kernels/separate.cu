// For `nvcc -rdc`: compiled once with UNIT and once without. With NESTED it launches from the GPU.
#include <cstdio>

#ifdef UNIT
__device__ int twice(int value) { return 2 * value; }
#else
__device__ int twice(int value);
__managed__ int result;

__global__ void inner() { result = twice(21); }
#ifdef NESTED
__global__ void outer() { inner<<<1, 1>>>(); }
#else
#define outer inner
#endif

int main() {
    outer<<<1, 1>>>();
    cudaError_t error = cudaGetLastError() ?: cudaDeviceSynchronize();
    if (error) return printf("error %d\n", error), 1;
    puts(result == 42 ? "right" : "wrong");
}
#endif
