"""Labels: which subprocesses there are, and that sharing a kernel changes nothing."""

import numpy as np
import pytest

from sigmakin.errors import BatchError
from sigmakin.process.currents import VertexIndex
from sigmakin.process.flavours import expand
from support import assert_close, random_events, resolve


def flavours_of(process):
    source = resolve(process).source
    return expand(VertexIndex(source.interactions), source.definition)


@pytest.mark.parametrize(
    ("process", "count", "with_identical_particles"),
    [
        ("p p > t t~ j j", 117, 17),
        ("p p > w+ j j", 90, 12),
        ("p p > l+ l- j", 48, 0),
        ("p p > j j QED^2==2", 88, 8),
        ("p p > h j j $$ w+ w- z", 88, 8),
        ("p p > z z, z > l+ l-", 24, 16),
        ("p p > z z, z > l+ l-, z > l- l+", 24, 16),
        ("p p > t t~, (t > b w+, w+ > j j), (t~ > b~ w-, w- > l- vl~)", 36, 0),
        ("e+ e- > z z z, z > e+ e-, z > u u~", 4, 4),
        ("h > j j j j", 12, 4),
    ],
)
def test_the_subprocesses_are_as_many_as_madgraphs(process, count, with_identical_particles):
    factors = [flavours.symmetry_factor for flavours in flavours_of(process)]
    assert (len(factors), sum(factor > 1 for factor in factors)) == (count, with_identical_particles)


@pytest.mark.parametrize(
    ("process", "factor"),
    [
        ("e+ e- > z z, z > e+ e-", 2),
        ("e+ e- > z z, z > e+ e-, z > e- e+", 2),
        ("e+ e- > z z, z > e+ e-, z > mu+ mu-", 1),
        ("e+ e- > z h h, h > z z", 8),
        ("e+ e- > z{T} z{0}", 1),
        ("e+ e- > z{T} z{LR}", 2),
    ],
)
def test_identical_particles_and_chains(process, factor):
    assert [flavours.symmetry_factor for flavours in flavours_of(process)] == [factor]


def test_a_mixed_batch_gives_what_each_subprocess_gives_alone(shared_bridge):
    """With a CKM matrix, the members of a family differ in their couplings and their order of legs."""
    bridge = shared_bridge("p p > w+ j", model="sm-ckm")
    rng, rows = np.random.default_rng(1), 2000
    subprocess, (rndhel, rndcol) = rng.integers(len(bridge.subprocesses), size=rows), rng.random((2, rows))
    momenta, columns = random_events(bridge, rows), {"rndhel": rndhel, "rndcol": rndcol}
    mixed = bridge.sequence(momenta, subprocess=subprocess, **columns)
    sample = bridge.unweight(momenta, subprocess=subprocess, rndacc=0.0, **columns)
    assert (sample.subprocess == subprocess).all()

    listed = [own.pdg_ids for own in bridge.subprocesses]
    for process in ("u d~ > w+ g", "s~ u > w+ g", "c g > w+ d", "g s~ > w+ u~"):
        alone = shared_bridge(process, model="sm-ckm")
        number = listed.index(alone.subprocesses[0].pdg_ids)
        assert bridge.subprocesses[number] == alone.subprocesses[0]
        assert bridge.channels()[number] == alone.channels()[0]
        expected, own = alone.sequence(momenta, **columns), subprocess == number
        for result in (mixed, sample):
            assert_close(result.me[own], expected.me[own])
            assert (result.helicity_index[own] == expected.helicity_index[own]).all()
            assert (result.color_index[own] == expected.color_index[own]).all()


def test_alternating_subprocesses_share_no_helicity_filter(shared_bridge):
    bridge = shared_bridge("e+ e- > l+ l-")
    momenta, chances = random_events(bridge, 600), np.random.default_rng(1).random(600)
    result = bridge.sequence(momenta, subprocess=np.arange(600) % 2, rndhel=chances, amp2=True)
    for number, (process, helicities, diagrams) in enumerate(
        [("e+ e- > e+ e-", 6, 4), ("e+ e- > mu+ mu-", 4, 2)]
    ):
        expected = shared_bridge(process).sequence(momenta, rndhel=chances)
        assert bridge.subprocesses[number].good_helicities == helicities
        assert_close(result.me[number::2], expected.me[number::2])
        assert (result.helicity_index[number::2] == expected.helicity_index[number::2]).all()
        assert (np.count_nonzero(result.amp2[number::2], axis=1) == diagrams).all()
    with pytest.raises(BatchError, match="row 1: channel is 3"):
        bridge.sequence(momenta[:2], subprocess=[0, 1], channel=3)
    with pytest.raises(BatchError, match="subprocess is required"):
        bridge.sequence(momenta)
