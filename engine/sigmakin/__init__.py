"""Tree-level matrix elements, compiled for GPUs and CPUs."""

from sigmakin.backends import open_backend
from sigmakin.backends.cpu.target import cpu_target
from sigmakin.backends.cuda.driver import device_count
from sigmakin.backends.cuda.target import cuda_target
from sigmakin.bridge import Bridge
from sigmakin.counters import Counters
from sigmakin.errors import InputError, SigmakinError
from sigmakin.results import Evaluation, Request, Sample, Summary
from sigmakin.runtime.batch import needs_diagrams
from sigmakin.spec import BridgeSpec, Resolved, resolve
from sigmakin.store import is_compiled, precompile

__all__ = [
    "Bridge",
    "BridgeSpec",
    "Counters",
    "Evaluation",
    "InputError",
    "Request",
    "Resolved",
    "Sample",
    "SigmakinError",
    "Summary",
    "cpu_target",
    "cuda_target",
    "device_count",
    "is_compiled",
    "needs_diagrams",
    "open_backend",
    "precompile",
    "resolve",
]
