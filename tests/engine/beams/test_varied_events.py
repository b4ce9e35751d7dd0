import numpy as np
import pytest

import sigmakin
from sigmakin.beams.evaluate import alpha_s, xf
from sigmakin.beams.sets import load_pdf
from sigmakin.beams.variations import VariationPlan
from support import assert_close

BEAMS = [{"particle": "p", "energy": 900, "pdf": "toy"}, {"particle": "p~", "energy": 1100, "pdf": "toy"}]
VARIATIONS = {"mur": [0.3, 1], "muf": [1, 2], "dyn": [-1, 4]}


@pytest.mark.parametrize("process", ["g g > t t~", "u u~ > d d~ QED<=2 QCD<=2"])
def test_a_varied_weight_is_that_of_the_event_evaluated_again(backend, process):
    """The second process has three powers of α_s."""
    bridge = sigmakin.Bridge(process, backend=backend)
    options = {"beams": BEAMS, "cuts": {"run_card": {"ptj": 200}}}
    sample = bridge.generate(events=4000, seed=1, variations=VARIATIONS, **options)
    first, second = bridge.subprocesses[0].pdg_ids[:2]
    energy = 2 * np.sqrt(900 * sample.x1 * 1100 * sample.x2)

    def weight(mur, muf, _, dyn, pdf):
        mu_r, mu_f = (sample.mu_r, sample.mu_f[:, 0]) if dyn == -1 else (energy, energy)
        me = bridge.sequence(sample.momenta, alpha_s=alpha_s(pdf.coupling, mur * mu_r)).me
        return (
            me
            * xf(pdf, first, sample.x1, muf * mu_f)
            * xf(pdf, second if second == 21 else -second, sample.x2, muf * mu_f)
        )

    plan = VariationPlan(VARIATIONS, load_pdf("toy"))
    assert len(sample.weight) > 5
    assert_close(
        sample.variation_ratios.T, [weight(*each) / weight(*plan.nominal) for each in plan.variations], 1e-8
    )
