#!/usr/bin/env bash
# Builds the programs of run.sh with one toolkit. It needs no GPU.
#
# Usage: build.sh TOOLKIT OUTPUT_DIR
# TOOLKIT has bin/nvcc, and cudart in lib. With Thrust and NVRTC in it, those are used too.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
toolkit=$(realpath "$1")
mkdir -p "$2"
cd "$2"

nvcc() { "$toolkit/bin/nvcc" -Wno-deprecated-gpu-targets -L"$toolkit/lib" -Xlinker -s "$@"; }
ptx_only=("-gencode=arch=compute_75,code=compute_75")

nvcc "${ptx_only[@]}" "$here/features.cu" -o static.program
nvcc -arch=all-major "$here/features.cu" -o cubins.plain
for cudart in "$toolkit"/lib/libcudart.so.??; do
    [[ -e $cudart ]] || continue
    cp "$cudart" .
    nvcc "${ptx_only[@]}" "$here/features.cu" -o shared.program -cudart none -Xlinker "-l:${cudart##*/}"
done
if [[ -d $toolkit/include/cccl/thrust ]]; then
    nvcc "${ptx_only[@]}" -I"$toolkit/include/cccl" "$here/thrust.cu" -o thrust.program
fi

# separate OUTPUT FLAG...
separate() {
    nvcc -dc -DUNIT "${@:2}" "$here/separate.cu" -o unit.o
    nvcc -rdc=true "${@:2}" "$here/separate.cu" unit.o -o "$1"
    rm unit.o
}
separate rdc.program "${ptx_only[@]}"
separate rdc-other-gpu.program -arch=sm_75
separate rdc-nested.uncured "${ptx_only[@]}" -DNESTED

nvcc "${ptx_only[@]}" -fatbin "$here/answer.cu" -o default.image
nvcc "${ptx_only[@]}" -fatbin --compress-mode=speed "$here/answer.cu" -o lz4.image
if [[ $(nvcc --help) == *--concat* ]]; then
    nvcc -arch=sm_80 -gencode=arch=compute_90,code=compute_90 -fatbin --concat "$here/answer.cu" -o concat.image
fi
for nvrtc in "$toolkit"/lib/libnvrtc.so.??; do
    [[ -e $nvrtc ]] || continue
    c++ -x c++ -DDRIVER -I"$toolkit/include" "$here/answer.cu" -x none "$nvrtc" -o compile
    LD_LIBRARY_PATH=$toolkit/lib ./compile "$here/answer.cu" >nvrtc.image
    rm compile
done
