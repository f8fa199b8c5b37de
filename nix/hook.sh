# shellcheck shell=bash
# Makes the CUDA binaries of every output use the shim. docs/nix.md describes the variables.

cudaShimPatch() {
    [[ -z ${dontUseCudaShim-} ]] || return 0

    local output package
    local -a paths=() flags=() libraries=() toolkit=()
    for output in $(getAllOutputNames); do
        if [[ $output != debug && -d ${!output} ]]; then
            paths+=("${!output}")
        fi
    done
    ((${#paths[@]})) || return 0

    concatTo flags cudaShimFlags
    concatTo libraries cudaShimLibraries
    concatTo toolkit cudaShimToolkit
    ((${#libraries[@]} + ${#toolkit[@]} == 0)) || flags+=(--recipe=auto)
    for package in "${libraries[@]}"; do flags+=("--lib-dir=$package/lib"); done
    for package in "${toolkit[@]}"; do flags+=("--toolkit=$package"); done

    @command@ patch --use-shim "${flags[@]}" --lib-dir @libdir@ -- "${paths[@]}"
}

# The patch must come after RUNPATH shrinking, and after hooks such as autoPatchelfHook, whatever
# the order of the inputs. So it joins the queue only once they have all joined it.
cudaShimQueue() {
    postFixupHooks+=(cudaShimPatch)
}

preFixupHooks+=(cudaShimQueue)
