"""Written by `cuda-shim patch`. The module beside this one imports it first."""

from __future__ import annotations

import os
from typing import Any


def _with_defaults(real: dict[bytes, bytes]) -> Any:
    """Makes the store behind `os.environ` answer for variables that it does not list.

    So this process finds them, and no child inherits them, even from a copy.
    """

    class Store(dict):  # type: ignore[type-arg]
        def __missing__(self, name: bytes) -> bytes:
            return defaults[name]

        def __delitem__(self, name: bytes) -> None:
            if defaults.pop(name, None) is None or name in self:
                super().__delitem__(name)

    defaults: dict[bytes, bytes] = {}
    store: Any = Store(real)
    store.cuda_shim_defaults = defaults
    return store


def _set_default(names: list[str], value: bytes) -> None:
    if any(name in os.environ for name in names):
        return
    environ: Any = os.environ
    environb: Any = os.environb
    if not isinstance(getattr(environ, "_data", None), dict):
        environ.update(dict.fromkeys(names, os.fsdecode(value)))
        return
    if not hasattr(environ._data, "cuda_shim_defaults"):
        environ._data = environb._data = _with_defaults(environ._data)
    for name in names:
        environ._data.cuda_shim_defaults[name.encode()] = value


def _load(paths: list[str]) -> None:
    import ctypes
    import warnings

    # One may need another that comes after it.
    while paths:
        failures = {}
        for path in paths:
            try:
                ctypes.CDLL(path)
            except OSError as error:
                failures[path] = error
        if len(failures) == len(paths):
            for failure in failures.values():
                warnings.warn(f"cuda-shim: a pinned library: {failure}", stacklevel=2)
            return
        paths = list(failures)


def _teach(reader: str) -> None:
    """Makes a native `getenv(name, ...)` find the defaults too."""
    import importlib

    module_name, _, function = reader.rpartition(".")
    try:
        module = importlib.import_module(module_name)
        native = getattr(module, function)
    except (ImportError, AttributeError):
        return

    def getenv(name: str, *rest: object) -> object:
        return os.environ[name] if name in os.environ else native(name, *rest)

    setattr(module, function, getenv)


def _apply(
    libraries: list[bytes],
    variables: list[tuple[list[str], bytes]],
    readers: list[str],
) -> None:
    here = os.fsencode(os.path.dirname(os.path.realpath(__file__)))

    def absolute(path: bytes) -> bytes:
        return os.path.abspath(os.path.join(here, path))

    for names, value in variables:
        _set_default(names, absolute(value))
    if libraries:
        _load([os.fsdecode(absolute(path)) for path in libraries])
    for reader in readers:
        _teach(reader)
