"""A process gives the same values as straight-line code, in stages, and in several passes of stages."""

import numpy as np
import pytest

import sigmakin
from sigmakin.kernel.ir import STAGED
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
