"""What is too large is refused when it is resolved, before any diagram is drawn."""

import re

import pytest

from sigmakin.errors import ComplexityError
from sigmakin.process.size import estimate
from support import ROOT, resolve


def size_of(process):
    source = resolve(process).source
    return estimate(source.interactions, source.definition)


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("w+ w- > w+ w- w+ w- w+ w- w+ w-", "59049 helicity combinations; the limit is 20000"),
        ("e+ e- > 5z, z > w+ w-", "236196 helicity combinations"),
        ("e+ e- > 4z, z > e+ e- a a", "18 particles after its decays; the limit is 14"),
        ("p p > 6j", r"compile effort of \d+; the limit is 900"),
        ("g g > z z 6g", r"one subprocess has a compile effort of \d+; the limit is 400"),
        ("p p > l+ l- l+ l- j j j j", "compile effort"),
        ("p p > w+ w- 4j, w+ > 4j", "compile effort"),
        ("e+ e- > z z" + ", z > 4j l+ l- vl vl~" * 6, "choices of final flavours; the limit is 100000"),
    ],
)
def test_refused_without_compiling(process, message):
    with pytest.raises(ComplexityError, match=message):
        resolve(process)


@pytest.mark.parametrize(
    "process",
    [
        "p p > t t~ j j j j",
        "p p > e+ e- j j j j j",
        "p p > e+ e- j j j j",
        "p p > w+ j j j j",
        "p p > 5j",
        "g g > t t~ 4g",
        "g g > 6g",
        "w+{0} w-{0} > 4w+{0} 4w-{T}",
        "p p > t t~ j j, (t > b w+, w+ > l+ vl), (t~ > b~ w-, w- > j j)",
        "p p > t b~ j, t > b j j",
    ],
)
def test_large_processes_stay_allowed(process):
    assert 0 < size_of(process).effort < 900


@pytest.mark.parametrize(
    "process", ["g g > t t~, (t > b w+, w+ > e+ ve)", "u u~ > z{0} z{T} z{T}, z > e+ e-"]
)
def test_legs_and_helicities_are_those_of_the_bridge(shared_bridge, process):
    (subprocess,), size = shared_bridge(process).subprocesses, size_of(process)
    assert (size.legs, size.helicities) == (len(subprocess.pdg_ids), len(subprocess.helicities))


def test_weak_flavour_changes_count_only_where_their_order_is_allowed():
    assert size_of("p p > 4j").effort == size_of("p p > 4j QED=0").effort
    assert size_of("p p > 4j").kernels < size_of("p p > 4j QED=4").kernels / 2


@pytest.mark.parametrize("process", ["p p > t t~ j j", "p p > e+ e- j j", "p p > w+ j j"])
def test_the_estimate_is_near_the_effort_of_the_real_families(process):
    real = sum(unit.effort for unit in resolve(process).source.units())
    assert real / 1.5 < size_of(process).effort < real * 1.5


def test_subprocesses_with_photons_do_not_count_beside_those_without():
    with_photons = resolve("p p > 4x", labels={"x": ["g", "a"]}).source
    assert estimate(with_photons.interactions, with_photons.definition) == size_of("p p > 4g")


def test_the_manual_states_the_efforts():
    rows = re.findall(
        r"^\| `(.+)` \| (\d+) \| accepted", (ROOT / "docs" / "physics.md").read_text(), re.MULTILINE
    )
    assert rows
    for process, effort in rows:
        source = resolve(process, model="sm-no_b_mass").source
        assert round(estimate(source.interactions, source.definition).effort) == int(effort)
