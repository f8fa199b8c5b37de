"""The build backend that pip calls (PEP 517), in the root of the source tree."""

from __future__ import annotations

import os
import shutil
import subprocess


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: str | None = None,
) -> str:
    if shutil.which("cargo") is None:
        raise SystemExit(
            "error: cargo is not on PATH; building cuda-shim needs Rust and a C compiler"
        )
    subprocess.run(["cargo", "fetch", "--locked"], check=True)
    wheel = subprocess.check_output(
        ["cargo", "xtask", "dist", "--wheel", wheel_directory], text=True
    )
    return os.path.basename(wheel.strip())


class UnsupportedOperation(Exception):
    """Tells a frontend to go straight to the wheel."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("cuda-shim has no sdist; build the wheel")
