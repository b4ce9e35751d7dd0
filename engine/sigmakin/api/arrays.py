"""What a caller's arrays are, and how results go back in the same kind.

PyTorch, JAX and CuPy are never imported here: a caller who passes their arrays has done that.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from sigmakin.errors import BatchError

Array = Any  # of NumPy, CuPy, PyTorch or JAX; a result lives where the request's momenta did
_ARRAY_TYPES = {"cupy": "ndarray", "torch": "Tensor", "jax": "Array"}
_CUDA_DEVICES = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged


def framework_of(array: object) -> str | None:
    if type(array) is not np.ndarray:
        for name, kind in _ARRAY_TYPES.items():
            if isinstance(array, getattr(sys.modules.get(name), kind, ())):
                return name
    return None


def gpu_of(name: str, given: Array) -> int | None:
    """The number of the GPU that holds the array, by DLPack's protocol; None if it is read on the host."""
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack_device__"):
        return None
    _require_constant(name, given)
    try:
        kind, number = given.__dlpack_device__()
    except (TypeError, ValueError, BufferError):  # such as Arrow's lists, or an array on several devices
        return None
    return number if kind in _CUDA_DEVICES else None


def shareable(given: Array) -> Array:
    """PyTorch shares neither a tensor that is marked for gradients, nor a view that negates its memory."""
    return given.detach().resolve_neg() if framework_of(given) == "torch" else given


def on_host(name: str, given: Array) -> Array:
    """An array of another library as NumPy's, with a copy only from a device. Anything else stays."""
    framework = framework_of(given)
    if framework is None:
        return (
            np.from_dlpack(given)
            if hasattr(given, "__dlpack__") and not hasattr(given, "__array__")
            else given
        )
    _require_constant(name, given)
    if framework == "torch":
        return given.numpy(force=True)
    return given.get() if framework == "cupy" else np.asarray(given)


def require_real(name: str, array: Array) -> None:
    if array.dtype.kind not in "fiu":
        raise BatchError(f"{name} has type {array.dtype}; give real numbers")


def converter(template: Array) -> Callable[[Array], Array] | None:
    """What turns a NumPy or CuPy array into one of `template`'s framework, on its device, if it has one."""
    framework = framework_of(template)
    # Without its 64-bit mode JAX would round `me` to a float32, in which it often underflows to 0.
    if framework is None or (framework == "jax" and not sys.modules["jax"].config.jax_enable_x64):
        return None
    return functools.partial(_CONVERTERS[framework], sys.modules[framework], template)


def like(template: Array, array: Array) -> Array:
    convert = converter(template)
    return convert(array) if convert else array


def _to_cupy(cupy: Any, template: Array, array: Array) -> Array:
    if isinstance(array, cupy.ndarray):
        return array
    with template.device:
        return cupy.asarray(array)


def _to_torch(torch: Any, template: Array, array: Array) -> Array:
    if isinstance(array, torch.Tensor):
        return array
    if array.dtype.kind == "u":  # PyTorch does not index with these
        array = array.astype(np.int64)
    if isinstance(array, np.ndarray):
        return torch.as_tensor(np.require(array, requirements="W"), device=template.device)
    return torch.from_dlpack(array)


def _to_jax(jax: Any, template: Array, array: Array) -> Array:
    if isinstance(array, jax.Array):
        return array
    if not isinstance(array, np.ndarray):
        return jax.dlpack.from_dlpack(array)
    return jax.device_put(array, getattr(template, "device", None))  # a tracer has no device


_CONVERTERS = {"cupy": _to_cupy, "torch": _to_torch, "jax": _to_jax}


def _require_constant(name: str, given: Array) -> None:
    """A result that silently left the caller's graph would give a wrong gradient."""
    framework = framework_of(given)
    if framework == "torch" and given.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise BatchError(f"{name} requires a gradient, which no result would carry; pass {name}.detach()")
    if framework == "jax" and isinstance(given, sys.modules["jax"].core.Tracer):
        raise BatchError(f"{name} is being traced by JAX; call the bridge outside, or in jax.pure_callback")
