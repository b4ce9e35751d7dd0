"""The scratch allocator: gives each value of a schedule a place in memory, reusing those of dead values.

A value is alive from the stage that writes it to the last stage that reads it. `in_place` first lets tasks
overwrite their own inputs, `choose_banks` spreads the values over the banks of a GPU's shared memory, and
`allocate` gives each value its place within its bank.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from sigmakin.kernel.schedule import Schedule, TaskGroup

_SPARE_ROOM = 64  # `allocate` maps a bank in stretches of twice the peak and this; only its speed is affected
# In `choose_banks`, what a value of the same lifetime in a bank costs, beside 1 for a conflict. The fullest
# bank sets the size of all, so a higher cost saves memory and a lower one saves conflicts.
_CROWDING_COST = 0.25
# Later rounds of `choose_banks` move values once all the others have a bank. That removes conflicts but takes
# time, so a schedule of very many values gets a single round.
_ROUNDS, _MOST_VALUES_FOR_ROUNDS = 3, 100_000


def lifetimes(schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last stage that need each value's place. The first is -1 if no task writes it."""
    born = np.full(len(schedule.lengths), -1)
    dies = np.full(len(schedule.lengths), -1)
    for number, stage in enumerate(schedule.stages):
        for group in stage:
            dies[group.outputs] = dies[group.inputs] = number
    for number, stage in reversed(list(enumerate(schedule.stages))):
        for group in stage:
            born[group.outputs] = number
    # On a GPU, the next event's first stage starts while this one's last is still running.
    born[dies == len(schedule.stages) - 1] = 0
    return born, dies


def in_place(schedule: Schedule) -> tuple[Schedule, np.ndarray]:
    """Let a task with as many outputs as inputs overwrite the inputs that no other task still needs.

    A task that makes one real of several, such as a running total, may likewise overwrite its last input.
    This is safe because a routine reads an input before it writes the output in its place; see `fuse`. That
    output takes that input's number. Returns the renumbered schedule, and the new number of each value.
    """
    _, dies = lifetimes(schedule)
    names = np.arange(len(schedule.lengths))
    kinds = 2 * schedule.lengths + schedule.is_parked  # only values of one kind can share a place
    stages = []
    for number, stage in enumerate(schedule.stages):
        if candidates := [group for group in stage if _may_overwrite(group, schedule.lengths)]:
            readers = np.bincount(
                np.concatenate([group.inputs.ravel() for group in stage]), minlength=len(names)
            )
            for group in candidates:
                inputs, outputs = group.inputs[:, -group.outputs.shape[1] :], group.outputs
                free = (dies[inputs] == number) & (readers[inputs] == 1) & (kinds[inputs] == kinds[outputs])
                names[outputs[free]] = names[inputs[free]]
        stages.append(
            [group._replace(inputs=names[group.inputs], outputs=names[group.outputs]) for group in stage]
        )
    return replace(schedule, stages=stages), names


def _may_overwrite(group: TaskGroup, lengths: np.ndarray) -> bool:
    inputs, outputs = group.inputs.shape[1], group.outputs.shape[1]
    is_total = outputs == 1 and lengths[group.inputs[0]].max(initial=0) == 1
    return inputs > 1 and (inputs == outputs or is_total) and not group.is_matrix


def peak(schedule: Schedule, sizes: np.ndarray) -> int:
    """The largest total size of the values that are alive at once."""
    born, dies = lifetimes(schedule)
    used = born >= 0
    count = len(schedule.stages) + 1
    change = np.bincount(born[used], sizes[used], count) - np.bincount(dies[used] + 1, sizes[used], count)
    return int(change.cumsum().max())


def allocate(schedule: Schedule, sizes: np.ndarray, banks: np.ndarray) -> tuple[np.ndarray, int]:
    """Give each value the first free place in its bank. Also returns the size of the fullest bank."""
    born, dies = lifetimes(schedule)
    order = np.lexsort((-sizes, -dies, born))  # the longest-lived go lowest, which leaves few holes
    order = order[(born[order] >= 0) & (sizes[order] > 0)]
    room = 2 * peak(schedule, sizes) + _SPARE_ROOM
    taken: dict[int, bytearray] = defaultdict(lambda: bytearray(room))  # for each bank, 1 where it is in use
    releases: dict[int, list[tuple[int, int, int]]] = defaultdict(list)  # what is freed after each stage
    searched: dict[tuple[int, int], int] = {}  # by bank and size: no such gap lies lower in this stage
    places = np.zeros(len(sizes), np.int64)
    depth = stage = 0
    rows = np.column_stack([np.arange(len(sizes)), born, dies, sizes, banks])[order]
    for value, birth, death, size, bank in rows.tolist():
        while stage < birth:
            for owner, start, stop in releases.pop(stage, ()):
                taken[owner][start:stop] = bytes(stop - start)
            searched.clear()
            stage += 1
        while (place := taken[bank].find(bytes(size), searched.get((bank, size), 0))) < 0:
            taken[bank] += bytes(room)
        taken[bank][place : place + size] = b"\1" * size
        places[value] = searched[bank, size] = place
        releases[death].append((bank, place, place + size))
        depth = max(depth, place + size)
    return places, depth


def allocate_parked(schedule: Schedule) -> tuple[np.ndarray, int]:
    """Give each parked value one cell of its own, and also return their number.

    They lie in the order in which they are first written, so that neighbouring tasks write adjacent cells.
    A GPU is slow to write less than a whole line of its memory.
    """
    written = np.concatenate([group.outputs.T.ravel() for stage in schedule.stages for group in stage])
    values, when = np.unique(written[schedule.is_parked[written]], return_index=True)
    order = values[np.argsort(when)]
    places = np.zeros(len(schedule.lengths), np.int64)
    places[order] = np.arange(len(order))
    return places, len(order)


def choose_banks(schedule: Schedule, sizes: np.ndarray, banks: int, neighbours: int) -> np.ndarray:
    """Give each value a bank, so that values which are accessed at the same time seldom lie in the same one.

    Each value in turn takes the bank in which it causes the fewest conflicts.
    """
    chosen = np.zeros(len(sizes), np.int64)
    if banks == 1:
        return chosen
    # For each access that a value is part of: how often it is made, and how many of its values each bank has.
    accesses: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
    for values, count in _simultaneous(schedule, banks, neighbours).items():
        if len(values) > 1:
            occupancy = [0] * banks
            for value in values:
                accesses[value].append((count, occupancy))

    born, dies = lifetimes(schedule)
    fill: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0] * banks)  # by lifetime
    bank_of: dict[int, int] = {}
    rows = np.column_stack([np.arange(len(sizes)), born, dies, sizes])[(born >= 0) & (sizes > 0)].tolist()
    for _ in range(_ROUNDS if len(rows) < _MOST_VALUES_FOR_ROUNDS else 1):
        for value, birth, death, size in rows:
            filled = fill[birth, death]
            own = accesses.get(value, ())
            if value in bank_of:
                filled[bank_of[value]] -= size
                for _, occupancy in own:
                    occupancy[bank_of[value]] -= 1
            cost = [_CROWDING_COST * used / size for used in filled]
            for count, occupancy in own:
                cost = [total + count * others for total, others in zip(cost, occupancy, strict=True)]
            bank = bank_of[value] = cost.index(min(cost))
            filled[bank] += size
            for _, occupancy in own:
                occupancy[bank] += 1
    chosen[list(bank_of)] = list(bank_of.values())
    return chosen


def _simultaneous(schedule: Schedule, banks: int, neighbours: int) -> Counter[frozenset[int]]:
    """The sets of values that memory is asked for at the same time, and how often each is.

    `banks` consecutive tasks access one port at a time. Twice as many do, if within each run of `neighbours`
    tasks they pair up on equal values.
    """
    together: Counter[frozenset[int]] = Counter()
    for stage in schedule.stages:
        for group in stage:
            ports = group.ports
            ports = np.vstack([ports, np.repeat(ports[-1:], -len(ports) % (2 * banks), axis=0)])
            paired = np.zeros(ports.shape[1], bool)
            for distance in range(1, neighbours // 2 + 1):
                paired |= (ports == ports[np.arange(len(ports)) ^ distance]).all(axis=0)
            for which, tasks in ((paired, 2 * banks), (~paired, banks)):
                together.update(map(frozenset, ports.T[which].reshape(-1, tasks).tolist()))
    return together
