"""Runs a share of numba-cuda's cudadrv tests, and writes each one's outcome to a file.

frameworks_numba.py SHARD SHARDS OUTPUT [STAND_IN]
"""

import sys
import unittest
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from unittest.mock import Mock

from frameworks import check_process

PACKAGE = "numba.cuda.tests.cudadrv"

# The tests' base class imports filecheck, which these tests do not use. This is not in `main`
# because some of them start processes, which import this file again.
if not find_spec("filecheck"):
    for part in ["", ".matcher", ".options", ".parser", ".finput"]:
        sys.modules["filecheck" + part] = Mock()

# numba-cuda 0.30 compiles no kernel without this alias, which NumPy 2.5 dropped.
numpy = import_module("numpy")
vars(numpy).setdefault("row_stack", lambda arrays: numpy.vstack(arrays))


def outcome(test: unittest.TestCase, result: unittest.TestResult) -> str:
    kinds = {
        "error": result.errors,
        "failed": result.failures,
        "skipped": result.skipped,
        "expected-failure": result.expectedFailures,
    }
    for kind, entries in kinds.items():
        # An entry may be about one of the test's subtests.
        if any(getattr(entry, "test_case", entry) is test for entry, _ in entries):
            return kind
    return "passed"


class Result(unittest.TestResult):
    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        with open(sys.argv[3], "a") as output:
            print(outcome(test, self), test.id(), file=output)


def main() -> None:
    # One test needs cffi, and its whole module imports it. Numba must not be deceived.
    if not find_spec("cffi"):
        import_module("numba.cuda.typing.cffi_utils")
        import_module("numba.core.typing.cffi_utils")
        sys.modules["cffi"] = Mock()

    shard, shards = int(sys.argv[1]), int(sys.argv[2])
    modules = sorted(
        module.name for module in iter_modules(import_module(PACKAGE).__path__)
    )
    names = [f"{PACKAGE}.{module}" for module in modules[shard::shards]]
    suite = unittest.defaultTestLoader.loadTestsFromNames(names)
    result = suite.run(Result())
    for test, traceback in result.errors + result.failures:
        print(test.id(), traceback.strip().splitlines()[-1])
    check_process(sys.argv[4] if len(sys.argv) > 4 else None)


if __name__ == "__main__":
    main()
