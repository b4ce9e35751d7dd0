"""SU(3) algebra on colour flows: products of strings and traces of generators, as in MadGraph's basis.

A flow lists links (a, b), each of which says that a colour line leaves the label a and ends on b. A triplet
only starts a link, an antitriplet only ends one, and an octet does both. So the flow ((0, 2), (2, 1)) is the
generator T^a_ij, where i, j and a are the colours of the legs 0, 1 and 2. The generators are normalised to
Tr(T^a T^b) = δ^ab / 2. A tensor is a sum of flows with real weights.

This module turns a model's colour structures into tensors, and contracts them with the flows of currents.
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
# While indices are contracted, labels count from these: for the legs of a vertex, for the open indices of the
# currents on those legs, and for the indices that a colour structure sums over.
_VERTEX, _PART, _SUMMED = 100, 200, 300
_ROUNDING = 1e-12  # a smaller weight is what is left of terms that cancel
_FIRST_TAG = 501  # of a colour line in a Les Houches file, by convention


def external(leg: int, color: int) -> Tensor:
    """The colour of an external leg: a Kronecker delta with the open index. For an octet it is 2 Tr(T T)."""
    links = {3: ((leg, OPEN),), -3: ((OPEN, leg),), 8: ((leg, OPEN), (OPEN, leg))}.get(color, ())
    return ((links, 2.0 if color == 8 else 1.0),)


def _contract(
    terms: Iterable[tuple[dict[int, int], complex]], pairs: Sequence[tuple[int, int]], leading: bool = False
) -> dict[Flow, complex]:
    """Sum over each pair of indices in the terms, which map each label to the next on its line.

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


@functools.lru_cache(maxsize=1024)
def vertex_tensors(structure: Structure, colors: tuple[int, ...]) -> list[tuple[complex, Tensor]]:
    """A UFO colour structure as real tensors, each with a phase of 1 or i."""
    total: dict[Flow, complex] = defaultdict(complex)
    for coefficient, factors in structure:
        copies: dict[int, list[int]] = defaultdict(list)
        options = [_factor_flows(factor, colors, copies) for factor in _oriented(factors, colors)]
        terms = []
        for choice in itertools.product(*options):
            links = {start: end for flow, _ in choice for start, end in flow}
            terms.append((links, coefficient * math.prod([weight for _, weight in choice])))
        summed = [(first, second) for first, second in copies.values()]
        for flow, weight in _contract(terms, summed).items():
            total[flow] += weight
    weights = sorted(total.items())
    real = tuple((flow, float(w.real)) for flow, w in weights if abs(w.real) > _ROUNDING)
    imaginary = tuple((flow, float(w.imag)) for flow, w in weights if abs(w.imag) > _ROUNDING)
    return [(phase, tensor) for phase, tensor in ((1 + 0j, real), (1j, imaginary)) if tensor]


def _oriented(factors: Sequence[Factor], colors: tuple[int, ...]) -> list[Factor]:
    """Sum identities away, and transpose the generators if the model lists antitriplets first."""
    factors = list(factors)
    while summed := [factor for factor in factors if factor.name == "Identity" and min(factor.indices) < 0]:
        factors.remove(summed[0])
        old, new = sorted(summed[0].indices)
        factors = [Factor(name, tuple(new if i == old else i for i in indices)) for name, indices in factors]
    if any(name == "T" and indices[-2] > 0 and colors[indices[-2] - 1] == -3 for name, indices in factors):
        return [_transposed(factor) if factor.name == "T" else factor for factor in factors]
    return factors


def _transposed(generators: Factor) -> Factor:
    *octets, row, column = generators.indices
    return Factor("T", (*reversed(octets), column, row))


def _factor_flows(
    factor: Factor, colors: tuple[int, ...], copies: dict[int, list[int]]
) -> list[tuple[Flow, complex]]:
    """One factor of a UFO colour structure (T, Identity, f or d) as a sum of flows.

    Each use of a summed index gets a label of its own, which is noted in `copies`.
    """
    labels = []
    for index in factor.indices:
        labels.append(_VERTEX + index - 1 if index > 0 else _SUMMED + sum(map(len, copies.values())))
        if index < 0:
            copies[index].append(labels[-1])

    def line(*path: int) -> Flow:
        return tuple(itertools.pairwise(path))

    if factor.name == "T":
        return [(line(labels[-2], *labels[:-2], labels[-1]), 1)]
    if factor.name == "Identity":
        color = colors[factor.indices[0] - 1]
        if color == 8:
            return [(line(*labels, labels[0]), 2)]
        return [(line(*labels) if color == 3 else line(*reversed(labels)), 1)]
    # f^abc = −2i (Tr(abc) − Tr(acb)), and d^abc = 2 (Tr(abc) + Tr(acb)).
    forward = line(*labels, labels[0])
    backward = line(labels[0], *labels[::-1])
    return [(forward, -2j), (backward, 2j)] if factor.name == "f" else [(forward, 2), (backward, 2)]


@functools.lru_cache(maxsize=1 << 18)
def join(
    tensor: Tensor, vertex_legs: tuple[int, ...], parts: tuple[Flow, ...], leading: bool = False
) -> Tensor:
    """Contract a vertex's tensor with the flow of a current on each of `vertex_legs`.

    The index of the vertex's remaining leg, if it has one, becomes OPEN. If `leading`, 1/N terms are dropped.
    """
    attached: dict[int, int] = {}
    pairs = []
    for vertex_leg, flow in zip(vertex_legs, parts, strict=True):
        name = {OPEN: _PART + vertex_leg}
        attached |= {name.get(start, start): name.get(end, end) for start, end in flow}
        if any(OPEN in link for link in flow):
            pairs.append((_PART + vertex_leg, _VERTEX + vertex_leg))
    name = {label: OPEN for link in tensor[0][0] for label in link if label - _VERTEX not in vertex_legs}
    terms = [
        (attached | {name.get(a, a): name.get(b, b) for a, b in flow}, weight) for flow, weight in tensor
    ]
    return tuple((flow, weight.real) for flow, weight in _contract(terms, pairs, leading).items())


def lines(flow: Flow) -> list[tuple[int, ...]]:
    """The labels along each colour line of a flow.

    The strings come first, each from its triplet to its antitriplet. A trace starts at OPEN or else at its
    lowest label, and ends by repeating it.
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
    """The flow with its labels renamed and, if `reverse`, its lines running backwards."""
    links = ((names.get(start, start), names.get(end, end)) for start, end in flow)
    return tuple(sorted((end, start) if reverse else (start, end) for start, end in links))


def madgraph_rank(flow: Flow) -> list[tuple[str, tuple[int, ...]]]:
    """A key for MadGraph's order of flows, which sorts by the strings T(a, …, i, j) and traces Tr(a, …)."""
    factors = []
    for first, *middle, last in lines(flow):
        factors.append(("Tr", (first, *middle)) if first == last else ("T", (*middle, first, last)))
    return sorted(factors)


def les_houches_tags(flow: Flow, legs: int, incoming: int) -> list[list[int]]:
    """The colour and anticolour tags of each leg, as a Les Houches event lists them."""
    octets = {start for start, _ in flow} & {end for _, end in flow}
    triplets_first = sorted(flow, key=lambda link: (link[0] in octets, link[0]))
    tags = [[0, 0] for _ in range(legs)]
    for tag, (start, end) in enumerate(triplets_first, start=_FIRST_TAG):
        tags[start][0] = tags[end][1] = tag
    return [pair[::-1] if leg < incoming else pair for leg, pair in enumerate(tags)]
