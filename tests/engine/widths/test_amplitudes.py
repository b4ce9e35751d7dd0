import math
from collections import Counter

import pytest

from sigmakin.process.selection import Selection
from sigmakin.widths.amplitudes import squared_amplitudes
from sigmakin.widths.diagrams import Theory, decay_diagrams
from sigmakin.widths.quadrature import partial_width
from support import assert_close


def decay_of(resolved):
    definition = resolved.source.definition
    theory = Theory(resolved.model, resolved.point, resolved.point.alpha_s)
    parent, *products = (leg.pdg_ids[0] for leg in (*definition.initial, *definition.final))
    selection = Selection(resolved.model.interactions, definition, 0, False)
    return theory, parent, tuple(products), decay_diagrams(theory, parent, tuple(products), selection)


@pytest.mark.parametrize(
    ("process", "model"),
    [("w+ > u d~ g g", "sm"), ("w+ > u d~ u u~ QED=1", "sm"), ("phi > e+ e- a", "probe")],
)
def test_decay_amplitudes_equal_the_compiled_ones(shared_bridge, process, model):
    bridge = shared_bridge(process, model=model)
    momenta, _ = bridge.flat_momenta(8, seed=3)
    theory, parent, products, diagrams = decay_of(bridge.resolved)
    squares, _ = squared_amplitudes(theory, parent, products, [diagrams], momenta[:, 1:].transpose(1, 2, 0))
    symmetry = math.prod(map(math.factorial, Counter(products).values()))
    assert_close(squares / symmetry, bridge.sequence(momenta).me)


def test_the_quadrature_equals_a_flat_average(shared_bridge):
    bridge = shared_bridge("h > w+ w- z", parameters={"MH": 400})
    momenta, weight = bridge.flat_momenta(50_000, seed=3)
    samples = weight * bridge.sequence(momenta).me
    error = samples.std() / math.sqrt(len(samples))
    assert partial_width(*decay_of(bridge.resolved)) == pytest.approx(samples.mean(), abs=4 * error)
