"""The workloads of frameworks.sh: frameworks.py WORKLOAD [STAND_IN].

Each checks its own result. The process must then hold one real driver, and STAND_IN if it is given.
"""

import ctypes
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

TRITON_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def double_all(pointer):
    addresses = pointer + tl.arange(0, 128)
    tl.store(addresses, tl.load(addresses) * 2)
"""


def matmul() -> None:
    torch = import_module("torch")
    a, b = torch.randn(2, 256, 256, dtype=torch.float64)
    torch.testing.assert_close((a.cuda() @ b.cuda()).cpu(), a @ b)


def compiled() -> None:
    torch = import_module("torch")

    def function(x: Any) -> Any:
        return (x.sin() * 2 + x.cos()).relu()

    x = torch.randn(4096, device="cuda")
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), function(x))
    assert import_module("torch._inductor.metrics").generated_kernel_count > 0


def profiler() -> None:
    torch = import_module("torch")
    x = torch.randn(256, 256, device="cuda")
    activities = [
        torch.profiler.ProfilerActivity.CPU,
        torch.profiler.ProfilerActivity.CUDA,
    ]
    with torch.profiler.profile(activities=activities) as profile:
        (x @ x).sum().item()
        torch.cuda.synchronize()
    assert any(
        event.device_type == torch.autograd.DeviceType.CUDA
        for event in profile.events()
    )


def nccl() -> None:
    torch = import_module("torch")
    distributed = import_module("torch.distributed")
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    store = distributed.FileStore("rendezvous", 1)
    distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    source = torch.arange(8.0, device="cuda")
    gathered = torch.zeros_like(source)
    distributed.all_reduce(source)
    distributed.all_gather_into_tensor(gathered, source)
    assert gathered.tolist() == list(range(8))
    distributed.destroy_process_group()


def triton() -> None:
    x = import_module("torch").arange(128.0, device="cuda")
    # Triton compiles a kernel from the source file of its module.
    Path("kernel.py").write_text(TRITON_KERNEL)
    sys.path.insert(0, str(Path.cwd()))
    import_module("kernel").double_all[(1,)](x)
    assert x.tolist() == list(range(0, 256, 2))


def cupy() -> None:
    cp = import_module("cupy")
    square = cp.ElementwiseKernel("int64 x", "int64 y", "y = x * x", "square")
    assert square(cp.arange(5)).tolist() == [0, 1, 4, 9, 16]


def jax() -> None:
    jit, numpy = import_module("jax").jit, import_module("jax.numpy")
    result = jit(lambda x: (x @ x).sum())(numpy.ones((64, 64)))
    assert {device.platform for device in result.devices()} == {"gpu"}
    assert float(result) == 64**3


def bindings() -> None:
    driver = import_module("cuda.bindings.driver")

    def call(function: Any, *arguments: Any) -> Any:
        result, *values = function(*arguments)
        assert result == driver.CUresult.CUDA_SUCCESS, (function, result)
        return values[0] if values else None

    call(driver.cuInit, 0)
    device = call(driver.cuDeviceGet, 0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, device))
    ptx = b".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n"
    image = ctypes.create_string_buffer(ptx)
    module = call(driver.cuModuleLoadData, ctypes.addressof(image))
    call(driver.cuModuleGetFunction, module, b"nothing")
    buffer, value = call(driver.cuMemAlloc, 4), ctypes.c_uint32()
    call(driver.cuMemsetD32, buffer, 42, 1)
    call(driver.cuMemcpyDtoH, ctypes.addressof(value), buffer, 4)
    assert value.value == 42


def check_process(stand_in: str | None) -> None:
    mappings = (
        line.split(maxsplit=5)
        for line in Path("/proc/self/maps").read_text().splitlines()
    )
    files = {Path(fields[-1]) for fields in mappings}
    drivers = {file for file in files if file.name.startswith("libcuda.so")}
    if stand_in:
        assert Path(stand_in).resolve() in drivers, (
            f"the stand-in is not among {drivers}"
        )
        drivers.remove(Path(stand_in).resolve())
    assert len(drivers) == 1, f"expected one real driver, found {drivers}"
    by_name = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    assert hasattr(by_name, "cushim_abi_version") == bool(stand_in)
    print("driver", *drivers, "behind the stand-in" if stand_in else "alone")


if __name__ == "__main__":
    workloads = [matmul, compiled, profiler, nccl, triton, cupy, jax, bindings]
    {workload.__name__: workload for workload in workloads}[sys.argv[1]]()
    check_process(sys.argv[2] if len(sys.argv) > 2 else None)
