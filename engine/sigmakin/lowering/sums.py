"""What an observable asks a kernel to write."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sigmakin.color.correlations import ColorVectors
from sigmakin.color.matrix import QuadraticForm


class Sum(NamedTuple):
    """A quadratic form in the amplitudes' colour components, summed over helicities or apart for each."""

    output: str  # the name of the observable's output that this belongs to
    form: QuadraticForm
    label: Hashable = None  # which entry of the output this is; the output's axis gives it an index
    by_helicity: bool = False  # one entry for each helicity combination, which is then its label
    averaged: bool = True  # over initial spins and colours, and divided by the factor for identical particles


class GramSum(NamedTuple):
    """Σ weight × G[s, t] over some entries of a `Gram` matrix, averaged as `me` is.

    With an `open_leg`, a gluon or a photon, that leg's polarisations are not summed but left as two Lorentz
    indices. There is then an entry for each pair of them, with the label (label, open_leg, μ, ν).
    """

    output: str
    label: Hashable
    weights: Mapping[tuple[int, int], float]
    open_leg: int | None = None


@dataclass(frozen=True)
class Gram:
    """Many sums over the same few amplitudes, which share the products of these.

    G[s, t] is Re A_s conj(A_t), summed over colours and helicities. Without `vectors`, each colour component
    counts as an amplitude of its own, and the weights supply the colour sum.
    """

    vectors: ColorVectors | None
    sums: Sequence[GramSum]
    # Only the helicity combination counts that the buffer `chosen_helicity` gives for the event, or all if
    # that is −1. The combinations are numbered as the product of the family's legs' helicities lists them.
    one_helicity: bool = False


class OutputEntry(NamedTuple):
    """Where a kernel writes one entry of an output."""

    output: str
    label: Hashable
    slot: int  # a kernel writes one number for each event in each of its slots


Sums = Sequence[Sum] | Gram


def tells_helicities_apart(sums: Sums) -> bool:
    return sums.one_helicity if isinstance(sums, Gram) else any(each.by_helicity for each in sums)
