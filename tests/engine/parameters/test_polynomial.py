import re

import numpy as np
import pytest

import sigmakin
from sigmakin.amplitude import expansion as amplitude_expansion
from sigmakin.amplitude import pattern
from sigmakin.api.results import Request
from sigmakin.errors import ComplexityError, ParameterError
from sigmakin.parameters import expansion, scans, subject
from support import ROOT, assert_close, forget_compiled

QUARKS = {"labels": {"q": ["u", "u~"]}}
CASES = {
    "several insertions, a complex coupling": ("e+ e- > a phi NP<=3", {}, ["cOdd", "yuk", "ee"]),
    "mixed subprocesses with identical fermions": ("q q > q q NP<=2 QED<=2", QUARKS, ["cFour"]),
    "an interference alone": ("u u~ > u u~ NP^2==1", {}, ["cFour", "ee"]),
    "a decay chain": ("e+ e- > v eta NP<=1, v > u u~", {}, ["cFour", "ee", "cGlue"]),
    "two powers of g_s in one coupling": ("u u~ > g phi NP=1", {}, ["cGlue", "cOdd"]),
}


def random_points(names, count, seed=0):
    values = np.random.default_rng(seed).normal(size=(count, len(names))).tolist()
    return [dict(zip(names, row, strict=True)) for row in values]


@pytest.mark.parametrize("case", CASES)
def test_the_polynomial_gives_the_bridge_of_any_point(shared_bridge, batch_of, case):
    process, options, names = CASES[case]
    bridge = shared_bridge(process, model="probe", **options)
    momenta, columns = batch_of(bridge)
    columns["alpha_s"] = np.linspace(0.08, 0.2, len(momenta))
    points = random_points(names, 3)
    values = bridge.polynomial(momenta, names, **columns).at(points)
    for point, own in zip(points, values.T, strict=True):
        single = shared_bridge(process, model="probe", parameters=point, **options)
        assert_close(own, single.sequence(momenta, **columns).me)


@pytest.mark.parametrize(
    ("process", "options", "names"),
    [("q q > q q NP<=2 QED<=2", QUARKS, ["cFour"]), ("u u~ > a a", {}, ["ee"])],  # the second is mirrored
)
def test_each_event_may_choose_its_helicities(shared_bridge, batch_of, process, options, names):
    bridge = shared_bridge(process, model="probe", **options)
    momenta, columns = batch_of(bridge, 51)
    columns["helicity"] = np.arange(51) // 3 - 1
    (point,) = random_points(names, 1)
    expected = (
        shared_bridge(process, model="probe", parameters=point, **options).sequence(momenta, **columns).me
    )
    values = bridge.polynomial(momenta, names, **columns).at([point])[:, 0]
    np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-14 * expected.max())


def test_the_terms_are_those_that_the_process_has(shared_bridge, batch_of):
    bridge = shared_bridge("u u~ > g phi NP=1", model="probe")
    momenta, _ = batch_of(bridge)
    result = bridge.polynomial(momenta, ["cfive", "cGlue"])
    assert result.names == ("cfive", "cGlue")
    assert result.powers.tolist() == [[0, 0], [0, 2]]
    assert not result.coefficients[:, 0].any()
    assert bridge.polynomial(momenta[:0], ["cfive", "cGlue"]).powers.tolist() == result.powers.tolist()


def test_overall_orders_leave_one_operator_in_a_whole_chain(shared_bridge, batch_of):
    chain = "u u~ > v eta NP=1, v > e+ e- a NP=1"
    each, overall = (shared_bridge(chain + end, model="probe") for end in ("", " @1 NP=1"))
    momenta, _ = batch_of(each)
    full, cut = (own.polynomial(momenta, ["cFour", "cOdd"]) for own in (each, overall))
    assert cut.powers.tolist() == [[0, 0], [1, 0], [2, 0], [0, 2]]  # the dipole flips a helicity
    assert full.powers.tolist() == [*cut.powers.tolist(), [1, 2], [2, 2]]
    np.testing.assert_allclose(
        cut.coefficients, full.coefficients[:, :4], 1e-10, 1e-14 * cut.coefficients.max()
    )


def test_the_bridges_own_values_of_the_names_do_not_matter(shared_bridge, batch_of):
    process, _, names = CASES["an interference alone"]
    at_zero = shared_bridge(process, model="probe", parameters={"cFour": 0, "ee": 0})
    momenta, _ = batch_of(at_zero)
    expected = shared_bridge(process, model="probe").polynomial(momenta, names)
    np.testing.assert_array_equal(at_zero.polynomial(momenta, names).coefficients, expected.coefficients)


def test_a_row_does_not_depend_on_its_batch(shared_bridge, batch_of):
    process, options, names = CASES["mixed subprocesses with identical fermions"]
    bridge = shared_bridge(process, model="probe", **options)
    momenta, columns = batch_of(bridge, 300)
    whole = bridge.polynomial(momenta, names, **columns).coefficients
    weight = np.arange(300) % 2.0
    momenta[0] = np.nan
    momenta[1, 0, 0] *= 2
    part = bridge.polynomial(momenta, names, weight=weight, invalid="nan", **columns).coefficients
    assert not part[::2].any()
    assert np.isnan(part[1]).all()
    np.testing.assert_array_equal(part[3::2], whole[3::2])


def test_single_precision(shared_bridge, batch_of):
    process, _, names = CASES["an interference alone"]
    double, single = (shared_bridge(process, model="probe", precision=p) for p in ("double", "single"))
    momenta, _ = batch_of(double)
    expected = double.polynomial(momenta, names).coefficients
    difference = single.polynomial(momenta, names).coefficients - expected
    assert (abs(difference) <= 1e-4 * abs(expected).max(axis=0)).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MS", "GC_.* takes MS through a division"),
        ("Mv", "Mv stands in a propagator"),
        ("Wv", "Wv stands in a propagator"),
        ("aS", "aS is taken for each event"),
        ("gGlue", "gGlue is derived"),
        ("cSix", "no parameter 'cSix'"),
        ("YUK", "yuk is named twice"),
    ],
)
def test_a_parameter_that_is_no_polynomial_is_refused_by_name(shared_bridge, name, message):
    bridge = shared_bridge("u u~ > u u~ NP^2==1", model="probe")
    with pytest.raises(ParameterError, match=message):
        bridge.polynomial(np.empty((0, 4, 4)), ["yuk", name])


@pytest.mark.parametrize(("name", "message"), [("theta", "fixes it at 0"), ("cGlue", "ties it to ee")])
def test_a_restricted_parameter_is_refused(toy_bridge, name, message):
    with pytest.raises(ParameterError, match=f"{name} cannot vary, since model .* {message}"):
        toy_bridge("u u~ > g phi NP=1", "toy-simple").polynomial(np.empty((0, 4, 4)), [name])


def test_a_tied_parameter_follows(toy_bridge, batch_of):
    bridge = toy_bridge("u u~ > g phi NP=1", "toy-simple")
    assert bridge.polynomial(batch_of(bridge)[0], ["ee"]).powers.tolist() == [[0], [2]]


def test_a_parameter_that_shifts_a_derived_mass_is_refused(shared_bridge):
    with pytest.raises(ParameterError, match="takes Gf through a division"):
        shared_bridge("u d~ > e+ ve").polynomial(np.empty((0, 4, 4)), ["Gf"])


def test_an_auto_width_is_refused_only_if_it_depends_on_the_names(toy_bridge, batch_of):
    bridge = toy_bridge("g g > e+ e- NP=1 QED=1", WS="Auto")
    momenta, _ = batch_of(bridge)
    with pytest.raises(ParameterError, match="WS is Auto, and can depend on cGlue"):
        bridge.polynomial(momenta, ["cFour", "cGlue"])
    with pytest.raises(ParameterError, match="WS is Auto, and so follows"):
        bridge.gradient(momenta, ["WS"])
    assert bridge.polynomial(momenta, ["cFour"]).powers.tolist() == [[0]]
    # This coupling of the scalar changes no decay nearby, which says nothing of other values.
    rare = toy_bridge("g g > e+ e- NP=1 QED=1", WS="Auto", cFive=0)
    assert not rare.gradient(momenta, ["cFive"]).gradient.any()
    with pytest.raises(ParameterError, match="can depend on cFive"):
        rare.polynomial(momenta, ["cFive"])


def test_too_many_amplitudes_are_refused_before_compiling(shared_bridge, monkeypatch):
    monkeypatch.setattr(pattern, "MAX_AMPLITUDES", 2)
    bridge = shared_bridge("e+ e- > a phi NP<=3", model="probe")
    with pytest.raises(ComplexityError, match="more than 2 amplitudes"):
        bridge.evaluator.missing_parts(
            Request("polynomial", np.empty((0, 4, 4)), names=["ee", "cOdd", "yuk"])
        )


def test_an_expansion_is_compiled_ahead_of_time_and_once(shared_bridge, backend, monkeypatch):
    bridge = shared_bridge("u u~ > a a", model="probe")
    request = Request("gradient", np.empty((0, 4, 4)), names=["ee"])
    parts = bridge.evaluator.missing_parts(request)
    sigmakin.precompile(bridge.resolved, backend.target, parts)
    forget_compiled(monkeypatch)
    assert len(parts) == 1
    assert sigmakin.is_compiled(bridge.resolved, backend.target, parts)
    elsewhere = shared_bridge("u u~ > a a", model="probe", parameters={"ee": 0.123})
    assert elsewhere.evaluator.missing_parts(request) == parts


def test_the_stated_limits_are_the_engines():
    modules = amplitude_expansion, pattern, subject, scans
    limits = [value for module in modules for name, value in vars(module).items() if name.startswith("MAX_")]
    stated = re.findall(r"\| ([\d,]+) \|$", (ROOT / "docs" / "eft.md").read_text(), re.MULTILINE)
    assert {int(number.replace(",", "")) for number in stated} == {*limits, expansion.MAX_TERMS}
