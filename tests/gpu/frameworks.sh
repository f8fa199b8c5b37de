#!/usr/bin/env bash
# Runs other people's programs under `cuda-shim run`, on a machine with a GPU.
#
#   frameworks.sh PREFIX [COMPAT_DIR]
#
# PREFIX is the output of `cargo xtask dist`. COMPAT_DIR holds forward-compatibility library 595
# and its companions. The checks run side by side. Their logs are kept if LOG_DIR is set.

# The checks are called by name, which shellcheck cannot follow.
# shellcheck disable=SC2317,SC2329
set -u

if (($# < 1 || $# > 2)) || [[ ! -x $1/bin/cuda-shim ]]; then
    echo "usage: frameworks.sh PREFIX [COMPAT_DIR]" >&2
    exit 2
fi
here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
compat=${2:+$(realpath "$2")}
shim=$prefix/bin/cuda-shim
stand_in=$prefix/lib/cuda-shim/libcuda.so.1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
logs=$(realpath -m "${LOG_DIR:-$work/logs}")
mkdir -p "$logs"
cd "$work" || exit 2

readonly SKIP=77 LIMIT=210 NUMBA_SHARDS=3
export PYTHONDONTWRITEBYTECODE=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
export OMP_NUM_THREADS=2 TORCHINDUCTOR_COMPILE_THREADS=1

# Runs a command in the time that is left to the whole script.
limited() {
    local status=0
    timeout --kill-after=5 $((LIMIT > SECONDS ? LIMIT - SECONDS : 1)) "$@" || status=$?
    ((status != 124)) || echo "timed out: $*"
    return "$status"
}

skip() {
    echo "$*"
    exit "$SKIP"
}

need_module() {
    python3 -c "import importlib.util as u, sys; sys.exit(not u.find_spec('${1%%.*}'))" ||
        skip "$1 is not installed"
}

# Succeeds if a command succeeds and prints a line that matches a pattern.
prints() {
    local pattern=$1 output status=0
    shift
    output=$(limited "$@" 2>&1) || status=$?
    echo "$output"
    ((status == 0)) || return 1
    grep -qE -- "$pattern" <<<"$output" || {
        echo "no line matches $pattern"
        return 1
    }
}

# A workload of frameworks.py, which fails unless the stand-in is what it ran on.
on_stand_in() {
    need_module "$1"
    limited "$shim" run -- python3 "$here/frameworks.py" "$2" "$stand_in"
}

# Builds frameworks.c as ./client, linked against libcuda.so.1 with no search path.
build_client() {
    cc -I"$prefix/include" -I"$prefix/include/cuda-shim" "$here/frameworks.c" -o client \
        -L"${stand_in%/*}" -l:libcuda.so.1 -ldl
}

# Makes the compatibility library one of the last candidates, and asks for what only it offers.
want_compat() {
    [[ -n $compat ]] || skip "no COMPAT_DIR was given"
    ln -s "$compat" cuda-compat
    export CONDA_PREFIX=$PWD CUDA_SHIM_MIN_DRIVER=13.2
}

check_doctor() {
    prints '"ok": true' "$shim" doctor --json
    prints 'cuInit: 0' "$shim" doctor | tee report
    grep cuInit report
}

check_torch_matmul() { on_stand_in torch matmul; }
check_torch_compile() { on_stand_in torch compiled; }
check_torch_profiler() { on_stand_in torch profiler; }
check_torch_nccl() { on_stand_in torch nccl; }
check_triton() { on_stand_in triton triton; }
check_cupy() { on_stand_in cupy cupy; }
check_jax() { on_stand_in jax jax; }
check_cuda_bindings() { on_stand_in cuda.bindings bindings; }

# The same with the library that programs link. Preloading it stands for a dependency.
linked() {
    need_module "$1"
    LD_PRELOAD=$prefix/lib/libcuda_shim.so.1 limited python3 "$here/frameworks.py" "$2"
}

check_linked_torch_compile() { linked torch compiled; }
check_linked_torch_matmul() { linked torch matmul; }
check_linked_torch_nccl() { linked torch nccl; }
check_linked_torch_profiler() { linked torch profiler; }
check_linked_triton() { linked triton triton; }
check_linked_cupy() { linked cupy cupy; }
check_linked_jax() { linked jax jax; }
check_linked_cuda_bindings() { linked cuda.bindings bindings; }

check_triton_direct() {
    need_module triton
    limited "$shim" run --direct -- python3 "$here/frameworks.py" triton
}

check_nvml() {
    build_client
    prints '^NVML [0-9]' "$shim" run -- ./client nvml
    # The same with another release's library first on the path.
    cc -shared -x c /dev/null -Wl,-soname,libnvidia-ml.so.1 -o libnvidia-ml.so.535.54.03
    ln -s libnvidia-ml.so.535.54.03 libnvidia-ml.so.1
    prints '^NVML [0-9]' env LD_LIBRARY_PATH="$PWD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
        CUDA_SHIM_LOG=1 "$shim" run -- ./client nvml
}

check_compute_sanitizer() {
    local tool
    tool=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer) ||
        skip "compute-sanitizer is not installed"
    build_client
    if ! prints 'ERROR SUMMARY: 0 errors' "$shim" run -- "$tool" ./client ptx 8.0; then
        # Some sandboxes refuse the tool whatever the driver.
        limited "$tool" --error-exitcode 1 python3 "$here/frameworks.py" bindings ||
            skip "compute-sanitizer does not work here without the shim either"
        return 1
    fi
    limited "$shim" run -- "$tool" ./client overrun >report 2>&1 || true
    cat report
    grep -m1 'Invalid __global__ write' report
}

check_compat_ptx() {
    want_compat
    build_client
    echo "Without the variable, the host's own driver is chosen:"
    env -u CUDA_SHIM_MIN_DRIVER "$shim" doctor --json | grep -B3 '"status": "chosen"' |
        grep '"source"' | grep -v compat
    # Only CUDA 13.2 and later can compile PTX 9.2.
    prints '^driver .*/cuda-compat/' env CUDA_SHIM_LOG=1 "$shim" run -- ./client ptx 9.2
}

check_compat_ptx_direct() {
    want_compat
    need_module cuda.bindings
    prints '^driver .*libcuda.so.595' "$shim" run --direct -- python3 "$here/frameworks.py" bindings
}

check_compat_torch() {
    want_compat
    need_module torch
    prints '^driver .*libcuda.so.595' "$shim" run -- python3 "$here/frameworks.py" matmul "$stand_in"
}

check_numba() {
    need_module numba_cuda
    local shard side jobs=() status=0
    for ((shard = 0; shard < NUMBA_SHARDS; shard++)); do
        local tests=(python3 "$here/frameworks_numba.py" "$shard" "$NUMBA_SHARDS")
        limited "${tests[@]}" "bare.$shard" >"log.bare.$shard" 2>&1 &
        jobs+=($!)
        limited "$shim" run -- "${tests[@]}" "run.$shard" "$stand_in" >"log.run.$shard" 2>&1 &
        jobs+=($!)
    done
    for shard in "${jobs[@]}"; do
        wait "$shard" || status=1
    done
    tail -n 200 log.*
    for side in bare run; do
        sort "$side".* >"outcomes.$side"
    done
    diff outcomes.bare outcomes.run
    ((status == 0))
    echo "the same bare and under run:$(cut -d' ' -f1 outcomes.run | uniq -c | tr -s ' \n' ' ')"
    # Two runs in which nothing works would agree as well.
    (($(grep -c '^passed' outcomes.run) >= 200))
}

mapfile -t checks < <(compgen -A function check_)
checks=("${checks[@]#check_}")
jobs=()
for check in "${checks[@]}"; do
    (
        set -eo pipefail
        mkdir "$check"
        cd "$check"
        # Empty caches, so that everything is compiled and linked in this run.
        export XDG_CACHE_HOME=$PWD/cache TRITON_CACHE_DIR=$PWD/triton CUPY_CACHE_DIR=$PWD/cupy
        export TORCHINDUCTOR_CACHE_DIR=$PWD/inductor CUDA_CACHE_DISABLE=1
        "check_$check"
    ) </dev/null >"$logs/$check.log" 2>&1 &
    jobs+=($!)
done

failed=0
for index in "${!checks[@]}"; do
    check=${checks[index]}
    wait "${jobs[index]}"
    status=$?
    last=$(tail -n 1 "$logs/$check.log" | cut -c 1-120)
    case $status in
    0) echo "PASS $check: $last" ;;
    "$SKIP") echo "SKIP $check: $last" ;;
    *)
        failed=1
        echo "FAIL $check: exit status $status"
        tail -n 20 "$logs/$check.log" | cut -c 1-200 | sed 's/^/    /'
        ;;
    esac
done
exit "$failed"
