// Each kind of variable, and a graph. It prints `right` only if every kernel did its work.
#include <cstdio>

__device__ int counter = 3;
__constant__ int factor;
__managed__ int shared_with_host = 5;

__global__ void work(int *out) { out[threadIdx.x] += counter * factor + threadIdx.x; }
__global__ void finish(int *out) { shared_with_host += out[31]; }

#define TRY(call)                                                                                  \
    if (cudaError_t error = (call)) return printf("error %d from %s\n", error, #call), 1

int main() {
    int *out, seven = 7;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    TRY(cudaMalloc(&out, 32 * sizeof(int)));
    TRY(cudaMemset(out, 0, 32 * sizeof(int)));
    TRY(cudaMemcpyToSymbol(factor, &seven, sizeof seven));
    work<<<1, 32>>>(out);
    TRY(cudaGetLastError());
    TRY(cudaStreamCreate(&stream));
    TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work<<<1, 32, 0, stream>>>(out);
    finish<<<1, 1, 0, stream>>>(out);
    TRY(cudaStreamEndCapture(stream, &graph));
    TRY(cudaGraphInstantiate(&executable, graph, 0));
    TRY(cudaGraphLaunch(executable, stream));
    TRY(cudaDeviceSynchronize());
    puts(shared_with_host == 5 + 2 * (3 * 7 + 31) ? "right" : "wrong");
}
