#!/usr/bin/env bash
# Proves the adapters on a GPU. See scenario.h for the method.
#
# Usage: run.sh PREFIX [LOG_DIR]
# PREFIX is the output of `cargo xtask dist`. Set CUDA_SHIM_DRIVER to a forward-compatibility
# library to reach the variants that the host's driver lacks.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
logs=${2:-$(mktemp -d)}
mkdir -p "$logs"
cd "$logs"

# The versions at which an adapter starts to work, or changes what it goes through or refuses.
caps=(11.{0,1,2,3,4,7,8} 12.{0,2,3,4,5,8} 13.0)
failed=0
for mode in LEGACY PER_THREAD LEGACY_BESIDE PER_THREAD_BESIDE; do
    if [[ $mode == *_BESIDE ]]; then export BESIDE_CAPTURE=1; fi
    cc -std=gnu11 -O1 -Wall -Werror "-D${mode%_BESIDE}" -I"$prefix/include" -I"$prefix/include/cuda-shim" \
        -I"$here/../../clients" "$here"/*.c -L"$prefix/lib" -lcuda_shim -Wl,-rpath,"$prefix/lib" -o "$mode"
    timeout 120 "./$mode" native >"$mode.native" || { echo "FAIL $mode natively" && failed=1; }

    # shellcheck disable=SC2016 # The inner shell expands these.
    printf '%s\n' "${caps[@]}" | xargs -P 4 -I{} sh -c \
        'CUDA_SHIM_MAX_DRIVER=$1 timeout 120 "./$0" adapted >"$0.$1" || { echo "FAIL $0 under $1"; exit 1; }' \
        "$mode" {} || failed=1

    # What the driver lacks natively has nothing to be compared with.
    awk 'FNR == NR { native[$1] = 1; key[$1 " " $2] = $NF; next }
         !($1 in native) { skipped[$1] = 1; next }
         { proved[$1] = 1; facts++ }
         key[$1 " " $2] - 1e9 == $NF { next } # The native call alone ruins the capture.
         key[$1 " " $2] != $NF && !seen[$0]++ { print "FAIL", FILENAME, $0, "but natively", key[$1 " " $2]; bad = 1 }
         END {
             for (it in native) if (!(it in proved)) { print "FAIL", it, "never ran adapted"; bad = 1 }
             for (it in skipped) print "SKIP", it, "is not native on this driver"
             for (it in proved) count++
             print (bad ? "FAIL" : "PASS"), ARGV[1] ":", count, "adapters,", facts, "facts compared"
             exit bad
         }' "$mode.native" "${caps[@]/#/$mode.}" || failed=1
done
exit "$failed"
