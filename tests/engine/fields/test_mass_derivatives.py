import numpy as np
import pytest

from sigmakin.errors import ParameterError
from support import random_events


@pytest.mark.parametrize(
    ("process", "names"),
    [("e+ e- > eta eta / hel flat", ["Mten", "Wten"]), ("e+ e- > v v / odd-", ["Mrho", "Wrho"])],
    ids=["spin 2", "spin 3/2"],
)
def test_the_gradient_goes_through_the_numerators_of_higher_spins(exotic_bridge, process, names):
    bridge = exotic_bridge(process)
    momenta, own = random_events(bridge, 8, 250.0), bridge.resolved.point.external
    points = [{name: own[name] + step} for name in names for step in (1e-3, -1e-3)]
    differences = bridge.scan(momenta, points).me.reshape(8, 2, 2) @ [500, -500]
    np.testing.assert_allclose(bridge.gradient(momenta, names).gradient, differences, rtol=1e-5)
    assert differences.all()


@pytest.mark.parametrize("name", ["Cut", "Mrun"])
def test_a_parameter_of_a_form_factor_or_a_custom_propagator_is_refused(exotic_bridge, name):
    with pytest.raises(ParameterError, match=f"{name} stands in a form factor or a custom propagator"):
        exotic_bridge(
            "e+ e- > soft > e+ e- QED=2" if name == "Cut" else "e+ e- > run > e+ e- QED=2"
        ).gradient(np.empty((0, 4, 4)), [name])
