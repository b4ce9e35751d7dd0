"""Deals a schedule's tasks out to the warps of a block, and writes each warp's list of records."""

import heapq
import math
from collections import defaultdict

import numpy as np

from sigmakin.backends.cuda.source import CHUNK_WORDS, HEADER_WORDS, LAST_RECORD, WARP
from sigmakin.errors import ComplexityError
from sigmakin.kernel.schedule import Schedule, TaskGroup

_RECORD_COST = 40  # the instructions that fetching and dispatching a record is worth
_BARRIER_COST = 20
# Among so many lanes, shared memory serves two equal addresses for the price of one.
NEIGHBOURS = 4
_ACTIVE = 1 << 15

# For each stage, the warp of each bundle: a step that one warp runs at once.
Assignment = list[list[tuple[int, TaskGroup]]]


def assign_warps(schedule: Schedule, tasks: int, warps: int) -> tuple[Assignment, int]:
    """Work that no task of the next stage needs waits for an idle warp.

    Also returns the length of the critical path.
    """
    last = len(schedule.stages) - 1
    due = np.full(len(schedule.lengths), last)
    for number, stage in reversed(list(enumerate(schedule.stages))):
        for step in stage:
            due[step.inputs] = number - 1

    assigned: Assignment = []
    waiting: dict[int, list[TaskGroup]] = defaultdict(list)
    length = 0
    for number, stage in enumerate(schedule.stages):
        for step in stage:
            waiting[step.routine].append(step)
        bundles = [item for steps in waiting.values() for item in _bundles(steps, tasks, due, last)]
        bundles.sort(key=lambda item: (item[0], -item[1].cost))
        loads, waiting, end = [(0, warp) for warp in range(warps)], defaultdict(list), 0
        assigned.append([])
        for deadline, bundle in bundles:
            load, warp = loads[0]
            load += bundle.cost + _RECORD_COST
            # One round of the longest waiting bundle is cheaper now than a crowded stage later.
            if deadline <= number or load <= 1.15 * end or (loads[0][0] == 0 and len(bundles) >= warps):
                heapq.heapreplace(loads, (load, warp))
                assigned[-1].append((warp, bundle))
                end = max(end, load) if deadline <= number or load > 1.15 * end else end
            else:
                waiting[bundle.routine].append(bundle)
        length += max(loads)[0] + _BARRIER_COST
    assigned[0] = [
        (warps - 1 - warp, bundle) for warp, bundle in assigned[0]
    ]  # it overlaps with the last stage
    return assigned, length


def _bundles(steps: list[TaskGroup], tasks: int, due: np.ndarray, last: int) -> list[tuple[int, TaskGroup]]:
    """The tasks of one routine, the most urgent first, each bundle with the last stage it may run in."""
    arrays = [np.vstack([step[field] for step in steps]) for field in (2, 3, 4)]
    deadlines = due[arrays[1]].min(axis=1, initial=last)
    starts = np.arange(0, len(deadlines), min(NEIGHBOURS, tasks))
    deadlines = np.minimum.reduceat(deadlines, starts).repeat(min(NEIGHBOURS, tasks))[: len(deadlines)]
    order = np.argsort(deadlines, kind="stable")
    return [
        (
            deadlines[order[start]],
            TaskGroup(*steps[0][:2], *(array[order[start : start + tasks]] for array in arrays)),
        )
        for start in range(0, len(order), tasks)
    ]


def records(assigned: Assignment, addresses: np.ndarray, warps: int, lanes: np.ndarray) -> np.ndarray:
    """A chunk for each lane, with its three numbers and where the warp of that number starts; then the
    records.
    """
    streams: list[list[np.ndarray]] = [[] for _ in range(warps)]
    reached = [0] * warps
    for number, stage in enumerate(assigned):
        for warp, bundle in stage:
            rows = np.hstack([addresses[bundle.ports], bundle.immediates])
            streams[warp].append(_record(bundle.routine, number - reached[warp], rows))
            reached[warp] = number
    for stream, stage_number in zip(streams, reached, strict=True):
        stream.append(_record(LAST_RECORD, len(assigned) - 1 - stage_number, np.zeros((0, 0), int)))
    flat = [np.concatenate(stream) for stream in streams]
    starts = np.cumsum([WARP * CHUNK_WORDS, *map(len, flat)])[:-1] // CHUNK_WORDS
    header = np.column_stack([lanes, np.resize(starts, WARP)]).astype(np.uint32)
    return np.concatenate([header.ravel().view(np.uint16), *flat])


def _record(routine: int, barriers: int, rows: np.ndarray) -> np.ndarray:
    if max(rows.max(initial=0), 2 * barriers) > 0xFFFF:
        raise ComplexityError("the process needs more tasks than a kernel's table can name")
    chunks = math.ceil((HEADER_WORDS + rows.shape[1]) / CHUNK_WORDS)
    record = np.zeros((WARP, chunks * CHUNK_WORDS), np.uint16)
    record[:, :HEADER_WORDS] = routine, barriers
    record[: len(rows), 1] |= _ACTIVE
    record[: len(rows), HEADER_WORDS : HEADER_WORDS + rows.shape[1]] = rows
    return record.reshape(WARP, chunks, CHUNK_WORDS).transpose(1, 0, 2).ravel()
