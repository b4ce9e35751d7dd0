"""The lanes of a warp hold what NVIDIA's PTX manual says that `mma.m16n8k4` takes from them."""

import numpy as np
import pytest

from sigmakin.backends.cuda.matrix import by_lanes, writing_lanes
from sigmakin.kernel.schedule import TaskGroup
from sigmakin.tasks.squares import matrix_table


@pytest.mark.parametrize(("tasks", "events"), [(8, 1), (3, 1), (4, 2), (1, 2), (1, 8)])
def test_each_task_and_event_gets_its_product_once(tasks, events):
    random, columns = np.random.default_rng(tasks), 32
    weights, memory = random.normal(size=(16, columns)), random.normal(size=(events, 500))
    inputs, outputs = random.integers(0, 500, (tasks, columns)), 500 + np.arange(tasks)[:, None]
    lanes = by_lanes(TaskGroup(0, 1, inputs, outputs, np.zeros((tasks, 1), int), True), events)

    group, place = np.divmod(np.arange(32), 4)
    products = np.zeros((16, 8))
    for step, pairs in enumerate(np.reshape(matrix_table(weights), (-1, 32, 2))):
        left, right = np.zeros((16, 4)), np.zeros((4, 8))
        left[group, place], left[group + 8, place] = pairs.T
        right[place, group] = memory[group % events, lanes.inputs[:, step]]
        products += left @ right

    writers = np.flatnonzero(writing_lanes(lanes.outputs, events))
    written = [(lanes.outputs[lane, 0] - 500, group[lane] % events) for lane in writers]
    assert sorted(written) == list(np.ndindex(tasks, events))
    for lane, (task, event) in zip(writers, written, strict=True):
        np.testing.assert_allclose(products[:, group[lane]], weights @ memory[event, inputs[task]])
