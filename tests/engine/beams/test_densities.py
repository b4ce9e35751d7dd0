import json
from pathlib import Path

import numpy as np
import pytest

from sigmakin.beams.coupling import madevent_coupling
from sigmakin.beams.evaluate import alpha_s, run_kernel, xf
from sigmakin.beams.grid import write_grid
from sigmakin.beams.leptons import photon_flux, radiation_exponent, structure_function
from sigmakin.beams.sets import load_pdf
from sigmakin.beams.toy import toy_grid
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer
from support import DOUBLE

LHAPDF = json.loads(Path(__file__).with_name("lhapdf.json").read_text())


@pytest.mark.parametrize("case", LHAPDF["densities"], ids=["default", "log", "nearest", "two knots"])
def test_densities_agree_with_lhapdf_inside_and_outside_the_grid(backend, install, case):
    folder = install("Toy", **case["settings"])
    if case["two_knots"]:
        grid = toy_grid(0)
        grid = grid._replace(q=np.delete(grid.q, 1), values=np.delete(grid.values, 1, axis=2))
        (folder / "Toy_0000.dat").write_text("---\n" + write_grid(grid))
    x, q = np.array(LHAPDF["points"])[case["points"]].T
    for pdg, expected in case["xf"].items():
        np.testing.assert_allclose(xf(load_pdf("Toy"), int(pdg), x, q, backend), expected, DOUBLE, 1e-20)


@pytest.mark.parametrize("case", LHAPDF["couplings"], ids=lambda case: case["settings"].get("AlphaS_Type"))
def test_alpha_s_agrees_with_lhapdf(backend, install, case):
    install("Toy", **case["settings"])
    found = alpha_s(load_pdf("Toy").coupling, LHAPDF["scales"], backend)
    np.testing.assert_allclose(found, case["alpha_s"], DOUBLE)


@pytest.mark.parametrize(
    ("loops", "expected"),
    [
        (1, [0.50395962, 0.40216123, 0.28747432, 0.17120211, 0.13, 0.07950219]),
        (2, [0.79090962, 0.51394500, 0.31925802, 0.17453281, 0.13, 0.07828507]),
    ],
)
def test_alpha_s_agrees_with_madevent(backend, loops, expected):
    """The figures are those of MadGraph5_aMC@NLO 3.5.7."""
    found = alpha_s(madevent_coupling(0.13, loops), [1, 1.42, 3, 20, 91.188, 5000], backend)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_grids_own_values_come_back_at_its_knots(backend):
    grid = toy_grid(3)
    for pdg, values in zip(grid.flavours, grid.values, strict=True):
        found = xf(load_pdf("toy/3"), pdg, grid.x[:, None], grid.q, backend)
        np.testing.assert_allclose(found, values, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("q", [2.0, 100.0])
def test_the_toy_keeps_the_sum_rules(backend, q):
    toy, logs = load_pdf("toy"), np.linspace(np.log(1e-7), 0, 4000)
    densities = {pdg: xf(toy, pdg, np.exp(logs), q, backend) for pdg in toy.flavours}
    assert np.trapezoid(sum(densities.values()) * np.exp(logs), logs) == pytest.approx(1, abs=2e-3)
    assert np.trapezoid(densities[2] - densities[-2], logs) == pytest.approx(2, abs=0.02)


def test_what_is_absent_or_unphysical_is_zero(backend):
    toy = load_pdf("toy")
    assert not xf(toy, 6, [1e-9, 0.1], 100, backend).any()
    assert not xf(toy, 21, [0, -1, 1.5, np.nan, 0.1, 0.1, 0.1], [9, 9, 9, 9, 0, -9, np.nan], backend).any()


def test_an_antiproton_has_the_antiquarks():
    toy = load_pdf("toy")
    assert [toy.column(pdg, -2212) for pdg in (2, -1, 21, 22)] == [toy.column(pdg) for pdg in (-2, 1, 21, 22)]


def test_lepton_beams_agree_with_madevent(backend):
    """The figures are those of MadGraph5_aMC@NLO 3.5.7, whose grid holds f(x) (1 − x)^(1 − β)."""
    tracer = Tracer()
    x, q = (tracer.buffer(name)[tracer.index] for name in ("x", "q"))
    result = tracer.buffer("result", writable=True)
    result[2 * tracer.index] = structure_function(tracer, x, 1 - x, q)
    result[2 * tracer.index + 1] = photon_flux(x, q, 0.511e-3)
    kernel = backend.load(backend.target.compile(Module([tracer.finish("leptons")]))).kernel("leptons")
    x = np.array([0.3536463, 0.82770302, 0.99998591, 0.0023842441, 0.01, 0.7])
    q = np.array([1.0, 166.8101, 9999.9966, 166.8101, 10, 10])
    found = run_kernel(backend, kernel, len(x), {"x": x, "q": q, "result": np.zeros((len(x), 2))}, "result")
    regular = found[:, 0] * (1 - x) ** (1 - np.array([radiation_exponent(each) for each in q]))
    np.testing.assert_allclose(regular[:4], [0.019724142, 0.051796208, 0.082774887, 0.03228624], rtol=1e-6)
    np.testing.assert_allclose(found[4:, 1], [6.4325437, 0.033867945], rtol=1e-6)
