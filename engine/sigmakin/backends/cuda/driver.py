"""The few calls of the CUDA driver that CuPy lacks, or that must work without CuPy."""

import ctypes
import functools
from collections.abc import Callable

from sigmakin.errors import DeviceError

_NAME = "libcuda.so.1"
_NO_DEVICE, _STUB_LIBRARY = 100, 34


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_NAME)


@functools.cache
def device_count() -> int:
    """The number of GPUs, which is 0 without a driver.

    Any other failure is an error, so that the CPU never hides a broken GPU.
    """
    try:
        driver = _library()
    except OSError:
        return 0
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE, _STUB_LIBRARY):
        raise DeviceError(
            f"the CUDA driver failed to start (error {status}); mend it, or choose the cpu back end"
        )
    return count.value


@functools.cache
def primary_context(device: int) -> int:
    """The context that CuPy and the CUDA runtime use for that device. It is never closed."""
    driver, handle, context = _library(), ctypes.c_int(), ctypes.c_void_p()
    status = driver.cuDeviceGet(ctypes.byref(handle), device) or driver.cuDevicePrimaryCtxRetain(
        ctypes.byref(context), handle
    )
    if status or not context.value:
        raise DeviceError(f"GPU {device} cannot be opened (error {status})")
    return context.value


@functools.cache
def _copier() -> Callable[[int, int, int, int], int]:
    function = ctypes.PyDLL(_NAME).cuMemcpyAsync
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    return function


def copy_briefly(destination: int, source: int, size: int, stream: int) -> None:
    """Keeps the GIL: in a busy service, getting it back takes far longer than queueing a small copy."""
    if status := _copier()(destination, source, size, stream):
        raise DeviceError(f"a copy to or from the GPU failed (error {status})")
