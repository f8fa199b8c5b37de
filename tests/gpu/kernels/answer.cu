// The kernel that ways.c loads. With DRIVER it is a host program that has NVRTC compile it.
#ifndef DRIVER
extern "C" __global__ void answer(int *out) { *out = 42; }
#else
#include <cstdio>
#include <nvrtc.h>

int main(int, char **argv) {
    static char source[4096], ptx[1 << 16];
    const char *options[] = {"--gpu-architecture=compute_75"};
    nvrtcProgram program;
    if (!fread(source, 1, sizeof source - 1, fopen(argv[1], "r"))) return 1;
    return nvrtcCreateProgram(&program, source, "answer.cu", 0, nullptr, nullptr) ||
           nvrtcCompileProgram(program, 1, options) || nvrtcGetPTX(program, ptx) || puts(ptx) < 0;
}
#endif
