"""Densities and α_s at arrays of points, by the same code that generation runs."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sigmakin.backends import open_backend
from sigmakin.backends.interface import Backend, Kernel, address
from sigmakin.backends.library import load_module
from sigmakin.beams import coupling
from sigmakin.beams.density import DensityPoint
from sigmakin.beams.sets import Pdf
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer


def xf(pdf: Pdf, pdg: int, x: ArrayLike, q: ArrayLike, backend: Backend | None = None) -> np.ndarray:
    """x times the density of one flavour, at the scale `q` in GeV."""
    x, q = np.broadcast_arrays(np.asarray(x, float), np.asarray(q, float))
    column = np.array([pdf.column(pdg)], np.int32)
    return _run("xf", backend, {"table": pdf.table, "column": column, "x": x, "q": q})


def alpha_s(table: np.ndarray, q: ArrayLike, backend: Backend | None = None) -> np.ndarray:
    """`table` is a `Pdf.coupling`, or what `madevent_coupling` returns."""
    return _run("alpha_s", backend, {"table": table, "q": np.asarray(q, float)})


def run_kernel(
    backend: Backend, kernel: Kernel, count: int, buffers: Mapping[str, np.ndarray], written: str
) -> np.ndarray:
    """Runs `count` indices on copies of the `buffers`, and returns the one that is `written`."""
    held = {name: backend.to_device(array.flatten()) for name, array in buffers.items()}
    addresses = [address(held[name]) if name in held else 0 for name in kernel.parameters]
    indices, stream = backend.to_device(np.array([count])), backend.stream()
    stream.launch(kernel, address(indices), count, addresses)
    stream.wait()
    return backend.to_host(held[written]).reshape(buffers[written].shape)


def _run(name: str, backend: Backend | None, buffers: dict[str, np.ndarray]) -> np.ndarray:
    backend, result = backend or open_backend("cpu"), np.zeros(buffers["q"].shape)
    if not result.size:
        return result
    kernel = load_module(backend, _trace).kernel(name)
    return backend.call(run_kernel, backend, kernel, result.size, buffers | {"result": result}, "result")


def _trace() -> Module:
    density, strong = Tracer(), Tracer()
    x, q = (density.buffer(name)[density.index] for name in ("x", "q"))
    value = DensityPoint(density.buffer("table"), x, q).xf(density.buffer("column", "i32")[0])
    density.buffer("result", writable=True)[density.index] = value
    value = coupling.alpha_s(strong.buffer("table"), strong.buffer("q")[strong.index])
    strong.buffer("result", writable=True)[strong.index] = value
    return Module([density.finish("xf"), strong.finish("alpha_s")])
