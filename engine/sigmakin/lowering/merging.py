"""Lets similar sums of vertices share one routine; see `tasks.optional_terms`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmakin.tasks.optional_terms import BITS_PER_IMMEDIATE, OptionalTerms
from sigmakin.tasks.vertex_sum import Term, VertexSum

# A task's row in the table has a place for every input of the merged sum, and is held in registers.
_MOST_INPUTS = 64
_UNREAD = 0  # the value that stands in the ports of absent terms


class Merged(NamedTuple):
    """How the tasks of one sum run in the routine of a larger one."""

    formula: OptionalTerms
    places: tuple[int, ...]  # of the sum's own terms among those of the larger one

    def rows(self, inputs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the immediates of these tasks, as the merged formula takes them."""
        whole = self.formula.whole
        ports = _stretches([len(whole.input_lengths(term)) for term in whole.terms])
        bits = _stretches([1 + term[0].signs for term in whole.terms])
        own_ports = [port for place in self.places for port in ports[place]]
        for_pole = range(ports[-1].stop, ports[-1].stop + inputs.shape[1] - len(own_ports))
        spread = np.full((len(inputs), for_pole.stop), _UNREAD)
        spread[:, [*own_ports, *for_pole]] = inputs
        words = math.ceil(bits[-1].stop / BITS_PER_IMMEDIATE)
        flags = np.zeros((len(inputs), words * BITS_PER_IMMEDIATE), np.int64)
        flags[:, [bits[place][0] for place in self.places]] = 1
        flags[:, [bit for place in self.places for bit in bits[place][1:]]] = signs
        powers = 1 << np.arange(BITS_PER_IMMEDIATE)
        return spread, flags.reshape(len(inputs), words, -1) @ powers


def merge(formulas: Sequence[VertexSum]) -> dict[VertexSum, Merged]:
    """The sums that share a routine with others, and how they do."""
    alike: dict[object, list[VertexSum]] = defaultdict(list)
    for formula in dict.fromkeys(formulas):
        alike[replace(formula, terms=()), formula.source_sparsity].append(formula)
    merged: dict[VertexSum, Merged] = {}
    for terms, members in (cluster for group in alike.values() for cluster in _clusters(group)):
        if len(members) > 1:
            whole = OptionalTerms(replace(members[0], terms=tuple(sorted(terms.elements(), key=_rank))))
            merged |= {member: Merged(whole, _places(member.terms, whole.whole.terms)) for member in members}
    return merged


def _clusters(formulas: list[VertexSum]) -> Iterator[tuple[Counter[Term], list[VertexSum]]]:
    """Start from the longest sum, and keep taking in the one that adds the fewest inputs, while they fit."""

    def inputs(terms: Counter[Term]) -> int:
        return sum(len(formulas[0].input_lengths(term)) * count for term, count in terms.items())

    remaining = {formula: Counter(formula.terms) for formula in formulas}
    while remaining:
        first = max(remaining, key=lambda formula: inputs(remaining[formula]))
        terms, members = remaining.pop(first), [first]
        while remaining:
            sizes = {formula: inputs(terms | own) for formula, own in remaining.items()}
            nearest = min(sizes, key=sizes.__getitem__)
            if sizes[nearest] > _MOST_INPUTS:
                break
            terms |= remaining.pop(nearest)
            members.append(nearest)
        yield terms, members


def _rank(term: Term) -> tuple[object, ...]:
    kind, axes = term
    return kind.contraction.rank, kind.coefficient_kinds, kind.sparsities, axes


def _places(terms: Sequence[Term], among: Sequence[Term]) -> tuple[int, ...]:
    """Equal terms lie next to one another in `among`."""
    return tuple(among.index(term) + terms[:number].count(term) for number, term in enumerate(terms))


def _stretches(sizes: Sequence[int]) -> list[range]:
    ends = np.cumsum(sizes).tolist()
    return [range(end - size, end) for end, size in zip(ends, sizes, strict=True)]
