"""What an observable asks a kernel to write."""

from collections.abc import Hashable
from typing import NamedTuple

from sigmakin.color.matrix import QuadraticForm


class Sum(NamedTuple):
    """A quadratic form in the amplitudes' colour components, summed over helicities or apart for each."""

    output: str  # the name of the observable's output that this belongs to
    form: QuadraticForm
    label: Hashable = None  # which entry of the output this is; the output's axis gives it an index
    by_helicity: bool = False  # one entry for each helicity combination, which is then its label
    averaged: bool = True  # over initial spins and colours, and divided by the factor for identical particles


class OutputEntry(NamedTuple):
    """Where a kernel writes one entry of an output."""

    output: str
    label: Hashable
    slot: int  # a kernel writes one number for each event in each of its slots
