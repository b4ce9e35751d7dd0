"""Long jobs pause between short steps, and neither the pauses nor the steps' sizes show in a result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sigmakin import Sample
from sigmakin.api.samples import concatenated
from sigmakin.generation import sampler as sampling
from sigmakin.generation.cascade import training
from sigmakin.generation.generate import adapt, adaptation_steps, generate, generation_steps

SETTINGS = {"energy": 1000, "cuts": {"pt_min": {"g": 30}}, "seed": 4}


@pytest.fixture(scope="module")
def bridge(bridge_of):
    return bridge_of("g g > t t~ g")


@pytest.fixture(scope="module")
def sampler(bridge):
    return adapt(bridge, events=20_000, **SETTINGS)


def test_a_sampler_does_not_depend_on_steps_threads_or_work_in_between(bridge, sampler, monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK_BYTES", 1)
    steps, count = adaptation_steps(bridge, events=20_000, **SETTINGS), 0
    with pytest.raises(StopIteration) as end:
        while True:
            with ThreadPoolExecutor(1) as fresh_thread:
                fresh_thread.submit(next, steps).result()
            generate(bridge, events=3, **SETTINGS)
            count += 1
    assert count > 20_000 / 256
    assert end.value.value == sampler


@pytest.mark.parametrize("block", [7, 333])
def test_counting_in_blocks_changes_only_the_rounding(bridge, sampler, monkeypatch, block):
    monkeypatch.setattr(training, "_BLOCK_EVENTS", block)
    in_blocks = adapt(bridge, events=20_000, **SETTINGS)
    for name in ("splittings", "grids"):
        assert np.abs(np.subtract(in_blocks[name], sampler[name])).max() <= 1


def test_generation_foretells_the_size_of_its_result(bridge, sampler, monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK_BYTES", 160 * 2048)
    order = SETTINGS | {"events": 10_000, "sampler": sampler}
    sample = generate(bridge, **order)
    size = sum(getattr(sample, name).nbytes for name in Sample.FIELDS)
    _, first, *_, last = generation_steps(bridge, **order)
    assert first.held_bytes < size / 3
    assert first.result_bytes == pytest.approx(size, rel=0.25)
    assert last == (size, size)


def test_consecutive_calls_concatenate_to_the_sample_of_one(bridge, sampler):
    order = SETTINGS | {"sampler": sampler}
    whole = generate(bridge, events=900, **order)
    calls = (0, 400), (400, 0), (400, 500)
    joined = concatenated([generate(bridge, first_event=first, events=n, **order) for first, n in calls])
    for name in Sample.FIELDS:
        np.testing.assert_array_equal(getattr(joined, name), getattr(whole, name), strict=True)
    assert vars(joined.summary) == pytest.approx(vars(whole.summary), rel=1e-12)
