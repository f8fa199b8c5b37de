name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      # The tests make namespaces and mounts.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Set up
        run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update --quiet=2
          apt-get install --quiet=2 python3-dev python3-pip python3-venv
          python3 -m venv /opt/python
          echo /opt/python/bin >> "$GITHUB_PATH"
      - run: .ci/run
