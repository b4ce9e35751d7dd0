import pickle
import subprocess
import sys

import sigmakin
from support import resolve

PUBLIC = {
    *("Bridge", "BridgeSpec", "Resolved", "resolve", "Counters"),
    *("Request", "Evaluation", "Sample", "Summary", "Scan", "Polynomial", "Gradient", "BridgeLike"),
    *("SigmakinError", "InputError"),
    *("open_backend", "device_count", "cpu_target", "cuda_target", "precompile", "is_compiled"),
}


def test_the_public_names():
    assert set(sigmakin.__all__) == PUBLIC
    assert all(hasattr(sigmakin, name) for name in PUBLIC)


def test_the_engine_imports_nothing_of_the_service():
    script = """
import importlib, pkgutil, sys, sigmakin
for module in pkgutil.walk_packages(sigmakin.__path__, "sigmakin."):
    # These are loaded only for a GPU, as a script, and for a jagged column.
    if not module.name.endswith((".cuda.device", ".ufo_export", ".api.arrow")):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "sigmakin.generation.generate" in loaded
    assert not loaded & {"fastapi", "starlette", "pyarrow", "prometheus_client", "sigmakin_service"}


def test_the_client_loads_no_compiler():
    script = "import sys; from sigmakin_service import Client, merge_samples; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    engine = {name.split(".")[1] for name in loaded if name.startswith("sigmakin.")}
    assert engine == {"api", "errors"}
    assert not {"llvmlite", "fastapi"} & set(loaded)


def test_what_a_compiling_process_needs_can_be_pickled(backend):
    resolved = resolve("g g > t t~")
    copy, target = pickle.loads(pickle.dumps((resolved, backend.target)))
    assert (copy.id, copy.process, target) == (resolved.id, "g g > t t~", backend.target)
