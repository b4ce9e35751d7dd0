"""Tree-level matrix elements, compiled for GPUs and CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sigmakin.api.counters import Counters
from sigmakin.api.parameter_results import Gradient, Polynomial, Scan
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import Evaluation, Request, Sample, Summary
from sigmakin.api.spec import BridgeSpec
from sigmakin.errors import InputError, SigmakinError

if TYPE_CHECKING:
    from sigmakin.ahead_of_time import is_compiled, precompile
    from sigmakin.backends import open_backend
    from sigmakin.backends.cpu.target import cpu_target
    from sigmakin.backends.cuda.driver import device_count
    from sigmakin.backends.cuda.target import cuda_target
    from sigmakin.bridge import Bridge
    from sigmakin.compiler.resolution import Resolved, resolve

# These are imported at their first use, so that a worker that only talks to a service loads no compiler.
_MODULES = {
    "Bridge": "sigmakin.bridge",
    "Resolved": "sigmakin.compiler.resolution",
    "resolve": "sigmakin.compiler.resolution",
    "cpu_target": "sigmakin.backends.cpu.target",
    "cuda_target": "sigmakin.backends.cuda.target",
    "device_count": "sigmakin.backends.cuda.driver",
    "open_backend": "sigmakin.backends",
    "is_compiled": "sigmakin.ahead_of_time",
    "precompile": "sigmakin.ahead_of_time",
}
__all__ = [
    "Bridge",
    "BridgeLike",
    "BridgeSpec",
    "Counters",
    "Evaluation",
    "Gradient",
    "InputError",
    "Polynomial",
    "Request",
    "Resolved",
    "Sample",
    "Scan",
    "SigmakinError",
    "Summary",
    "cpu_target",
    "cuda_target",
    "device_count",
    "is_compiled",
    "open_backend",
    "precompile",
    "resolve",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
