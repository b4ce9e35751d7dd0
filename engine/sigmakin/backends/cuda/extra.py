"""Prints the CUDA version whose extra suits this machine: 12, 13 or nothing.

The Makefile runs it before anything is installed, so it imports only the standard library.
"""

import ctypes

_MAJOR, _MINOR = 75, 76  # the driver's numbers for the two parts of a compute capability
_OLDEST_FOR_CUDA_13 = 75  # NVRTC 13 has dropped the V100, although its driver still runs one


def suitable_version(driver_version: int, capabilities: list[int]) -> str:
    if driver_version < 12000:
        return ""
    is_recent = driver_version >= 13000 and all(each >= _OLDEST_FOR_CUDA_13 for each in capabilities)
    return "13" if is_recent else "12"


def _ask_driver() -> tuple[int, list[int]]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, []
    version, count, major, minor = (ctypes.c_int() for _ in range(4))
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(count))
    capabilities = []
    for device in range(count.value):
        driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
        capabilities.append(10 * major.value + minor.value)
    return version.value, capabilities


if __name__ == "__main__":
    print(suitable_version(*_ask_driver()))
