"""A process gives the same values as straight-line code, in stages, and in several passes of stages."""

import numpy as np
import pytest

import sigmakin
from sigmakin.kernel.ir import STAGED
from sigmakin.kernel.schedule import MatrixRoutine, ParkingRoutine
from sigmakin.lowering import gram_weights, projections
from support import assert_close, compile_again, random_events


class Reshaped:
    """A target that tells the compiler of another machine."""

    def __init__(self, target, changes):
        self.target, self.changes = target, changes

    def machine(self, real):
        return self.target.machine(real)._replace(**self.changes)

    def __repr__(self):
        return repr(self.target)

    def __getattr__(self, name):
        return getattr(self.target, name)


@pytest.mark.parametrize("process", ["g g > t t~", "e+ e- > w+ w-"])
def test_every_form_gives_the_same_values_and_choices(shared_bridge, backend, monkeypatch, process):
    straight = shared_bridge(process)
    assert straight.evaluator.code.programs["summed"][0].program.kernel != STAGED
    momenta, (rndhel, rndcol) = random_events(straight, 300), np.random.default_rng(3).random((2, 300))
    expected = straight.sequence(momenta, rndhel=rndhel, rndcol=rndcol)

    operations, usual = [], backend.target
    for reals in (10**6, 400, 1):
        target = Reshaped(usual, {"straight_line": 0, "preferred_reals": reals, "scratch_reals": reals})
        compile_again(monkeypatch)
        monkeypatch.setattr(backend, "target", target)
        staged = sigmakin.Bridge(process, backend=backend)
        operations.append(staged.operations)
        assert_close(staged.sequence(momenta).me, expected.me)
        result = staged.sequence(momenta, rndhel=rndhel, rndcol=rndcol)
        assert {own.program.kernel for (own,) in staged.evaluator.code.programs.values()} == {STAGED}
        assert_close(result.me, expected.me)
        assert (result.helicity_index == expected.helicity_index).all()
        assert (result.color_index == expected.color_index).all()
    assert operations[-1] > operations[0]  # passes repeat some work


def compiled_for(monkeypatch, backend, process, changes):
    """A bridge in stages for a changed machine, and the routines that are compiled for it."""
    target = Reshaped(backend.target, {"straight_line": 0, **changes})
    routines, compile_module = [], backend.target.compile
    target.compile = lambda module: routines.extend(module.routines) or compile_module(module)
    compile_again(monkeypatch)
    monkeypatch.setattr(backend, "target", target)
    return sigmakin.Bridge(process, backend=backend), routines


@pytest.mark.parametrize(
    ("process", "changes"),
    [
        pytest.param("g g > g g g", {"scratch_reals": 500}, id="real amplitudes"),
        pytest.param("e+ e- > w+ w-", {"scratch_reals": 1}, id="three states, and no room for a batch"),
        pytest.param(
            "g g > t t~ g",
            {"scratch_reals": 400, "accumulators": 2, "tabled_colors": 0, "matrix_units": True},
            id="matrix routines",
        ),
    ],
)
def test_parked_amplitudes_give_the_same_terms(shared_bridge, backend, monkeypatch, process, changes):
    usual, outputs = shared_bridge(process), ["helicity_me", "flow_me"]
    momenta = random_events(usual, 20)
    expected = usual.sequence(momenta, outputs=outputs)

    bridge, routines = compiled_for(monkeypatch, backend, process, {"preferred_reals": 1, **changes})
    result = bridge.sequence(momenta, outputs=outputs)
    assert ParkingRoutine in map(type, routines)
    assert (MatrixRoutine in map(type, routines)) == ("matrix_units" in changes)
    assert_close(result.me, expected.me)
    for name in outputs:
        scale = expected.outputs[name].max(axis=1, keepdims=True)
        np.testing.assert_allclose(result.outputs[name] / scale, expected.outputs[name] / scale, atol=1e-11)


def test_merged_routines_give_the_same_values(shared_bridge, backend, monkeypatch):
    usual = shared_bridge(process := "u u~ > t t~ g g")
    momenta = random_events(usual, 20)
    expected = usual.sequence(momenta).me

    if backend.name == "cpu":  # only single events can skip terms, and not whole vectors of them
        backend = sigmakin.open_backend("cpu", simd_bits=64)
    bridge, routines = compiled_for(monkeypatch, backend, process, {"most_unmerged_code": 1})
    assert any(routine.function.uses("when") for routine in routines)
    assert_close(bridge.sequence(momenta).me, expected)


@pytest.mark.parametrize(
    ("process", "changes"),
    [
        pytest.param("g g > t t~", {"scratch_reals": 1, "tabled_colors": 0}, id="looped and tabled"),
        pytest.param(
            "g g > g g g", {"scratch_reals": 500, "has_slow_memory": True}, id="parked, in several stages"
        ),
        pytest.param("u u~ > g g g", {"accumulators": 4}, id="a stage of butterflies"),
    ],
)
def test_every_form_gives_the_same_correlations(shared_bridge, backend, monkeypatch, process, changes):
    usual, outputs = shared_bridge(process), ["color_correlated", "spin_correlated"]
    momenta = random_events(usual, 20)
    expected = usual.sequence(momenta, outputs=outputs)

    monkeypatch.setattr(gram_weights, "_FEW_PRODUCTS", 0)
    monkeypatch.setattr(projections, "_FEWEST_COMPONENTS", 0)
    bridge, routines = compiled_for(monkeypatch, backend, process, {"preferred_reals": 1, **changes})
    result = bridge.sequence(momenta, outputs=outputs)
    assert ParkingRoutine in map(type, routines) or "has_slow_memory" not in changes
    assert_close(result.me, usual.sequence(momenta).me)
    for name in outputs:
        np.testing.assert_allclose(
            (result.outputs[name] - expected.outputs[name]).T / result.me, 0, atol=1e-11
        )
