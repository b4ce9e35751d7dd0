"""The stopwatch, on a clock that the tests move by hand."""

from types import SimpleNamespace

import pytest

from sigmakin import stopwatch


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)
    return clock


def test_each_second_counts_towards_the_innermost_stage(clock):
    watch = stopwatch.Stopwatch()
    with watch.stage("tasks"):
        clock.now += 1
        for _ in range(2):
            with watch.stage("tuning"):
                clock.now += 10
                with watch.stage("tasks"):
                    clock.now += 100
    clock.now += 1000
    with watch.stage("machine code"):
        clock.now += 5
    assert list(watch.seconds.items()) == [("tasks", 201), ("tuning", 20), ("machine code", 5)]


def test_a_stage_that_fails_is_still_timed(clock):
    watch = stopwatch.Stopwatch()
    with pytest.raises(ValueError, match="refused"), watch.stage("flavours"), watch.stage("currents"):
        clock.now += 3
        raise ValueError("refused")
    assert watch.seconds == {"currents": 3, "flavours": 0}
