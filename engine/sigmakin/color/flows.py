"""SU(3) algebra on flows: products of strings and traces of generators, which are MadGraph's colour basis.

A flow lists links (a, b): a colour line leaves the label a and ends on b. A triplet only starts a line,
an antitriplet only ends one, and an octet does both.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sigmakin.model.model import Factor, Structure

Flow = tuple[tuple[int, int], ...]
Tensor = tuple[tuple[Flow, float], ...]

COLORS = 3
OPEN = 99  # the index of a current that the next vertex contracts; smaller labels are external legs
_SLOT, _PART, _SUMMED = 100, 200, 300


def external(leg: int, color: int) -> Tensor:
    links = {3: ((leg, OPEN),), -3: ((OPEN, leg),), 8: ((leg, OPEN), (OPEN, leg))}.get(color, ())
    return ((links, 2.0 if color == 8 else 1.0),)


def _contract(
    terms: Iterable[tuple[dict[int, int], complex]], pairs: Sequence[tuple[int, int]], leading: bool = False
) -> dict[Flow, complex]:
    """Sum over each pair of indices. Octets use Fierz's identity, whose 1/N term is dropped if `leading`."""
    total: dict[Flow, complex] = defaultdict(float)
    pending = [(links, weight, 0) for links, weight in terms]
    while pending:
        links, weight, done = pending.pop()
        if any(start == end for start, end in links.items()):
            continue  # a generator has no trace
        if done == len(pairs):
            total[tuple(sorted(links.items()))] += weight
            continue
        x, y = pairs[done]
        if x in links and y in links:
            options = [(links | {x: links[y], y: links[x]}, weight / 2)]
            options += [] if leading else [(dict(links), -weight / (2 * COLORS))]
        else:
            options = [(links | ({y: x} if x in links else {x: y}), weight)]
        for joined, factor in options:
            for label in (x, y):
                if (following := joined.pop(label)) == label:
                    factor *= COLORS
                else:
                    joined[next(start for start, end in joined.items() if end == label)] = following
            pending.append((joined, factor, done + 1))
    return {flow: weight for flow, weight in total.items() if abs(weight) > 1e-12}


@functools.lru_cache(maxsize=1024)
def vertex_tensors(structure: Structure, colors: tuple[int, ...]) -> list[tuple[complex, Tensor]]:
    """A UFO colour structure as real tensors, each with a phase of 1 or i."""
    total: dict[Flow, complex] = defaultdict(complex)
    for coefficient, factors in structure:
        copies: dict[int, list[int]] = defaultdict(list)
        options = [_factor_flows(factor, colors, copies) for factor in _oriented(factors, colors)]
        terms = [
            (
                {start: end for links, _ in choice for start, end in links},
                coefficient * math.prod([w for _, w in choice]),
            )
            for choice in itertools.product(*options)
        ]
        for flow, weight in _contract(terms, [(first, second) for first, second in copies.values()]).items():
            total[flow] += weight
    real = tuple((flow, float(total[flow].real)) for flow in sorted(total) if abs(total[flow].real) > 1e-12)
    imaginary = tuple(
        (flow, float(total[flow].imag)) for flow in sorted(total) if abs(total[flow].imag) > 1e-12
    )
    return [(phase, tensor) for phase, tensor in ((1 + 0j, real), (1j, imaginary)) if tensor]


def _oriented(factors: Sequence[Factor], colors: tuple[int, ...]) -> list[Factor]:
    """Sum identities away, and transpose the generators if the model lists antitriplets first."""
    factors = list(factors)
    while summed := [factor for factor in factors if factor.name == "Identity" and min(factor.indices) < 0]:
        factors.remove(summed[0])
        old, new = sorted(summed[0].indices)
        factors = [Factor(name, tuple(new if i == old else i for i in indices)) for name, indices in factors]
    if any(name == "T" and indices[-2] > 0 and colors[indices[-2] - 1] == -3 for name, indices in factors):
        return [Factor(name, (*i[-3::-1], i[-1], i[-2]) if name == "T" else i) for name, i in factors]
    return factors


def _factor_flows(
    factor: Factor, colors: tuple[int, ...], copies: dict[int, list[int]]
) -> list[tuple[Flow, complex]]:
    labels = []
    for index in factor.indices:
        labels.append(_SLOT + index - 1 if index > 0 else _SUMMED + sum(map(len, copies.values())))
        if index < 0:
            copies[index].append(labels[-1])

    def line(*path: int) -> Flow:
        return tuple(itertools.pairwise(path))

    if factor.name == "T":
        return [(line(labels[-2], *labels[:-2], labels[-1]), 1)]
    if factor.name == "Identity":
        color = colors[factor.indices[0] - 1]
        return (
            [(line(*labels, labels[0]), 2)]
            if color == 8
            else [(line(*labels[:: 1 if color == 3 else -1]), 1)]
        )
    forward, backward = line(*labels, labels[0]), line(labels[0], *labels[::-1])
    return [(forward, -2j), (backward, 2j)] if factor.name == "f" else [(forward, 2), (backward, 2)]


@functools.lru_cache(maxsize=1 << 18)
def join(tensor: Tensor, slots: tuple[int, ...], parts: tuple[Flow, ...], leading: bool = False) -> Tensor:
    """Contract a vertex with a flow at each of `slots`. What is left of the vertex's indices becomes OPEN."""
    attached: dict[int, int] = {}
    pairs = []
    for slot, flow in zip(slots, parts, strict=True):
        name = {OPEN: _PART + slot}
        attached |= {name.get(start, start): name.get(end, end) for start, end in flow}
        if any(OPEN in link for link in flow):
            pairs.append((_PART + slot, _SLOT + slot))
    name = {label: OPEN for link in tensor[0][0] for label in link if label - _SLOT not in slots}
    terms = [
        (attached | {name.get(a, a): name.get(b, b) for a, b in flow}, weight) for flow, weight in tensor
    ]
    return tuple((flow, weight.real) for flow, weight in _contract(terms, pairs, leading).items())


def lines(flow: Flow) -> list[tuple[int, ...]]:
    """The strings from triplet to antitriplet, then the traces from OPEN or their lowest label."""
    links, found = dict(flow), []
    starts = sorted(links.keys() - set(links.values()))
    while links:
        path = [starts.pop(0) if starts else OPEN if OPEN in links else min(links)]
        while path[-1] in links:
            path.append(links.pop(path[-1]))
        found.append(tuple(path))
    return found


def relabel(flow: Flow, names: Mapping[int, int], reverse: bool = False) -> Flow:
    links = ((names.get(start, start), names.get(end, end)) for start, end in flow)
    return tuple(sorted((end, start) if reverse else (start, end) for start, end in links))


def madgraph_rank(flow: Flow) -> list[tuple[str, tuple[int, ...]]]:
    """MadGraph sorts its basis by the strings T(a, b, …, i, j) and the traces Tr(a, b, …)."""
    return sorted(("Tr", p[:-1]) if p[0] == p[-1] else ("T", (*p[1:-1], p[0], p[-1])) for p in lines(flow))


def les_houches_tags(flow: Flow, legs: int, incoming: int) -> list[list[int]]:
    octets = {start for start, _ in flow} & {end for _, end in flow}
    tags = [[0, 0] for _ in range(legs)]
    for tag, (start, end) in enumerate(
        sorted(flow, key=lambda link: (link[0] in octets, link[0])), start=501
    ):
        tags[start][0] = tags[end][1] = tag
    return [pair[::-1] if leg < incoming else pair for leg, pair in enumerate(tags)]
