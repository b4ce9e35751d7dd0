import numpy as np
import pytest

from sigmakin.backends.library import load_module
from sigmakin.beams import variation_step
from sigmakin.beams.coupling import madevent_coupling
from sigmakin.beams.evaluate import alpha_s, run_kernel, xf
from sigmakin.beams.sets import load_pdf
from sigmakin.beams.variation_options import variation_option
from sigmakin.beams.variation_step import OUTPUT, host_tables, trace_variations
from sigmakin.beams.variations import VariationPlan
from sigmakin.errors import InputError
from support import assert_close

OWN_COUPLING = madevent_coupling(0.118)
EVENT = {
    "accepted_rows": np.array([0], np.int32),
    "momenta": np.array([[400.0, 0, 0, 400], [100, 0, 0, -100], [300, 120, 0, 200], [200, -120, 0, 100]]),
    "partons": np.array([2, -1], np.int32),
    "fractions": np.array([0.2, 0.05]),
    "mu_r": np.array([70.0]),
    "mu_f": np.array([90.0, 110.0]),
    "strong_power": np.array([2], np.int32),
}
DYNAMICAL = {
    1: 300 * 120 / np.hypot(120, 200) + 200 * 120 / np.hypot(120, 100),
    2: 50000**0.5 + 30000**0.5,
    3: (50000**0.5 + 30000**0.5) / 2,
    4: 400.0,
}


def ratios(backend, plan, beams, **buffers):
    kernel = load_module(backend, trace_variations, 2, 2).kernel("vary")
    buffers |= EVENT | host_tables(plan, beams, OWN_COUPLING) | {OUTPUT: np.zeros(len(plan.variations))}
    return run_kernel(backend, kernel, 1, buffers, OUTPUT)


def expected(plan, weight):
    return np.array([weight(*each) for each in plan.variations]) / weight(*plan.nominal)


def test_scales_members_and_other_sets_of_a_proton_and_an_antiproton(backend, install):
    install("Other", Interpolator="log", AlphaS_Type="analytic", AlphaS_Lambda5=0.2)
    plan = VariationPlan({"pdf": ["errorset", "Other@2"]}, load_pdf("toy"))

    def weight(mur, muf, _, dyn, pdf):
        mu_r, first, second = (DYNAMICAL.get(dyn, own) for own in (70, 90, 110))
        return (
            alpha_s(pdf.coupling, mur * mu_r) ** 2
            * xf(pdf, 2, 0.2, muf * first)
            * xf(pdf, 1, 0.05, muf * second)
        )

    assert_close(ratios(backend, plan, [2212, -2212]), expected(plan, weight))


def test_the_emissions_of_a_merged_event(backend):
    plan = VariationPlan({"alps": [0.5, 4], "dyn": [-1, 4]}, load_pdf("toy"))
    emissions = np.array([1, 2, 1, 30, 0, *(2, 0.2, 30), *(21, 0.15, 80), *(-1, 0.05, 95), 0, 0, 0], float)

    def weight(mur, muf, alps, dyn, pdf):
        mu_r, first, second = (DYNAMICAL.get(dyn, own) for own in (70, 80, 95))
        strong = alpha_s(pdf.coupling, mur * mu_r) ** 2 * alpha_s(pdf.coupling, alps * 30)
        before, after = xf(pdf, 2, [0.2, 0.15], min(alps * 30, muf * first))
        return strong * before / after * xf(pdf, 21, 0.15, muf * first) * xf(pdf, -1, 0.05, muf * second)

    assert_close(ratios(backend, plan, [2212, 2212], emissions=emissions), expected(plan, weight))


def test_lepton_beams_vary_only_the_coupling(backend):
    plan = VariationPlan({"dyn": [-1]}, None)
    found = ratios(backend, plan, [11, -11])
    assert_close(found, expected(plan, lambda mur, *_: alpha_s(OWN_COUPLING, mur * 70) ** 2))


def test_the_default_weights_are_numbered_and_grouped_as_madgraphs(install):
    install("Set", SetIndex=900)
    option = variation_option(["--mur=0.5,1,2", "--muf=0.5,1,2", "--pdf=errorset", "--alps=0.5,1,2"])
    weights = VariationPlan(option, load_pdf(900)).declarations
    assert [each.id for each in weights] == [str(number) for number in range(1, 52)]
    groups = ["Central scale variation"] * 44 + ["Emission scale variation"] * 2 + ["Set"] * 5
    assert [each.group.name for each in weights] == groups
    assert weights[3].description == "MUR=0.5 MUF=0.5 dyn_scale_choice=HT/2 "
    assert dict(weights[3].attributes) == {"MUR": "0.5", "MUF": "0.5", "DYN_SCALE": "3", "PDF": "900"}
    assert [each.description for each in weights[45:48]] == ["alpsfact=2.0 ", "", "PDF=900 MemberID=1"]


def test_weights_take_the_names_that_are_asked_for():
    words = [
        "--mur=2",
        "--muf=1",
        "--dyn=-1",
        "--pdf=central",
        "--start_id=1001",
        "--weight_format=w%(id)s_%(mur).2f",
    ]
    assert [each.id for each in VariationPlan(variation_option(words), load_pdf("toy")).declarations] == [
        "w1001_2.00"
    ]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--only_beam=1", "only_beam.*not supported"),
        ("--mur=half", "give a list of factors"),
        ("--muf=nan", "give a list of factors"),
        ("--dyn=5", "scale choices"),
        ("--together=mur,mass", "lists of names"),
        ("--pdf=toy@9", "no member 9"),
        ("--pdf=Absent", "is not installed"),
        ("--weight_format=%(id)999999999d", "placeholders"),
        ("--weight_format=%(mur)s", "several weights one name"),
        ("--mur=" + ",".join(["2"] * 200), "the limit is 2000"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_arguments_are_refused(argument, message):
    with pytest.raises(InputError, match=message):
        _ = VariationPlan(variation_option([argument]), load_pdf("toy")).declarations


def test_too_many_grids_are_refused(monkeypatch):
    monkeypatch.setattr(variation_step, "MOST_GRID_BYTES", 3 * load_pdf("toy").table.nbytes)
    with pytest.raises(InputError, match="grids of the 5 varied members"):
        host_tables(VariationPlan({}, load_pdf("toy")), [2212, 2212], OWN_COUPLING)
