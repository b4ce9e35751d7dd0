"""Gives each value of a schedule a place in scratch memory, reusing the places of dead ones."""

from collections import Counter, defaultdict

import numpy as np

from sigmakin.kernel.schedule import Schedule


def lifetimes(schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """The first stage that needs each value's place and the last; -1 for a value that no task writes."""
    born, dies = np.full(len(schedule.lengths), -1), np.full(len(schedule.lengths), -1)
    for number, stage in enumerate(schedule.stages):
        for step in stage:
            dies[step.outputs] = dies[step.inputs] = number
    for number, stage in reversed(list(enumerate(schedule.stages))):
        for step in stage:
            born[step.outputs] = number
    born[dies == len(schedule.stages) - 1] = 0  # the next event's first stage overlaps with this one's last
    return born, dies


def in_place(schedule: Schedule) -> tuple[Schedule, np.ndarray]:
    """Let a task with as many outputs as inputs overwrite those that it alone still needs.

    A routine reads all its inputs before it writes. Also returns each value's new name.
    """
    _, dies = lifetimes(schedule)
    names, stages = np.arange(len(schedule.lengths)), []
    for number, stage in enumerate(schedule.stages):
        if candidates := [step for step in stage if step.inputs.shape[1] == step.outputs.shape[1] > 1]:
            readers = np.bincount(
                np.concatenate([step.inputs.ravel() for step in stage]), minlength=len(names)
            )
            for _, _, inputs, outputs, _ in candidates:
                free = (
                    (dies[inputs] == number)
                    & (readers[inputs] == 1)
                    & (schedule.lengths[inputs] == schedule.lengths[outputs])
                )
                names[outputs[free]] = names[inputs[free]]
        stages.append(
            [step._replace(inputs=names[step.inputs], outputs=names[step.outputs]) for step in stage]
        )
    return Schedule(stages, schedule.lengths), names


def peak(schedule: Schedule, sizes: np.ndarray) -> int:
    """The largest total size of the values that are alive at once."""
    born, dies = lifetimes(schedule)
    used, length = born >= 0, len(schedule.stages) + 1
    change = np.bincount(born[used], sizes[used], length) - np.bincount(dies[used] + 1, sizes[used], length)
    return int(change.cumsum().max())


def allocate(schedule: Schedule, sizes: np.ndarray, banks: np.ndarray) -> tuple[np.ndarray, int]:
    """Each value's place within its bank, first fit, and the depth of the deepest bank."""
    born, dies = lifetimes(schedule)
    order = np.lexsort((-sizes, -dies, born))  # the longest-lived go lowest, which leaves few holes
    order = order[born[order] >= 0]
    room = 2 * peak(schedule, sizes) + 64
    taken: dict[int, bytearray] = defaultdict(lambda: bytearray(room))
    releases: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    searched: dict[tuple[int, int], int] = {}
    places, depth, stage = np.zeros(len(sizes), np.int64), 0, 0
    for value, birth, death, size, bank in np.column_stack([np.arange(len(sizes)), born, dies, sizes, banks])[
        order
    ].tolist():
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


def choose_banks(schedule: Schedule, sizes: np.ndarray, banks: int, neighbours: int) -> np.ndarray:
    """Spread values so that any `banks` consecutive tasks reach different banks through the same port.

    Twice as many tasks are served at once if they pair up on equal values within each run of `neighbours`.
    """
    chosen = np.zeros(len(sizes), np.int64)
    if banks == 1:
        return chosen
    together: Counter[frozenset[int]] = Counter()
    for stage in schedule.stages:
        for step in stage:
            ports = step.ports
            ports = np.vstack([ports, np.repeat(ports[-1:], -len(ports) % (2 * banks), axis=0)])
            paired = np.zeros(ports.shape[1], bool)
            for distance in range(1, neighbours // 2 + 1):
                paired |= (ports == ports[np.arange(len(ports)) ^ distance]).all(axis=0)
            for which, tasks in ((paired, 2 * banks), (~paired, banks)):
                together.update(map(frozenset, ports.T[which].reshape(-1, tasks).tolist()))
    accesses: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
    for values, count in together.items():
        if len(values) > 1:
            occupancy = [0] * banks
            for value in values:
                accesses[value].append((count, occupancy))

    born, dies = lifetimes(schedule)
    fill: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0] * banks)
    bank_of: dict[int, int] = {}
    rows = np.column_stack([np.arange(len(sizes)), born, dies, sizes])[born >= 0].tolist()
    for _ in range(
        3 if len(rows) < 100_000 else 1
    ):  # later rounds move values once all their neighbours are known
        for value, birth, death, size in rows:
            peers, groups = fill[birth, death], accesses.get(value, ())
            if value in bank_of:
                peers[bank_of[value]] -= size
                for _, occupancy in groups:
                    occupancy[bank_of[value]] -= 1
            cost = [0.25 * used / size for used in peers]  # the deepest bank sets the size of all
            for count, occupancy in groups:
                cost = [total + count * others for total, others in zip(cost, occupancy, strict=True)]
            bank = bank_of[value] = cost.index(min(cost))
            peers[bank] += size
            for _, occupancy in groups:
                occupancy[bank] += 1
    chosen[list(bank_of)] = list(bank_of.values())
    return chosen
