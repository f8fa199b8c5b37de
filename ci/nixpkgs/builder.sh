# shellcheck shell=bash disable=SC1091,SC2086,SC2154
# The phases and hooks of stdenv. The variables are the derivation's, and its lists are words.
set -euo pipefail
export PATH=/usr/bin CC=cc READELF=readelf LDFLAGS='' PKG_CONFIG_PATH=''

runHook() {
    local hook hooks="$1Hooks[@]"
    eval "${!1-}"
    for hook in "${!hooks}"; do "$hook"; done
}

getAllOutputNames() { echo $outputs; }

concatTo() {
    local -n target=$1
    local words
    read -ra words <<<"${!2-}"
    target+=("${words[@]}")
}

for input in ${nativeBuildInputs-} ${nativeInstallCheckInputs-}; do
    PATH=$input/bin:$PATH
    [[ ! -f $input/nix-support/setup-hook ]] || source "$input/nix-support/setup-hook"
done
for input in ${libraryInputs-}; do LDFLAGS+=" -Wl,-rpath,$input/lib"; done
for input in ${buildInputs-}; do PKG_CONFIG_PATH+=:$input/lib/pkgconfig; done

if [[ -n ${buildCommand-} ]]; then
    eval "$buildCommand"
    exit
fi

if [[ -z ${dontUnpack-} ]]; then
    cp -r --no-preserve=mode "$src" source
    runHook postUnpack
    cd source
    [[ -n ${dontBuild-} ]] || eval "${buildPhase-make $makeFlags}"
fi
[[ -z ${doCheck-} ]] || eval "$checkPhase"
eval "${installPhase-make install $makeFlags}"

runHook preFixup
for output in $outputs; do find "${!output}" -type f -executable -exec strip --strip-debug {} +; done
runHook postFixup

[[ -z ${doInstallCheck-} ]] || eval "${installCheckPhase-runHook preInstallCheck}"
