"""SU(3) algebra on colour flows: products of strings and traces of generators, as in MadGraph's basis.

A flow lists links (a, b), each of which says that a colour line leaves the label a and ends on b. A triplet
only starts a link, an antitriplet only ends one, and an octet does both. So the flow ((0, 2), (2, 1)) is the
generator T^a_ij, where i, j and a are the colours of the legs 0, 1 and 2. The generators are normalised to
Tr(T^a T^b) = δ^ab / 2. A sextet starts two links, and a flow is symmetric in them. Three links may meet in a
junction, which is the tensor ε. A tensor is a sum of flows with real weights.

This module turns a model's colour structures into tensors, and contracts them with the flows of currents.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sigmakin.color.labels import (
    JUNCTION,
    OPEN,
    SECOND,
    Links,
    is_junction,
    junctions,
    leg_of,
    renamed,
    sextets,
    with_seconds,
)
from sigmakin.color.symmetry import determinant, exchanges, junction_pairs, standard
from sigmakin.color.tensors import identity, named_tensor
from sigmakin.model.model import Factor, Structure

Flow = tuple[tuple[int, int], ...]
Tensor = tuple[tuple[Flow, float], ...]

COLORS = 3
# While indices are contracted, labels count from these: for the legs of a vertex, for the open indices of the
# currents on those legs, and for the indices that a colour structure sums over.
_VERTEX, _PART, _SUMMED = 100, 200, 300
_ROUNDING = 1e-12  # a smaller weight is what is left of terms that cancel


def external(leg: int, color: int) -> Tensor:
    """The colour of an external leg: a Kronecker delta with the open index. For an octet it is 2 Tr(T T)."""
    ((links, weight),) = identity(color, (leg, OPEN))
    return ((tuple(sorted(links.items())), float(weight.real)),)


def _contract(
    terms: Iterable[tuple[Links, complex]], pairs: Sequence[tuple[int, int]], leading: bool = False
) -> dict[Flow, complex]:
    """Sum over each pair of labels in the terms.

    Octets use Fierz's identity, T^a_ij T^a_kl = (δ_il δ_kj − δ_ij δ_kl / N) / 2. If `leading`, its 1/N term
    is dropped.
    """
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
                    factor *= COLORS  # a closed loop
                else:
                    joined[next(start for start, end in joined.items() if end == label)] = following
            pending.append((joined, factor, done + 1))
    return {flow: weight for flow, weight in total.items() if abs(weight) > _ROUNDING}


def _sum_over(
    terms: Sequence[tuple[Links, complex]], pairs: Sequence[tuple[int, int]], leading: bool = False
) -> dict[Flow, complex]:
    """Sum over each pair of indices, of any representation. The flows come in their standard form."""
    labels = {*terms[0][0], *terms[0][0].values()}
    if max(labels, default=0) < SECOND:
        return _contract(terms, pairs, leading)
    # A sum over a sextet is the mean of the two ways to connect its triplet indices.
    sextet_pairs = [(x, y) for x, y in pairs if x + SECOND in labels]
    both_ways = [
        (renamed(links.items(), names), weight / 2 ** len(sextet_pairs))
        for links, weight in terms
        for names in exchanges([x for x, _ in sextet_pairs])
    ]
    seconds = [(x + SECOND, y + SECOND) for x, y in sextet_pairs]
    total: dict[Flow, complex] = defaultdict(float)
    for flow, weight in _contract(both_ways, [*pairs, *seconds], leading).items():
        # Which flows a chain of three junctions gives depends on where one starts to take it apart. So the
        # leading flows keep their junctions to the end, and then count every way.
        is_early = leading and any(OPEN in link for link in flow)
        for links, factor in [(dict(flow), 1)] if is_early else paired_off(flow, True, leading):
            links, sign = standard(links)
            total[tuple(sorted(links.items()))] += weight * factor * sign
    return {flow: weight for flow, weight in total.items() if abs(weight) > _ROUNDING}


def paired_off(flow: Flow, linked: bool, every_way: bool = False) -> list[tuple[Links, float]]:
    """The flow as a sum in which junctions and antijunctions have become plain lines, pair by pair.

    If `linked`, only pairs that a bare line connects do so, as in MadGraph's basis.
    """
    pairs = junction_pairs(dict(flow), linked)
    if not pairs:
        return [(dict(flow), 1)]
    pairs = pairs if every_way else pairs[:1]
    total: dict[Flow, float] = defaultdict(float)
    for deltas, sign in itertools.chain(*itertools.starmap(determinant, pairs)):
        for shorter, weight in _contract([(dict(flow), sign / len(pairs))], deltas).items():
            total[shorter] += weight.real
    return [
        (links, weight * factor)
        for shorter, weight in total.items()
        for links, factor in paired_off(shorter, linked, every_way)
        if abs(weight) > _ROUNDING
    ]


@functools.lru_cache(maxsize=1024)
def vertex_tensors(structure: Structure, colors: tuple[int, ...]) -> list[tuple[complex, Tensor]]:
    """A UFO colour structure as real tensors, each with a phase of 1 or i."""
    total: dict[Flow, complex] = defaultdict(complex)
    for coefficient, factors in structure:
        copies: dict[int, list[int]] = defaultdict(list)
        options = [_factor_flows(factor, n, colors, copies) for n, factor in enumerate(factors)]
        terms = []
        for choice in itertools.product(*options):
            links = {start: end for part, _ in choice for start, end in part.items()}
            terms.append((links, coefficient * math.prod([weight for _, weight in choice])))
        summed = [(first, second) for first, second in copies.values()]
        for flow, weight in _sum_over(terms, summed).items():
            total[flow] += weight
    weights = sorted(total.items())
    real = tuple((flow, float(w.real)) for flow, w in weights if abs(w.real) > _ROUNDING)
    imaginary = tuple((flow, float(w.imag)) for flow, w in weights if abs(w.imag) > _ROUNDING)
    return [(phase, tensor) for phase, tensor in ((1 + 0j, real), (1j, imaginary)) if tensor]


def _factor_flows(
    factor: Factor, number: int, colors: tuple[int, ...], copies: dict[int, list[int]]
) -> list[tuple[Links, complex]]:
    """One factor of a UFO colour structure as a sum of flows. If it is a junction, it gets this `number`.

    Each use of a summed index gets a label of its own, which is noted in `copies`.
    """
    labels = []
    for index in factor.indices:
        labels.append(_VERTEX + index - 1 if index > 0 else _SUMMED + sum(map(len, copies.values())))
        if index < 0:
            copies[index].append(labels[-1])
    if factor.name == "Identity":
        return identity(colors[factor.indices[0] - 1], labels)
    return named_tensor(factor.name, labels, number)


@functools.lru_cache(maxsize=1 << 18)
def join(
    tensor: Tensor, vertex_legs: tuple[int, ...], parts: tuple[Flow, ...], leading: bool = False
) -> Tensor:
    """Contract a vertex's tensor with the flow of a current on each of `vertex_legs`.

    The index of the vertex's remaining leg, if it has one, becomes OPEN. If `leading`, 1/N terms are dropped.
    """
    attached: Links = {}
    pairs = []
    # The junctions of each part are numbered after those of the vertex and of the parts before it.
    unused = itertools.count(
        max([JUNCTION, *(label + 1 for flow, _ in tensor for link in flow for label in link)])
    )
    for vertex_leg, flow in zip(vertex_legs, parts, strict=True):
        name = {OPEN: _PART + vertex_leg, OPEN + SECOND: _PART + vertex_leg + SECOND}
        name |= {label: next(unused) for group in junctions(itertools.chain(*flow)) for label in group}
        attached |= renamed(flow, name)
        if any(OPEN in link for link in flow):
            pairs.append((_PART + vertex_leg, _VERTEX + vertex_leg))
    legs = {leg_of(label) for link in tensor[0][0] for label in link if not is_junction(label)}
    name = with_seconds({label: OPEN for label in legs if label - _VERTEX not in vertex_legs})
    terms = [(attached | renamed(flow, name), weight) for flow, weight in tensor]
    return tuple((flow, weight.real) for flow, weight in _sum_over(terms, pairs, leading).items())


def has_sextets_or_junctions(flow: Flow) -> bool:
    return any(label >= SECOND for link in flow for label in link)


def lines(flow: Flow) -> list[tuple[int, ...]]:
    """The labels along each colour line of a flow.

    The strings come first, each from its triplet index to its antitriplet index. A trace starts at OPEN or
    else at its lowest label, and ends by repeating it.
    """
    links = dict(flow)
    found = []
    starts = sorted(links.keys() - set(links.values()))
    while links:
        first = starts.pop(0) if starts else _start_of_trace(links)
        path = [first]
        while path[-1] in links:
            path.append(links.pop(path[-1]))
        found.append(tuple(path))
    return found


def _start_of_trace(links: Mapping[int, int]) -> int:
    return OPEN if OPEN in links else min(links)


def relabel(flow: Flow, names: Mapping[int, int], reverse: bool = False) -> Flow:
    """The same tensor with its legs renamed and, if `reverse`, its lines running backwards."""
    links = renamed(flow, with_seconds(names)).items()
    return tuple(sorted((end, start) if reverse else (start, end) for start, end in links))


def madgraph_rank(flow: Flow) -> list[tuple[str, tuple[int, ...]]]:
    """A key for MadGraph's order of flows, which sorts by the names and the indices of their tensors.

    These are the strings T(a, …, i, j), the traces Tr(a, …), ε, and a K6 for each sextet, unless it is
    only linked to another by the delta T6.
    """
    factors = []
    held: dict[tuple[bool, int], list[int]] = defaultdict(list)  # the triplet indices of each K6 and each ε
    owner = {label: group[0] for group in junctions(itertools.chain(*flow)) for label in group}
    owner |= {label: leg for leg in sextets(itertools.chain(*flow)) for label in (leg, leg + SECOND)}
    bare = Counter((leg_of(start), leg_of(end)) for start, end in flow if {start, end} <= owner.keys())
    for first, *middle, last in lines(flow):
        # MadGraph's summed indices are negative, but large where a string runs between two sextets.
        is_large = all(label in owner and not is_junction(label) for label in (first, last))
        summed = -2 if not middle else _SUMMED if is_large else -1
        start, end = (summed if label in owner else label for label in (first, last))
        if first == last:
            factors.append(("Tr", (first, *middle)))
        elif bare[leg_of(first), leg_of(last)] == 2:
            factors += [] if first != leg_of(first) else [("T6", (first, leg_of(last)))]
            continue
        elif middle or not owner.keys() & {first, last}:
            factors.append(("T", (*middle, start, end)))
        for is_start, label, far in ((True, first, end), (False, last, start)):
            if label in owner:
                held[is_start, owner[label]].append(summed if middle else far)
    for (is_start, label), indices in held.items():
        if is_junction(label):
            factors.append(("EpsilonBar" if is_start else "Epsilon", tuple(sorted(indices))))
        else:
            factors.append(("K6" if is_start else "K6Bar", (label, *sorted(indices, reverse=True))))
    return sorted(factors)
