"""The sums over colours of products of two flows, which are the entries of the colour matrix."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sigmakin.color.flows import COLORS, Flow, has_sextets_or_junctions, lines, paired_off
from sigmakin.color.labels import Links, junction_labels, junctions, renamed
from sigmakin.color.symmetry import symmetrised


def overlaps(flows: Sequence[Flow]) -> np.ndarray:
    """The colour matrix of these flows: entry (m, n) is the sum over colours of flow m × conj(flow n)."""
    if not flows[0]:
        return np.ones((1, 1))
    if not any(map(has_sextets_or_junctions, flows)):
        return _plain_overlaps(flows, flows)
    # Baryon number leaves each flow the same number of junctions, and the conjugate flow as many
    # antijunctions. These pair off too, so the labels of junctions can be summed like external triplets.
    rows, expansion = _expanded(flows, _with_fewest_junctions)
    columns, symmetry = _expanded(rows, lambda flow: symmetrised(dict(flow)))
    return expansion @ (_plain_overlaps(rows, columns) @ symmetry.T) @ expansion.T


def _with_fewest_junctions(flow: Flow) -> Iterable[tuple[Links, float]]:
    for links, weight in paired_off(flow, linked=False):
        groups = enumerate(junctions([*links, *links.values()]))
        names = {old: new for n, group in groups for old, new in zip(group, junction_labels(n), strict=True)}
        yield renamed(links.items(), names), weight


def _expanded(
    flows: Sequence[Flow], terms: Callable[[Flow], Iterable[tuple[Links, float]]]
) -> tuple[list[Flow], np.ndarray]:
    """The flows that are among the `terms` of these, and a row of their weights for each of these."""
    numbers: dict[Flow, int] = {}
    entries = [
        (row, numbers.setdefault(tuple(sorted(links.items())), len(numbers)), weight)
        for row, flow in enumerate(flows)
        for links, weight in terms(flow)
    ]
    weights = np.zeros((len(flows), len(numbers)))
    for row, column, weight in entries:
        weights[row, column] += weight
    return list(numbers), weights


def _plain_overlaps(flows: Sequence[Flow], others: Sequence[Flow]) -> np.ndarray:
    """The overlaps of each flow with each of the others, if every label is a triplet or an octet.

    Renaming the octets in both flows does not change an entry. So each row is renamed until its own flow has
    a standard shape, and only the distinct pairs that remain are worked out.
    """
    if not flows:
        return np.zeros((0, 0))
    starts, ends = {start for start, _ in flows[0]}, {end for _, end in flows[0]}
    octets = sorted(starts & ends)
    # Naming each antitriplet after a triplet turns a flow into a permutation.
    number = {
        label: n for side in (starts, ends) for n, label in enumerate(octets + sorted(side - set(octets)))
    }
    successors = np.zeros((len(flows) + len(others), len(starts)), np.int8)
    for links, flow in zip(successors, [*flows, *others], strict=True):
        links[[number[start] for start, _ in flow]] = [number[end] for _, end in flow]
    own, successors = np.split(successors, [len(flows)])

    size = len(starts)
    digits = size ** np.arange(size)  # a permutation is coded as a number in base `size`
    shapes: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for row, flow in enumerate(flows):
        order = [number[label] for path in lines(flow) for label in path[:-1] if label in octets]
        order += range(len(octets), size)
        names = np.argsort(order)
        shapes[int(names[own[row, order]] @ digits)].append((row, names[successors[:, order]] @ digits))
    result = np.zeros((len(flows), len(others)))
    for shape, rows in shapes.items():
        distinct = np.unique(np.concatenate([np.unique(codes) for _, codes in rows]))
        values = _fierz(np.array([[shape]]) // digits % size, distinct[:, None] // digits % size, len(octets))
        for row, codes in rows:
            result[row] = values[np.searchsorted(distinct, codes)]
    return result / 2 ** len(octets)


def _fierz(first: np.ndarray, others: np.ndarray, octets: int) -> np.ndarray:
    """The overlaps of one flow with others, all given as permutations, times 2 for each octet.

    By Fierz's identity, each of the first `octets` labels either stays as a U(N) gluon, or is taken out of
    both flows with a factor −1/N. With only U(N) gluons left, an overlap is N to the number of closed loops.
    """
    if octets:
        label = octets - 1
        # A removed label points to itself in both flows, which adds a loop. A label that already did so
        # leaves the trace of the unit matrix.
        loops = (first[:, label] == label).astype(int) + (others[:, label] == label) - 1
        removed = _fierz(_skip(first, label), _skip(others, label), label)
        return _fierz(first, others, label) - removed * float(COLORS) ** (loops - 1)
    # Follow one flow forwards and the other backwards. Each loop is counted at its lowest label.
    step = np.argsort(first[0])[others]
    reached = lowest = np.broadcast_to(np.arange(step.shape[1]), step.shape)
    for _ in range(step.shape[1] - 1):
        reached = np.take_along_axis(step, reached, axis=1)
        lowest = np.minimum(lowest, reached)
    return float(COLORS) ** (lowest == np.arange(step.shape[1])).sum(axis=1)


def _skip(successors: np.ndarray, label: int) -> np.ndarray:
    """Take a label out of its line, and let it point to itself."""
    result = np.where(successors == label, successors[:, label : label + 1], successors)
    result[:, label] = label
    return result
