import pytest

from sigmakin.api.steps import Progress, finish
from sigmakin.screening import threads


def counting(steps):
    for _ in range(steps):
        yield Progress(1)
    return steps


@pytest.mark.parametrize("seconds", [0, 10])
def test_jobs_side_by_side_keep_their_order_however_they_are_paused(monkeypatch, seconds):
    monkeypatch.setattr(threads, "training_threads", lambda: 3)
    monkeypatch.setattr(threads, "_TURN_SECONDS", seconds)
    sizes = [9, 0, 4, 1, 7, 2, 2]
    assert finish(threads.side_by_side(list(map(counting, sizes)))) == sizes


def test_the_fault_of_one_job_is_that_of_all():
    with pytest.raises(TypeError):
        finish(threads.side_by_side([counting(3), counting(None)]))
