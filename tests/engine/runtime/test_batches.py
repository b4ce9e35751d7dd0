"""A row's result depends on nothing but the row: not on its batch, its launch or its thread."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sigmakin
from sigmakin import Request
from sigmakin.errors import BatchError
from support import assert_close, assert_identical, random_events

SAMPLE_COLUMNS = ("momenta", "me", "weight", "helicity_index", "color_index")


@pytest.mark.parametrize("process", ["g g > t t~", "g g > t t~ g g"])
def test_any_split_is_bit_identical(shared_bridge, process):
    bridge = shared_bridge(process)
    edges = np.cumsum([0, 1, 0, 255, 257, 256, 7, 3])
    momenta, alpha_s = random_events(bridge, edges[-1]), np.linspace(0.08, 0.2, edges[-1])
    whole = bridge.sequence(momenta, alpha_s=alpha_s)
    options = {"max_weight": np.median(whole.me), "seed": 9}
    sample = bridge.unweight(momenta, alpha_s=alpha_s, **options)
    for rows in map(slice, edges[:-1], edges[1:]):
        assert bridge.sequence(momenta[rows], alpha_s=alpha_s[rows]).me.tolist() == whole.me[rows].tolist()
        part = bridge.unweight(momenta[rows], alpha_s=alpha_s[rows], first_event=rows.start, **options)
        inside = (rows.start <= sample.index) & (sample.index < rows.stop)
        assert (part.index + rows.start).tolist() == sample.index[inside].tolist()
        for name in SAMPLE_COLUMNS:
            np.testing.assert_array_equal(getattr(part, name), getattr(sample, name)[inside])


def test_merged_requests_give_what_they_give_alone(shared_bridge):
    bridge, rng, requests = shared_bridge("g g > t t~"), np.random.default_rng(7), []
    for seed in range(150):
        momenta = random_events(bridge, rng.choice([0, 1, 40, 255, 256, 257, 600]), seed=seed)
        names = [(), ("weight",), ("rndhel", "rndcol", "alpha_s")][seed % 3]
        columns = {name: rng.random(len(momenta)) for name in names}
        bound = rng.choice([None, 0.5, 3.0])
        unweight = Request("unweight", momenta, columns, max_weight=bound, seed=seed, first_event=seed * 1000)
        requests.append(unweight if seed % 2 else Request("sequence", momenta, columns))
    for merged, request in zip(bridge.run(requests), requests, strict=True):
        assert_identical(merged, *bridge.run([request]))


@pytest.mark.parametrize("verb", ["sequence", "unweight"])
def test_a_bad_request_spoils_only_itself(shared_bridge, verb):
    bridge = shared_bridge("g g > t t~")
    good = Request(verb, random_events(bridge, 300), seed=1)
    bad = dataclasses.replace(good, momenta=good.momenta.copy())
    bad.momenta[270, 2, 0] += 5
    first, off_shell, misspelt, last = bridge.run(
        [good, bad, Request(verb, good.momenta, {"wieght": 1}), good]
    )
    assert "row 270" in str(off_shell)
    assert isinstance(misspelt, BatchError)
    assert_identical(first, *bridge.run([good]))
    assert_identical(last, first)


@pytest.fixture(scope="module")
def many_launches(shared_bridge):
    bridge = shared_bridge("e+ e- > mu+ mu-")
    events = random_events(bridge, 1001)
    return bridge, np.tile(events, (300, 1, 1)), np.tile(bridge.sequence(events).me, 300)


def test_sequence_over_several_launches(many_launches):
    bridge, momenta, me = many_launches
    assert (bridge.sequence(momenta).me == me).all()
    alpha_s = np.where(np.arange(len(me)) < 290_000, 0.1, -1)
    with pytest.raises(BatchError, match="row 290000: alpha_s"):
        bridge.sequence(momenta, alpha_s=alpha_s)


@pytest.mark.parametrize("max_weight", [None, 0.05])
def test_unweight_over_several_launches(many_launches, max_weight):
    bridge, momenta, me = many_launches
    weight, rndacc = np.linspace(-1, 4, len(me)), np.random.default_rng(1).random(len(me))
    sizes = abs(weight * me)
    bound = max_weight or sizes.max()
    sample = bridge.unweight(momenta, weight=weight, rndacc=rndacc, max_weight=max_weight, seed=3)
    rows = np.flatnonzero(rndacc * bound < sizes)
    np.testing.assert_array_equal(sample.index, rows)
    np.testing.assert_array_equal(sample.momenta, momenta[rows])
    np.testing.assert_array_equal(sample.weight, (np.sign(weight) * sizes.clip(bound))[rows])
    assert_close(sample.summary.sum_weights, weight @ me)
    assert (sample.summary.max_weight, sample.summary.overweight) == (bound, (sizes > bound).sum())

    start = len(me) - 2000
    columns = {"weight": weight[start:], "rndacc": rndacc[start:]}
    tail = bridge.unweight(momenta[start:], max_weight=bound, seed=3, first_event=start, **columns)
    np.testing.assert_array_equal(tail.helicity_index, sample.helicity_index[rows >= start])


def test_threads_share_a_bridge(shared_bridge):
    bridges = [shared_bridge("g g > t t~"), shared_bridge("g g > t t~ g g")]
    jobs = [(bridges[n % 2], random_events(bridges[n % 2], 50 + 23 * n, seed=n)) for n in range(48)]

    def work(job):
        bridge, momenta = job
        return bridge.sequence(momenta, rndcol=0.3), bridge.unweight(momenta, seed=1)

    with ThreadPoolExecutor(8) as pool:
        for results, job in zip(list(pool.map(work, jobs)), jobs, strict=True):
            for result, alone in zip(results, work(job), strict=True):
                assert_identical(result, alone)


def test_a_kernels_time_is_booked_to_it_and_not_to_the_copy_after_it(shared_bridge):
    bridge = shared_bridge("g g > t t~ g g")
    momenta = random_events(bridge, 20_000)
    start = time.perf_counter()
    phases = bridge.sequence(momenta).phases
    assert sum(phases.values()) <= time.perf_counter() - start
    assert phases["sigma_kin"] > phases.get("copy_out", 0)


def test_counters_count_events_and_stay_finite_for_an_empty_batch(backend):
    bridge = sigmakin.Bridge("g g > t t~", backend=backend)
    assert bridge.sequence(np.empty((0, 4, 4))).me.shape == (0,)
    assert not {"nan", "inf"} & set(bridge.counters.table().split())
    bridge.sequence(random_events(bridge, 257))
    assert bridge.counters.phases()["sigma_kin"][1] == 257
