import pytest

from sigmakin import BridgeSpec, resolve
from sigmakin.errors import ParameterError
from sigmakin.widths.chains import check_chain


def checked(process, model="sm", **parameters):
    resolved = resolve(BridgeSpec(process, model, parameters=parameters))
    warnings = check_chain(resolved.model, resolved.point, resolved.source.definition)
    assert set(warnings) <= set(resolved.point.warnings)
    return warnings


@pytest.mark.parametrize(
    ("process", "parameters", "message"),
    [
        ("e+ e- > z h, h > w+ w-", {"MH": 400}, r"h > w\+ w- .* 16.5 GeV, .* 2,584.\d\d; set WH=Auto"),
        ("e+ e- > z h, h > all all", {"MH": 400}, "27.2 GeV"),
        ("e+ e- > z h, h > e+ e- mu+ mu-", {"MH": 500}, "WH=Auto"),
        ("e+ e- > t t~, (t~ > b~ w-, w- > j j), t > b w+", {"WW": 0.5}, "w- > j j .* WW=Auto"),
        ("e+ e- > t t~, t > b e+ ve", {"WT": 0.05}, "WT=Auto"),
        ("e+ e- > z z, z > e+ e-", {"WZ": 0}, "is 0 GeV; set WZ=Auto"),
        ("e+ e- > ta+ ta-, ta- > vt e- ve~", {}, "the model fixes that width"),
    ],
)
def test_a_width_far_too_small_is_refused(process, parameters, message):
    with pytest.raises(ParameterError, match=message):
        checked(process, **parameters)


def test_a_width_somewhat_too_small_gives_one_warning():
    (warning,) = checked("g g > t t~, t > b w+, t > b w+", WT=1.2)
    assert "a branching ratio of 1.24" in warning


@pytest.mark.parametrize(
    ("process", "parameters"),
    [
        ("e+ e- > z h, h > all all, z > all all", {"MH": 400, "WH": "Auto"}),
        ("e+ e- > t t~, t > b all all", {}),
        ("e+ e- > z h, h > w+ w-", {}),  # closed
        ("e+ e- > z h, z > u u~ g", {}),  # infinite without cuts
        ("h > w+ w-", {"MH": 400}),  # no resonance
    ],
)
def test_other_decays_pass(process, parameters):
    assert checked(process, **parameters) == []
