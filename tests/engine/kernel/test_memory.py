"""The scratch allocator. Schedules are played through on a memory that remembers whose cells it holds."""

import itertools

import numpy as np
import pytest

from sigmakin.kernel.memory import allocate, allocate_parked, choose_banks, in_place, lifetimes, peak
from sigmakin.kernel.schedule import Schedule, TaskGroup


def group(inputs, outputs):
    inputs, outputs = np.array(inputs, np.int64), np.array(outputs, np.int64)
    return TaskGroup(0, 1, inputs, outputs, np.zeros((len(inputs), 0), np.int64))


def random_schedule(seed):
    random, lengths, stages = np.random.default_rng(seed), [], []
    for _ in range(8):
        written, stage = len(lengths), []
        for _ in range(3):
            tasks, inputs, outputs = random.integers(1, 4, 3)
            read = (
                random.integers(max(written - 40, 0), written, (tasks, inputs)) if written else [[]] * tasks
            )
            stage.append(group(read, len(lengths) + np.arange(tasks * outputs).reshape(tasks, outputs)))
            lengths += random.choice([1, 2, 2, 5], tasks * outputs).tolist()
        stages.append(stage)
    return Schedule(stages, np.array(lengths))


def play(schedule, places, banks, backwards):
    """Every input must be whole when it is read, in whichever order the tasks of a stage run."""

    def cells(value):
        return [(banks[value], places[value] + n) for n in range(schedule.lengths[value])]

    memory = {}
    for stage in schedule.stages:
        tasks = [task for each in stage for task in zip(each.inputs, each.outputs, strict=True)]
        for inputs, outputs in reversed(tasks) if backwards else tasks:
            assert all(memory[cell] == value for value in inputs for cell in cells(value))
            memory |= {cell: value for value in outputs for cell in cells(value)}
    return memory


@pytest.mark.parametrize("bank_count", [1, 4])
def test_no_value_is_overwritten_before_its_last_use(bank_count):
    overwritten = 0
    for seed in range(20):
        schedule = random_schedule(seed)
        renumbered, names = in_place(schedule)
        banks = choose_banks(renumbered, schedule.lengths, bank_count, 4)
        places, depth = allocate(renumbered, schedule.lengths, banks)
        for backwards in (False, True):
            memory = play(schedule, places[names], banks[names], backwards)
            assert all(0 <= bank < bank_count and 0 <= place < depth for bank, place in memory)
        assert peak(renumbered, schedule.lengths) <= depth * bank_count
        assert depth < schedule.lengths.sum()
        overwritten += (names != np.arange(len(names))).sum()
    assert overwritten > 20


def test_values_that_are_alive_together_do_not_overlap():
    for seed in range(10):
        schedule = random_schedule(seed)
        places, _ = allocate(schedule, schedule.lengths, np.zeros_like(schedule.lengths))
        used = [set(itertools.chain(*(each.ports.ravel() for each in stage))) for stage in schedule.stages]
        totals = []
        for number in range(len(used)):
            # What the last stage uses is kept from the start, since the next event begins while it runs.
            alive = used[-1] | (set().union(*used[: number + 1]) & set().union(*used[number:]))
            cells = [places[value] + n for value in alive for n in range(schedule.lengths[value])]
            assert len(set(cells)) == len(cells)
            totals.append(len(cells))
        assert peak(schedule, schedule.lengths) == max(totals)


def test_a_chain_of_tasks_reuses_its_memory():
    links = [[group([[n]], [[n + 1]])] for n in range(9)]
    schedule = Schedule([[group([[]], [[0]])], *links, [group([[9]], [[]])]], np.full(11, 4))
    born, dies = lifetimes(schedule)
    assert born.tolist() == [*range(9), 0, -1]
    assert dies.tolist() == [*range(1, 11), -1]
    assert allocate(schedule, schedule.lengths, np.zeros(11, int))[1] == 3 * 4


@pytest.mark.parametrize(
    ("beside", "later", "lengths", "names"),
    [
        pytest.param([], [], [2, 2, 2, 2], [0, 1], id="both are free"),
        pytest.param([], [0], [2, 2, 2, 2], [2, 1], id="a later stage reads one"),
        pytest.param([1], [], [2, 2, 2, 2], [0, 3], id="another task of the stage reads one"),
        pytest.param([], [], [2, 2, 2, 4], [0, 3], id="one is too short"),
    ],
)
def test_a_task_overwrites_only_the_inputs_that_it_alone_still_needs(beside, later, lengths, names):
    stages = [
        [group([[]], [[0, 1]])],
        [group([[0, 1]], [[2, 3]]), group([beside], [[]])],
        [group([[2, 3, *later]], [[]])],
    ]
    renumbered, found = in_place(Schedule(stages, np.array(lengths)))
    assert found.tolist() == [0, 1, *names]
    assert renumbered.stages[-1][0].inputs.tolist() == [[*names, *later]]


def test_the_rows_and_the_columns_of_a_matrix_are_both_read_without_conflict():
    """Four tasks at once write a row of a matrix, and later read a column. Only a Latin square fits."""
    matrix = np.arange(16).reshape(4, 4)
    stages = [[group([[]] * 16, matrix.reshape(-1, 1))], [group(matrix.T.reshape(-1, 1), [[]] * 16)]]
    sizes = np.ones(16, int)
    banks = choose_banks(Schedule(stages, sizes), sizes, 4, 1)[matrix]
    assert all(sorted(line) == [0, 1, 2, 3] for line in (*banks, *banks.T))


def test_a_running_total_keeps_its_place():
    stages = [[group([[]], [[0, 1]])], [group([[0, 1]], [[2]])], [group([[2]], [[]])]]
    assert in_place(Schedule(stages, np.ones(3, int)))[1].tolist() == [0, 1, 1]


def test_parked_values_lie_as_they_are_written_and_take_no_scratch_from_others():
    stages = [
        [group([[]] * 2, [[0, 1], [2, 3]])],
        [group([[3, 0], [1, 2]], [[4, 5], [6, 7]])],
        [group([[4, 5, 6, 7]], [[]])],
    ]
    schedule, names = in_place(Schedule(stages, np.full(8, 2), parked=np.arange(4)))
    assert names.tolist() == list(range(8))
    places, count = allocate_parked(schedule)
    assert (places[[0, 2, 1, 3]].tolist(), count) == ([0, 1, 2, 3], 4)
