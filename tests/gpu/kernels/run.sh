#!/usr/bin/env bash
# Runs kernels that are too new for the driver: under `run`, linked and patched.
#
# Usage: run.sh PREFIX BUILT_DIR...
# Each BUILT_DIR is an output of build.sh. One whose toolkit is not newer than the driver is run
# under CUDA_SHIM_MAX_DRIVER=12.2, and has to be named 12.something.
set -u
here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
shim=$prefix/bin/cuda-shim
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_CACHE_HOME=$work/cache CUDA_CACHE_PATH=$work/jit CUDA_SHIM_LOG=1 PATH=$PATH:/usr/local/cuda/bin

# expect NAME PATTERN COMMAND...: each line of PATTERN must match a line of the output.
expect() {
    local output pattern
    output=$(timeout 120 "${@:3}" 2>&1 </dev/null)
    while read -r pattern; do
        if ! grep -qE -- "$pattern" <<<"$output"; then
            echo "FAIL $1: no line matches $pattern"
            grep -vE ': native$|candidate|companion' <<<"$output" | tail -n 8 | cut -c 1-200 | sed 's/^/    /'
            return
        fi
    done <<<"$2"
    echo "PASS $1"
}

adapted=$'^right$\nis adapted'
# Preloading the library stands for a dependency on it.
linked=(env "LD_PRELOAD=$prefix/lib/libcuda_shim.so.1")

three_ways() {
    local name=$1 program=$2 patched=$3
    shift 3
    [[ -n ${CUDA_SHIM_MAX_DRIVER:-} ]] || expect "$name fails bare" '^error' "$program" "$@"
    for loading in LAZY EAGER; do
        export CUDA_MODULE_LOADING=$loading
        expect "$name $loading run" "$adapted" "$shim" run -- "$program" "$@"
        expect "$name $loading linked" "$adapted" "${linked[@]}" "$program" "$@"
        expect "$name $loading patched" "$adapted" "$patched" "$@"
    done
}

# The tools see an adapted kernel as they see any other. Nsight Compute, and the sanitizer on a
# patched program, take the driver's functions past the shim, so those get a kernel that loads as it is.
tools() {
    local name=$1 program=$2 patched=$3 plain=$4
    local ncu=(ncu --section LaunchStats -c 1) clean=$'^right$\nERROR SUMMARY: 0'
    local gdb=(cuda-gdb -batch -ex 'set cuda break_on_launch application' -ex run
        -ex 'set cuda break_on_launch none' -ex 'handle all nostop' -ex continue -ex continue -ex continue)
    cp "$plain" "$work/plain"
    "$shim" patch --use-shim "$work/plain" >/dev/null
    expect "$name sanitizer run" "$clean" "$shim" run -- compute-sanitizer "$program"
    expect "$name cuda-gdb run" $'^right$\nCUDA (thread|kernel)' "$shim" run -- "${gdb[@]}" "$program"
    expect "$name cuda-gdb patched" $'^right$\nCUDA (thread|kernel)' "${gdb[@]}" "$patched"
    expect "plain sanitizer patched" "$clean" compute-sanitizer "$work/plain"
    expect "plain ncu run" $'^right$\nwork' "$shim" run -- "${ncu[@]}" "$plain"
    expect "plain ncu patched" $'^right$\nwork' "${ncu[@]}" "$work/plain"
}

mkdir "$work/ways"
cc -O1 -I"$prefix/include" -I"$prefix/include/cuda-shim" -I"$here/../../clients" "$here/ways.c" \
    -L"$prefix/lib/cuda-shim" -l:libcuda.so.1 -o "$work/ways/bare" || exit 2
cp "$work/ways/bare" "$work/ways/patched"
"$shim" patch --use-shim "$work/ways/patched" >/dev/null || exit 2

for built in "${@:2}"; do
    toolkit=$(basename "$built")
    unset CUDA_SHIM_MAX_DRIVER
    [[ $toolkit != 12.* ]] || export CUDA_SHIM_MAX_DRIVER=12.2
    LD_LIBRARY_PATH=$(realpath "$built")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
    cp -r "$built" "$work/$toolkit"
    "$shim" patch --use-shim "$work/$toolkit" >/dev/null || exit 2
    for file in "$built"/*; do
        name=$toolkit/$(basename "$file")
        case $file in
        *.program) three_ways "$name" "$file" "$work/$name" ;;
        *.image) three_ways "$name" "$work/ways/bare" "$work/ways/patched" "$file" ;;
        *.uncured) [[ -n ${CUDA_SHIM_MAX_DRIVER:-} ]] || expect "$name" $'^error 222\ncalls cudadevrt' "$work/$name" ;;
        esac >"$work/${name/\//-}.log" &
    done
    wait
done
unset CUDA_SHIM_MAX_DRIVER
name=$(basename "$2")/static.program
tools "$name" "$2/static.program" "$work/$name" "$2/cubins.plain" >"$work/tools.log"

grep -hv '^PASS' "$work"/*.log
echo "kernels: $(cat "$work"/*.log | grep -c '^PASS') passed, $(cat "$work"/*.log | grep -c '^FAIL') failed"
! grep -q '^FAIL' "$work"/*.log
