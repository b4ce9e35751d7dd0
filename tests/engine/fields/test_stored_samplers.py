"""Version 0.1.0 read neither form factors nor custom propagators, and its samplers do not hold them."""

import sigmakin

UNREAD_BY_THE_RELEASE = """
from object_library import FormFactor, Propagator
from probes import ELECTRONS, LEFT, coupling, heavy, structure, vertex

FALLING = structure([2, 2, 3], "SOFT*Gamma(3,2,1) + Mass(3)*P(3,1)*Identity(2,1)/MS**2")
FALLING.formfactors = [FormFactor(name="SOFT", type="real", value="1/(1 + P(-1,3)**2/{scale}**2)")]
vertex([*ELECTRONS, heavy(9000025, "soft", "soft", 3, 85.0, 3.0)], ("1", FALLING, coupling("yuk", QED=1)))
own = Propagator(name="OWN", numerator="-Metric(1,2)", denominator="P(-1,id)**2 - {scale}**2")
run = heavy(9000026, "run", "run", 3, 100.0, 8.0, propagator=own)
vertex([*ELECTRONS, run], ("1", LEFT, coupling("yuk", QED=1)))
"""


def test_form_factors_and_propagators_change_the_id_but_no_samplers_digest(extended_probe):
    spec = sigmakin.BridgeSpec("e+ e- > u u~", model="unread")
    one, other = (
        sigmakin.resolve(spec, extended_probe("unread", UNREAD_BY_THE_RELEASE.format(scale=scale)))
        for scale in (300, 400)
    )
    assert one.sampler_id == other.sampler_id
    assert one.id != other.id
    assert one.code_id != other.code_id
