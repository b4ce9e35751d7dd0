"""Colour tags of events with sextets and junctions, checked as a shower reads them: vertex by vertex."""

import itertools
from collections import Counter

import numpy as np
import pylhe
import pytest

import sigmakin
from diquarks import diquark_models
from sigmakin_service.events.junctions import event_tags
from sigmakin_service.lhe import LheWriter, Run

COLORS = {1: 3, 2: 3, 3: 3, 21: 8, 9000014: 3, 9000020: 6}
SIGNS = {1: (0, 0), 3: (1, 0), -3: (0, 1), 6: (1, -1), -6: (-1, 1), 8: (1, 1)}


def junctions_of(particles):
    """Checks an event, and counts its junctions. A particle is (representation, tags, its mother's line).

    The incoming ones have the mother None, and what the collision makes has the mother −1.
    """
    ends = {}  # for each vertex and tag, the colours that leave less the anticolours
    for line, (color, tags, mother) in enumerate(particles):
        assert tuple(np.sign(tags)) == SIGNS[color]
        assert color == 1 or abs(tags[0]) != abs(tags[1])
        decays = any(other[2] == line for other in particles)
        for vertex, sign in [(-1, -1)] if mother is None else [(mother, 1), *[(line, -1)] * decays]:
            for tag, side in zip(tags, (1, -1), strict=True):
                ends.setdefault(vertex, Counter())[abs(tag)] += sign * side * np.sign(tag)
    loose = [[(tag, count) for tag, count in own.items() if count] for own in ends.values()]
    assert all([count for _, count in own] in ([], [1] * 3, [-1] * 3) for own in loose)
    # A tag names one line, so it has at most two ends on junctions or external legs.
    outer = [tags for line, (_, tags, _) in enumerate(particles) if line not in ends]
    uses = Counter([abs(tag) for tags in outer for tag in tags if tag] + [t for own in loose for t, _ in own])
    assert set(uses.values()) == {2}
    return sum(map(bool, loose))


def checked_ways(colors, flow, resonances):
    """The number of junctions in each way to tag an event with two incoming legs."""
    every = [*(1 << leg for leg in range(len(flow))), *(legs for legs, _ in resonances)]
    mothers = [
        max((n for n, other in enumerate(every) if own & other == own != other), default=-1) for own in every
    ]
    colors, mothers = [*colors, *(color for _, color in resonances)], [None, None, *mothers[2:]]
    return [
        junctions_of(list(zip(colors, way, mothers, strict=True))) for way in event_tags(flow, 2, resonances)
    ]


def test_a_diquark_between_bare_lines_gets_two_junctions():
    flow = [[501, 0], [502, 0], [501, 0], [502, 0]]
    assert checked_ways([3] * 4, flow, [(0b1100, -3)]) == [2]
    assert event_tags(flow, 2, []) == [[tuple(pair) for pair in flow]]
    assert not event_tags(flow, 2, [(0b1100, 3)])


def test_opposite_junctions_at_one_vertex_become_lines():
    colors, flow = [3, 3, 3, 3, 8], [[501, 0], [502, 0], [504, 0], [505, 0], [506, 503]]
    assert checked_ways(colors, flow, []) == [0] * 4  # the gluon lies on any of the lines


@pytest.mark.parametrize(("legs", "partners"), [(0b01100, [0, 1]), (0b11100, [2, 3])])
def test_no_gluon_stands_between_two_junctions(legs, partners):
    """It moves next to either quark of the vertex that emits it: the collision, or the decay."""
    colors, flow = [3, 3, 3, 3, 8], [[501, 0], [502, 0], [504, 0], [505, 0], [506, 503]]
    assert checked_ways(colors, flow, [(legs, -3)]) == [2, 2]
    ways = event_tags(flow, 2, [(legs, -3)])
    assert [leg for way in ways for leg in range(4) if way[leg][0] in way[4]] == partners


def test_no_gluon_stands_between_a_resonance_and_its_junction():
    colors, flow = [-3, 8, 3, 3, 8], [[0, 505], [505, 504], [501, 0], [502, 0], [503, 504]]
    assert checked_ways(colors, flow, [(0b11100, -3)]) == [1, 1]
    assert all(way[5][1] not in way[4] for way in event_tags(flow, 2, [(0b11100, -3)]))


def test_each_decay_takes_its_own_junction():
    """Two gluinos, each of which decays into a quark and a diquark."""
    flow = [[507, 0], [0, 501], [504, 0], [502, 0], [503, 0], [507, 0], [505, 0], [506, 0]]
    ((*external, first, second),) = event_tags(flow, 2, [(0b00011100, 8), (0b11100000, 8)])
    assert (external, first, second) == ([tuple(pair) for pair in flow], (504, 501), (507, 504))


@pytest.mark.parametrize("seed", range(4))
def test_any_resonances_of_any_flow_get_valid_tags(seed):
    """Two gluons make two triples of quarks and antiquarks, with bare lines in a random order."""
    colors = [8, 8, 3, 3, 3, -3, -3, -3]
    rng, starts = np.random.default_rng(seed), [501, 502, 503, 504, 505, 0, 0, 0]
    while (ends := rng.permutation(starts[:5]).tolist())[0] == 501 or ends[1] == 502:
        pass  # a gluon is no singlet
    flow = [[ends[0], 501], [ends[1], 502], *zip(starts[2:], [0, 0, 0, *ends[2:]], strict=True)]
    possible = [(0b00011100, 8), (0b11100000, 8), (0b00011000, -3), (0b01100000, 3)]
    subsets = [own for count in range(5) for own in itertools.combinations(possible, count)]
    counts = [checked_ways(colors, flow, resonances) for resonances in subsets]
    assert counts[0] == [0]
    assert 2 in itertools.chain(*counts)


@pytest.mark.parametrize(
    ("process", "energy", "junctions"),
    [("d s > sq~ > d s", 130, 2), ("d s > sq~ > d s", 900, 0), ("u u > s6 g NP=0, s6 > u u", 500, 0)],
)
def test_written_events_have_valid_tags(tmp_path, backend, process, energy, junctions):
    bridge = sigmakin.Bridge(process, model="diquarks", models=diquark_models(tmp_path), backend=backend)
    momenta, weight = bridge.flat_momenta(40, energy)
    run = Run.of(bridge.resolved, tuple(bridge.subprocesses[0].pdg_ids[:2]), (energy / 2, energy / 2))
    with LheWriter(tmp_path / "events.lhe", run, bridge.subprocesses) as lhe:
        lhe.write(bridge.unweight(momenta, weight=weight, seed=3, rndacc=0.0))
        lhe.set_cross_section(1.0, 0.1)
    events = list(pylhe.LHEFile.fromfile(tmp_path / "events.lhe").events)
    assert len(events) == 40
    for event in events:
        particles = [
            (
                COLORS[abs(p.id)] * np.sign(p.id),
                (p.color1, p.color2),
                None if p.status < 0 else p.mother1 - 1 if p.mother1 > 2 else -1,
            )
            for p in event.particles
        ]
        assert len(particles) == len(momenta[0]) + (energy != 900)
        assert junctions_of(particles) == junctions
