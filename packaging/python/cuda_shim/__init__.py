"""The missing loader for NVIDIA's CUDA driver.

Call `load` before anything uses CUDA:

    import cuda_shim

    cuda_shim.load()
    import torch
"""

from __future__ import annotations

import ctypes
import os
import warnings
from pathlib import Path

__all__ = ["load", "prefix"]

_DRIVER = "libcuda.so.1"
_NVML = "libnvidia-ml.so.1"


def prefix() -> Path:
    """The directory that holds the shim's `lib` and `include`."""
    return Path(__file__).resolve().parent


def load(*libraries: str) -> None:
    """Makes this process reach the host's driver and NVML through the shim.

    Whatever opens `libcuda.so.1` afterwards gets the shim. With no driver this still
    succeeds, and CUDA reports that there is no device. The environment is left as it
    is, so child processes do not get the shim; `cuda-shim run` covers those too.

    `libraries` are further parts of the driver to make available by name, such as
    `"libnvidia-encode.so.1"`. It raises `OSError` if the host lacks one of these.
    """
    if _is_driver_loaded():
        warnings.warn(
            f"{_DRIVER} is loaded already, so what uses it bypasses the shim; "
            "call cuda_shim.load() before importing anything that uses CUDA",
            RuntimeWarning,
            stacklevel=2,
        )
    shim = ctypes.CDLL(str(prefix() / "lib" / "cuda-shim" / _DRIVER))
    shim.cushim_load_library(_NVML.encode())
    shim.cushim_result_string.restype = ctypes.c_char_p
    for name in libraries:
        result = shim.cushim_load_library(name.encode())
        if result != 0:
            reason = shim.cushim_result_string(result).decode()
            raise OSError(f"cannot load {name}: {reason}; see `cuda-shim doctor`")


def _is_driver_loaded() -> bool:
    """Whether the driver's name is taken by something other than the shim."""
    try:
        loaded = ctypes.CDLL(_DRIVER, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return not hasattr(loaded, "cushim_abi_version")
