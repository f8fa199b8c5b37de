# shellcheck shell=bash
# Makes the CUDA binaries of every output use the shim. docs/nix.md describes the variables.

cudaShimPatch() {
    [[ -z ${dontUseCudaShim-} ]] || return 0

    local output
    local -a paths=() flags=()
    for output in $(getAllOutputNames); do
        if [[ $output != debug && -d ${!output} ]]; then
            paths+=("${!output}")
        fi
    done
    ((${#paths[@]})) || return 0

    concatTo flags cudaShimFlags
    @command@ patch --use-shim "${flags[@]}" --lib-dir @libdir@ -- "${paths[@]}"
}

# The patch must come after RUNPATH shrinking, and after hooks such as autoPatchelfHook, whatever
# the order of the inputs. So it joins the queue only once they have all joined it.
cudaShimQueue() {
    postFixupHooks+=(cudaShimPatch)
}

preFixupHooks+=(cudaShimQueue)
