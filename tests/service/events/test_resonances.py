import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pylhe
import pytest

import sigmakin
from sigmakin.api.results import Sample
from sigmakin.compiler.store import units_of
from sigmakin.errors import ComplexityError, InputError
from sigmakin.generation.windows import chain_resonances
from sigmakin_service.events.candidates import Candidates
from sigmakin_service.lhe import LheWriter, Run
from support import DATA, dot, resolve

MZ, WZ = 91.188, 2.441404
QUARKS = "u u~ > d d~ QED<=2 QCD<=2"  # a gluon, a photon or a Z in the s-channel, or a W in the t-channel


@pytest.fixture(scope="module")
def quarks(backend):
    return sigmakin.Bridge(QUARKS, backend=backend)


@pytest.fixture(scope="module")
def drell_yan(backend):
    return sigmakin.Bridge("q q~ > e+ e-", labels={"q": ["u", "d"], "q~": ["u~", "d~"]}, backend=backend)


def flat_sample(bridge, energy, events=1000, **options):
    """Every event is accepted."""
    momenta, weight = bridge.flat_momenta(events, energy)
    return bridge.unweight(momenta, weight=weight, seed=3, rndacc=0.0, **options)


def write(path, made_by, *samples, columns=None, run_card="", **options):
    beams = made_by.subprocesses[0].pdg_ids
    incoming = len(made_by.resolved.source.definition.initial)
    run = Run.of(
        made_by.resolved,
        (beams[0], beams[1] * (incoming - 1)),
        (50.0, 50.0),
        sections={"MGRunCard": run_card},
    )
    with LheWriter(path, run, made_by.subprocesses, **options) as lhe:
        for sample in samples:
            lhe.write(sample, **(columns or {}))
        lhe.set_cross_section(1.0, 0.0)
    return [event.particles for event in pylhe.LHEFile.fromfile(path).events]


def resonances(particles):
    return [particle.id for particle in particles if particle.status == 2]


def assert_decays_conserve_momentum_and_color(particles):
    for line, mother in enumerate(particles, 1):
        if mother.status != 2:
            continue
        daughters = [each for each in particles[line:] if each.mother1 == each.mother2 == line]
        total = np.sum([(each.e, each.px, each.py, each.pz) for each in daughters], axis=0)
        np.testing.assert_allclose(total, (mother.e, mother.px, mother.py, mother.pz), atol=1e-7)
        assert mother.m == pytest.approx(np.sqrt(dot(total, total)))
        colors = Counter([mother.color2, *(each.color1 for each in daughters)])
        assert colors == Counter([mother.color1, *(each.color2 for each in daughters)])


def without_diagrams(bridge, error):
    def refuse(*_, **__):
        raise error

    return SimpleNamespace(subprocesses=bridge.subprocesses, channels=refuse, sequence=refuse)


@pytest.mark.parametrize("alpha_s", [0.118, 0.4])
def test_a_resonance_is_listed_by_its_diagrams_share_and_in_its_color_flow(quarks, tmp_path, alpha_s):
    sample = flat_sample(quarks, MZ + 2 * WZ, alpha_s=alpha_s)
    events = write(tmp_path / "out.lhe", quarks, sample, columns={"alpha_s": alpha_s})
    amp2 = quarks.sequence(sample.momenta, amp2=True, alpha_s=alpha_s).amp2
    z = [channel["propagators"][0]["pdg_id"] for channel in quarks.channels()[0]].index(23)
    shares = amp2[:, z] / amp2.sum(axis=1)
    listed = np.array([resonances(particles) == [23] for particles in events])
    assert abs(listed.sum() - shares.sum()) < 4 * np.sqrt(shares @ (1 - shares))
    for particles in events:
        assert_decays_conserve_momentum_and_color(particles)
        assert resonances(particles) or [each.mother2 for each in particles] == [0, 0, 2, 2]


def test_the_choice_depends_only_on_the_seed_and_the_events_number(quarks, tmp_path):
    momenta, weight = quarks.flat_momenta(600, MZ + 2 * WZ)
    whole = quarks.unweight(momenta, weight=weight, seed=5)
    options = {"seed": 5, "max_weight": whole.summary.max_weight}
    head = quarks.unweight(momenta[:250], weight=weight[:250], **options)
    tail = quarks.unweight(momenta[250:], weight=weight[250:], first_event=250, **options)
    path = tmp_path / "out.lhe"
    expected = write(path, quarks, whole)
    assert write(path, quarks, head, tail, bridge=quarks) == expected
    assert write(path, quarks, tail, columns={"first_event": 250}) == expected[len(head.index) :]
    assert write(path, quarks, replace(whole, summary=replace(whole.summary, seed=6))) != expected


def test_off_the_peak_no_diagram_is_drawn_and_the_color_flows_stay(quarks, tmp_path):
    sample = flat_sample(quarks, MZ + 15.01 * WZ, 50)
    events = write(tmp_path / "out.lhe", quarks, sample, bridge=without_diagrams(quarks, AssertionError))
    colors = [[[each.color1, each.color2] for each in particles] for particles in events]
    assert colors == [quarks.subprocesses[0].color_flows[flow] for flow in sample.color_index]


def test_the_run_cards_bwcutoff_decides_what_is_on_shell(quarks, tmp_path):
    sample = flat_sample(quarks, MZ + 3 * WZ, 200)
    for bwcutoff, is_listed in ((2.9, False), (3.1, True)):
        events = write(tmp_path / "out.lhe", quarks, sample, run_card=f"{bwcutoff} = bwcutoff", bridge=quarks)
        assert any(map(resonances, events)) == is_listed


def test_past_the_limit_of_diagrams_the_color_flow_decides(quarks, tmp_path):
    sample = flat_sample(quarks, MZ + 14.99 * WZ, 200)
    events = write(tmp_path / "out.lhe", quarks, sample, bridge=without_diagrams(quarks, ComplexityError))
    singlets = [particles[-2].color1 == particles[-1].color2 for particles in events]
    assert 0 < sum(singlets) < len(events)
    assert [resonances(particles) for particles in events] == [[23] * singlet for singlet in singlets]


def test_a_chains_resonances_are_always_listed_without_a_diagram(backend, tmp_path):
    bridge = sigmakin.Bridge("u u~ > t t~, (t > b w+, w+ > u d~)", backend=backend)
    sample = flat_sample(bridge, 600.0, 40)
    events = write(tmp_path / "out.lhe", bridge, sample, bridge=without_diagrams(bridge, AssertionError))
    for particles in events:
        assert [(each.id, each.status, each.mother1, each.mother2) for each in particles[2:]] == [
            *[(6, 2, 1, 2), (24, 2, 3, 3)],
            *[(5, 1, 3, 3), (2, 1, 4, 4), (-1, 1, 4, 4), (-6, 1, 1, 2)],
        ]
        assert_decays_conserve_momentum_and_color(particles)


def test_a_decay_lists_a_resonance_only_on_its_peak(backend, tmp_path):
    bridge = sigmakin.Bridge("t~ > b~ e- ve~", backend=backend)
    sample = flat_sample(bridge, None, 200)
    pair = sample.momenta[:, 2:].sum(axis=1)
    on_shell = abs(np.sqrt(dot(pair, pair)) - 80.419) < 15 * 2.0476
    assert 0 < on_shell.sum() < len(on_shell)
    for particles, listed in zip(write(tmp_path / "out.lhe", bridge, sample), on_shell, strict=True):
        expected = [(-24, 1, 0), (-5, 1, 0), (11, 2, 2), (-12, 2, 2)]
        expected = expected if listed else [(-5, 1, 0), (11, 1, 0), (-12, 1, 0)]
        assert [(each.id, each.mother1, each.mother2) for each in particles[1:]] == expected


def test_a_resonance_that_only_a_four_point_vertex_makes_is_listed(backend, tmp_path):
    shutil.copytree(DATA / "models" / "toy", tmp_path / "contact")
    vertices = tmp_path / "contact" / "vertices.py"
    contact = '[P.ubar, P.u, P.a, P.phi], "Identity(1,2)", (CONTACT,'
    text = vertices.read_text().replace('[P.a, P.a, P.phi], "1", (L.ODD,', contact)
    structure = 'CONTACT = L.Lorentz(name="FFVS1", spins=[2, 2, 3, 1], structure="Gamma(3,2,1)")\n'
    vertices.write_text(text.replace("def vertex", f"{structure}def vertex"))
    bridge = sigmakin.Bridge("u u~ > a e+ e- NP<=1", model="contact", models=tmp_path, backend=backend)
    sample = flat_sample(bridge, 300.0, 100)
    pair = sample.momenta[:, 3:].sum(axis=1)
    events = write(tmp_path / "out.lhe", bridge, sample, bridge=bridge)
    on_shell = abs(np.sqrt(dot(pair, pair)) - 200) < 15 * 2
    assert on_shell.any()
    assert [resonances(particles) for particles in events] == [[9000001] * int(each) for each in on_shell]


def candidates(process, **options):
    resolved = resolve(process, **options)
    (member,) = units_of(resolved)[0].families[0].members
    (chain,) = chain_resonances(resolved.source) or [()]
    return Candidates(resolved, member, chain)


@pytest.mark.parametrize(
    ("process", "parameters", "expected"),
    [
        ("g g > t t~ g", {}, []),  # a top that only radiates
        ("u u~ > t t~ g, t > b w+", {}, [6]),  # nor is it listed before it radiates
        ("e+ e- > mu+ mu-", {"WZ": 10}, []),  # too broad
        ("e+ e- > z a, z > mu+ mu-", {"WZ": 10}, [23]),
        ("e+ e- > mu+ mu-", {"WZ": 0}, []),
        ("e+ e- > mu+ mu- $ z", {}, []),
        ("e- ve > e- ve / z", {}, []),  # exchanged
        ("e- ve~ > mu- vm~", {}, [-24]),
    ],
)
def test_what_can_be_a_resonance(process, parameters, expected):
    assert candidates(process, parameters=parameters).pdg_ids.tolist() == expected


def test_of_a_top_before_and_after_radiating_the_one_nearer_its_mass_is_listed():
    found = candidates("u u~ > t~ b w+ g")
    tops = found.pdg_ids == 6
    assert found.legs[tops].tolist() == [0b111000, 0b011000]
    heights = np.zeros((2, len(tops)))
    heights[:, tops] = [[2, 1], [1, 2]]
    assert found.without_conflicts(heights)[:, tops].tolist() == [[True, False], [False, True]]


def test_a_run_of_another_process_is_refused(quarks, tmp_path):
    run = Run.of(resolve("u u~ > s s~"), (2, -2), (50.0, 50.0))
    with pytest.raises(InputError, match="the subprocesses are another's"):
        LheWriter(tmp_path / "out.lhe", run, quarks.subprocesses)


@pytest.mark.parametrize("mass", [MZ - 14 * WZ, MZ, MZ + 14 * WZ])
def test_drell_yan_lists_the_z_by_its_share_without_a_diagram(drell_yan, tmp_path, mass):
    subprocess = np.arange(3000) % len(drell_yan.subprocesses)
    sample = flat_sample(drell_yan, mass, len(subprocess), subprocess=subprocess)
    amp2 = drell_yan.sequence(sample.momenta, amp2=True, subprocess=subprocess).amp2
    z = [channel["propagators"][0]["pdg_id"] for channel in drell_yan.channels()[0]].index(23)
    few = Sample.of({name: column[:600] for name, column in sample.columns().items()}, sample.summary, {})
    events = write(tmp_path / "out.lhe", drell_yan, few, bridge=without_diagrams(drell_yan, AssertionError))
    listed = np.array([resonances(particles) == [23] for particles in events])
    for place in range(len(drell_yan.subprocesses)):
        own = amp2[subprocess == place].sum(axis=0)
        share, chosen = own[z] / own.sum(), listed[few.subprocess == place]
        assert abs(chosen.mean() - share) < 4 * np.sqrt(share * (1 - share) / len(chosen)) + 0.005


@pytest.mark.parametrize(
    ("process", "is_twin"),
    [
        ("u g > e+ e- u g", True),
        ("u u~ > e+ e- / a", False),
        ("e+ e- > mu+ mu-", False),
        ("u u~ > e+ e- a", False),
    ],
)
def test_where_the_couplings_choose_between_photon_and_z(process, is_twin):
    assert bool(candidates(process).z_over_photon) == is_twin
