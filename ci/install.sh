#!/usr/bin/env bash
# Installs the Debian packages that ci/packages/*.txt list, unless they are there already.
set -euo pipefail
cd "$(dirname "$0")"

missing=()
while read -r package; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
    [[ $status == installed ]] || missing+=("$package")
done < <(sed 's/#.*//' packages/*.txt | grep -o '[^[:space:]]\+' | sort -u)

if ((${#missing[@]})); then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update --quiet=2
    "${as_root[@]}" apt-get install --quiet=2 --no-install-recommends "${missing[@]}" >/dev/null
fi

if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is not on PATH; NVIDIA's driver libraries come from conda-forge" >&2
    exit 2
fi
