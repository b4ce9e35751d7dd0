"""Assigns a schedule's tasks to the warps of a block, and writes each warp's list of records.

A bundle is as many tasks of one routine as a warp runs at once, and a record is a bundle in the form that the
staged kernel reads; see `cuda.source`.
"""

import heapq
import math
from collections import defaultdict

import numpy as np

from sigmakin.backends.cuda.matrix import by_lanes, writing_lanes
from sigmakin.backends.cuda.source import LAST_RECORD, WARP
from sigmakin.backends.cuda.statements import CHUNK_WORDS, HEADER_WORDS
from sigmakin.errors import ComplexityError
from sigmakin.kernel.schedule import MATRIX_COLUMNS, MATRIX_TASKS, Schedule, TaskGroup

_RECORD_COST = 40  # the instructions that fetching and dispatching a record is worth
_BARRIER_COST = 20  # and those that the barrier after a stage is worth
_MATRIX_STEP_COST = 10  # and one step of the tensor cores, with its loads
# A bundle that could wait may lengthen a stage by this factor. That fills idle warps now, and spares a
# crowded stage later.
_STAGE_SLACK = 1.15
# Among so many lanes, shared memory serves two equal addresses for the price of one.
NEIGHBOURS = 4
_HAS_TASK = 1 << 15

# For each stage, its bundles, each with the warp that runs it.
Assignment = list[list[tuple[int, TaskGroup]]]


def assign_warps(schedule: Schedule, tasks: int, warps: int) -> tuple[Assignment, int]:
    """Give each bundle of `tasks` tasks to the warp that has the least work in its stage.

    A bundle whose results the next stage does not need may wait for a later stage with an idle warp. Also
    returns the length of the critical path, in instructions.
    """
    last = len(schedule.stages) - 1
    due = np.full(len(schedule.lengths), last)  # the last stage in which each value may be computed
    for number, stage in reversed(list(enumerate(schedule.stages))):
        for group in stage:
            due[group.inputs] = number - 1
    due[schedule.parked] = 0  # to put off parking would keep the scratch from the next pass

    assigned: Assignment = []
    waiting: dict[object, list[TaskGroup]] = defaultdict(list)
    length = 0
    for number, stage in enumerate(schedule.stages):
        for group in stage:
            for part in _by_weights(group) if group.is_matrix else [group]:
                waiting[_kind(part)].append(part)
        bundles = [item for groups in waiting.values() for item in _bundles(groups, tasks, due, last)]
        bundles.sort(key=lambda item: (item[0], -item[1].cost))
        waiting = defaultdict(list)
        loads = [(0, warp) for warp in range(warps)]  # a heap
        end = 0  # the length of the stage, without its slack
        assigned.append([])
        for deadline, bundle in bundles:
            before, warp = loads[0]
            load = before + bundle.cost + _RECORD_COST
            is_due = deadline <= number
            fits = load <= _STAGE_SLACK * end
            # With enough bundles for all warps, one round of them is cheaper now than a crowded stage later.
            fills_first_round = before == 0 and len(bundles) >= warps
            if is_due or fits or fills_first_round:
                heapq.heapreplace(loads, (load, warp))
                assigned[-1].append((warp, by_lanes(bundle, WARP // tasks) if bundle.is_matrix else bundle))
                if is_due or not fits:
                    end = max(end, load)
            else:
                waiting[_kind(bundle)].append(bundle)
        length += max(loads)[0] + _BARRIER_COST
    # The first stage overlaps with the last stage of the events before, which keeps the first warps busy.
    assigned[0] = [(warps - 1 - warp, bundle) for warp, bundle in assigned[0]]
    return assigned, length


def _kind(group: TaskGroup) -> object:
    """What the tasks of a bundle must have in common. On the tensor cores they also share their weights."""
    return (group.routine, int(group.immediates[0, 0])) if group.is_matrix else group.routine


def _by_weights(group: TaskGroup) -> list[TaskGroup]:
    cost = _MATRIX_STEP_COST * group.inputs.shape[1] // MATRIX_COLUMNS + _RECORD_COST
    tables = np.unique(group.immediates)
    return [group.rows(group.immediates[:, 0] == table)._replace(cost=cost) for table in tables]


def _bundles(groups: list[TaskGroup], tasks: int, due: np.ndarray, last: int) -> list[tuple[int, TaskGroup]]:
    """Bundle the tasks of one routine, the most urgent first, each with the last stage it may run in."""
    routine, is_matrix = groups[0].routine, groups[0].is_matrix
    costs = np.repeat([group.cost for group in groups], [len(group.inputs) for group in groups])
    tasks = tasks * MATRIX_TASKS // WARP if is_matrix else tasks
    inputs = np.vstack([group.inputs for group in groups])
    outputs = np.vstack([group.outputs for group in groups])
    immediates = np.vstack([group.immediates for group in groups])
    deadlines = due[outputs].min(axis=1, initial=last)
    # Neighbours load the same values, so they get one deadline and stay together.
    run = min(NEIGHBOURS, tasks)
    deadlines = np.minimum.reduceat(deadlines, np.arange(0, len(deadlines), run)).repeat(run)[
        : len(deadlines)
    ]
    order = np.argsort(deadlines, kind="stable")
    bundles = []
    for start in range(0, len(order), tasks):
        rows = order[start : start + tasks]
        # Tasks of a merged routine differ in their terms, and the warp runs every term that any of them has.
        distinct = set(costs[rows].tolist())
        cost = (max(distinct) + sum(distinct)) // 2
        bundle = TaskGroup(routine, cost, inputs[rows], outputs[rows], immediates[rows], is_matrix)
        bundles.append((deadlines[rows[0]], bundle))
    return bundles


def records(
    assigned: Assignment, addresses: np.ndarray, is_parked: np.ndarray, warps: int, lanes: np.ndarray
) -> np.ndarray:
    """The task table, in 16-bit words: a header, then the records of each warp.

    Chunk n of the header holds the three numbers `lanes[n]`, and where the records of warp n start. Those
    numbers are the lane's event, its task within a bundle, and the offset of its event's scratch.
    """
    lists: list[list[np.ndarray]] = [[] for _ in range(warps)]
    reached = [0] * warps
    for number, stage in enumerate(assigned):
        for warp, bundle in stage:
            rows = _rows(bundle, addresses, is_parked, events=lanes[:, 0].max() + 1)
            lists[warp].append(_record(bundle.routine, number - reached[warp], rows))
            reached[warp] = number
    for own, stage_number in zip(lists, reached, strict=True):
        own.append(_record(LAST_RECORD, len(assigned) - 1 - stage_number, np.zeros((0, 0), int)))
    flat = [np.concatenate(own) for own in lists]
    starts = np.cumsum([WARP * CHUNK_WORDS, *map(len, flat)])[:-1] // CHUNK_WORDS
    header = np.column_stack([lanes, np.resize(starts, WARP)]).astype(np.uint32)
    return np.concatenate([header.ravel().view(np.uint16), *flat])


def _rows(bundle: TaskGroup, addresses: np.ndarray, is_parked: np.ndarray, events: int) -> np.ndarray:
    """What follows the header in each row of a bundle's record."""
    ports = bundle.ports
    own = addresses[ports]
    if bundle.is_matrix:
        first_chunk = np.pad(bundle.immediates, ((0, 0), (0, CHUNK_WORDS - HEADER_WORDS - 1)))
        return np.column_stack([first_chunk, own, writing_lanes(bundle.outputs, events)])
    return np.hstack([own & 0xFFFF, bundle.immediates, own[:, is_parked[ports[0]]] >> 16])


def _record(routine: int, barriers: int, rows: np.ndarray) -> np.ndarray:
    """The record of one bundle. Its chunks are interleaved, so that the tasks read adjacent ones."""
    if max(rows.max(initial=0), 2 * barriers) > 0xFFFF:
        raise ComplexityError("the process needs more tasks than a kernel's table can name")
    chunks = math.ceil((HEADER_WORDS + rows.shape[1]) / CHUNK_WORDS)
    record = np.zeros((WARP, chunks * CHUNK_WORDS), np.uint16)
    record[:, :HEADER_WORDS] = routine, barriers
    record[: len(rows), 1] |= _HAS_TASK
    record[: len(rows), HEADER_WORDS : HEADER_WORDS + rows.shape[1]] = rows
    return record.reshape(WARP, chunks, CHUNK_WORDS).transpose(1, 0, 2).ravel()
