"""The CPU (llvmlite) and CUDA (CuPy, NVRTC) back ends."""

import functools
import threading
import time

from sigmakin.backends.cpu.device import CpuBackend
from sigmakin.backends.cpu.target import cpu_target
from sigmakin.backends.cuda.driver import device_count
from sigmakin.backends.interface import Backend
from sigmakin.errors import DeviceError, InputError

_opening = threading.Lock()


def open_backend(
    name: str = "auto", device: int = 0, threads: int | None = None, simd_bits: int | None = None
) -> Backend:
    """One object for each choice. `auto` takes the GPU if there is one; a broken GPU is an error."""
    if name not in ("auto", "cuda", "cpu"):
        raise InputError(f"unknown back end {name!r}; choose auto, cuda or cpu")
    with _opening:
        if name == "cuda" or (name == "auto" and device_count()):
            return _open_cuda(device)
        return _open_cpu(threads, simd_bits)


@functools.cache
def _open_cpu(threads: int | None, simd_bits: int | None) -> Backend:
    start = time.perf_counter()
    backend = CpuBackend(cpu_target(simd_bits), threads)
    backend.startup_seconds = time.perf_counter() - start
    return backend


@functools.cache
def _open_cuda(device: int) -> Backend:
    start = time.perf_counter()
    if not 0 <= device < device_count():
        raise DeviceError(f"there is no CUDA device {device}: this machine shows {device_count()}")
    try:
        from sigmakin.backends.cuda.device import CudaBackend
    except ImportError as error:
        advice = "install sigmakin's extra cuda12 or cuda13, or choose the cpu back end"
        raise DeviceError(
            f"this machine has a GPU, but CuPy cannot be imported ({error}); {advice}"
        ) from error
    backend = CudaBackend(device)
    backend.startup_seconds = time.perf_counter() - start
    return backend
