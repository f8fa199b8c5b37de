// An ordinary cudart program. It knows nothing of the shim.
#include <cstdio>

__global__ void add(int *sum) { atomicAdd(sum, threadIdx.x); }

int main() {
    int driver = 0, *sum = nullptr;
    cudaDriverGetVersion(&driver);
    cudaError_t error = cudaMallocManaged(&sum, sizeof *sum);
    if (!error) {
        *sum = 0;
        add<<<1, 10>>>(sum);
        error = cudaGetLastError();
    }
    if (!error) error = cudaDeviceSynchronize();

    if (error) printf("driver %d: %s\n", driver, cudaGetErrorString(error));
    else printf("driver %d: the sum is %d\n", driver, *sum);
}
