#!/usr/bin/env bash
# Formatting and lints, for every language in the tree.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
# As it ships, the library has no std, and so some other code.
cargo clippy --locked --package cushim --profile library -- -D warnings
cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings

git ls-files -z .ci/run '*.sh' | xargs -0 shellcheck

ruff=target/ruff
[[ -x $ruff/bin/ruff ]] || python3 -m pip install --quiet --target "$ruff" 'ruff==0.14.*'
"$ruff/bin/ruff" check --no-cache .
"$ruff/bin/ruff" format --no-cache --check .
