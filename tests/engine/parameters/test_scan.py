import pickle

import numpy as np
import pytest

from sigmakin.api.results import Request
from sigmakin.errors import BatchError, ParameterError
from sigmakin.parameters.plans import make_plan
from support import assert_close, assert_identical

PROCESS, OPTIONS = "q q > q q NP<=2 QED<=2", {"model": "probe", "labels": {"q": ["u", "u~"]}}
POLYNOMIAL = [{"cFour": 0.3 * n, "cFive": -n} for n in range(-5, 6)]
GRID = [{"cFour": n, "Mv": mass, "aS": mass / 1000} for n in range(7) for mass in (80, 100)]
OTHERS = [{"Mv": 120.0, "cFour": 2}, {"aS": 0.2}, {"Wv": 1}, {"aS": 0.05, "MS": 300.0}]


@pytest.mark.parametrize("column", [None, "alpha_s", "helicity"])
def test_each_point_gives_what_its_own_bridge_does(shared_bridge, batch_of, column):
    bridge = shared_bridge(PROCESS, **OPTIONS)
    momenta, columns = batch_of(bridge, 17)
    columns |= {"alpha_s": {column: np.linspace(0.1, 0.2, 17)}, "helicity": {column: np.arange(-1, 16)}}.get(
        column, {}
    )
    points = [*OTHERS[:2], {}, *POLYNOMIAL, *GRID, *OTHERS[2:]]
    if column == "alpha_s":
        with pytest.raises(BatchError, match="alpha_s takes the place of aS"):
            bridge.scan(momenta, points, **columns)
        points = [{name: x for name, x in point.items() if name != "aS"} for point in points]
    me = bridge.scan(momenta, points, **columns).me
    for point, own in zip(points[::3], me.T[::3], strict=True):
        expected = shared_bridge(PROCESS, parameters=point, **OPTIONS).sequence(momenta, **columns).me
        np.testing.assert_allclose(own, expected, rtol=1e-10, atol=1e-14 * expected.max())


def test_the_polynomial_is_taken_only_where_it_pays(shared_bridge):
    calls = shared_bridge(PROCESS, **OPTIONS).evaluator._parameter_calls

    def parts(points):
        return calls.needed_parts(Request("scan", np.empty((0, 4, 4)), points=points))

    assert parts(POLYNOMIAL[:3]) == parts(3 * OTHERS) == {"summed"}
    assert len(parts(POLYNOMIAL) - {"summed"}) == len(parts(POLYNOMIAL)) == 1
    assert parts(POLYNOMIAL + OTHERS) == parts(POLYNOMIAL) | {"summed"}
    assert parts(GRID) == parts(POLYNOMIAL)


def test_a_plan_that_another_process_has_made_gives_the_same(shared_bridge, batch_of):
    bridge, points = shared_bridge(PROCESS, **OPTIONS), POLYNOMIAL + OTHERS
    momenta, columns = batch_of(bridge)
    plan = pickle.loads(pickle.dumps(make_plan(bridge.resolved, "scan", (), points)))
    (result,) = bridge.run([Request("scan", momenta, columns, points=points, plan=plan)])
    assert_identical(result, bridge.scan(momenta, points, **columns))
    assert bridge.scan(momenta, [{}] * 9, weight=0, **columns).me.tolist() == [[0] * 9] * len(momenta)


def test_points_start_from_the_bridges_own_and_recompute_auto_widths(toy_bridge, batch_of):
    process, own = "g g > e+ e- NP=1 QED=1", {"WS": "Auto", "cglue": 2.0}
    bridge = toy_bridge(process, **own)
    momenta, _ = batch_of(bridge, energy=201.0)
    points = [*({"yuk": 0.1 * n} for n in range(1, 7)), {"cGlue": 3}, {"WS": 1.0}]
    for point, me in zip(points, bridge.scan(momenta, points).me.T, strict=True):
        parameters = {"WS": "Auto", "cGlue": 2.0} | point
        assert_close(me, toy_bridge(process, **parameters).sequence(momenta).me)


def test_a_width_that_a_point_outdates_is_warned_of(shared_bridge, batch_of):
    bridge = shared_bridge("u d~ > ta+ vt")
    (warning,) = bridge.scan(batch_of(bridge)[0], [{}, {"MT": 200}]).warnings
    assert warning.startswith("point 1: MT is 200 GeV, but WT is still")


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ({"MTA": 2.0}, "it changes MTA, the mass of the external ta"),
        ({"WW": -1.0}, "the width WW .* must not be negative"),
        ({"ymt": np.nan}, "parameter ymt must be a finite"),
        ({"ymt": True}, "parameter ymt must be a finite"),
        ({"ymt": [1]}, "parameter ymt must be a finite"),
        ({"ymt": ([1],)}, "parameter ymt must be a finite"),
        ({"MW": 80}, "parameter MW is derived"),
        ({"ymt": 1, "YMT": 2}, "`parameters` sets ymt twice"),
    ],
)
def test_a_bad_point_is_refused_by_its_number(shared_bridge, point, message):
    with pytest.raises(ParameterError, match=f"point 9: {message}"):
        shared_bridge("u d~ > ta+ vt").scan(np.empty((0, 4, 4)), [{"ymt": 1}] * 9 + [point])
