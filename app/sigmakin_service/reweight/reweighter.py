"""All the new weights of one file: their names in its header, and their ratios for each event."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from sigmakin.beams.variations import WeightDeclaration, WeightGroup
from sigmakin.errors import InputError
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.lhe.weights import POLYNOMIAL_SECTION
from sigmakin_service.reweight.comparison import Comparison
from sigmakin_service.reweight.hypothesis import Hypothesis, NewWeight, OpenProcess, Treatment
from sigmakin_service.reweight.matching import Events
from sigmakin_service.reweight.quantities import TermValues
from sigmakin_service.reweight.ratios import Ratios
from sigmakin_service.reweight.totals import WeightSums

POLYNOMIAL_VERSION = 1  # of the record that says which weight is which term

_NUMBERED = re.compile(r"rwgt_(\d{1,9})")


class Reweighter:
    """With the parameters of a `polynomial`, there is one of `weights`, and its terms take its place.

    `earlier` are the names of the weights that the events have already. `group` is that of points.
    """

    def __init__(
        self,
        banner: Banner,
        old: Hypothesis,
        weights: Sequence[NewWeight],
        polynomial: Sequence[str],
        earlier: Collection[str],
        group: WeightGroup | None,
        open_bridge: OpenProcess,
        warn: Callable[[str], None],
    ) -> None:
        named = _named(weights, earlier, warn)
        self.ratios: list[Ratios] = []
        for (_, _, treatment), alike in itertools.groupby(named.values(), _what_a_scan_shares):
            points = [each.hypothesis for each in alike]
            comparison = Comparison(banner, old, points, treatment, polynomial, open_bridge)
            comparison.check_subprocesses(warn)
            self.ratios.append(Ratios(banner, comparison, treatment, warn))
        self.weights = [WeightDeclaration(name, each.description, (), group) for name, each in named.items()]
        self.polynomial: dict[str, Any] | None = None
        if terms := comparison.terms:
            self.weights = _term_weights(terms)
            self.polynomial = {
                "version": POLYNOMIAL_VERSION,
                "names": terms.parameters,
                "powers": terms.powers,
                "weights": [each.id for each in self.weights],
            }
        for name in (each.id for each in self.weights if each.id in earlier):
            raise InputError(
                f"the events have a weight called {name[:80]} already; a new one needs its own name"
            )

    def of(self, events: Events) -> np.ndarray:
        """Each new weight over the event's own, with shape (events, weights)."""
        parts = [each.of(events) for each in self.ratios]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def awaits_helicities(self) -> bool:
        return any(each.awaits_helicities for each in self.ratios)

    def warnings(self, totals: WeightSums) -> Iterator[str]:
        """What the events have shown, once all are reweighted."""
        effective = totals.effective_events()[1:]
        # A term may vanish in the sum over colours or helicities, which says nothing of the events.
        is_bad = totals.badly_covered()[1:] & ((effective > 0) | (self.polynomial is None))
        if len(bad := np.flatnonzero(is_bad)):
            worst = self.weights[bad[effective[bad].argmin()]]
            yield (
                f"{worst.id} ({worst.description[:100]}) has only {effective[bad].min():,.0f} effective "
                f"events of {totals.events:,}; the events cover it too badly to trust its cross section"
                + f", and so for {len(bad) - 1} more weights"
                * (len(bad) > 1)
            )
        if unmatched := max(each.unmatched_events for each in self.ratios):
            yield f"{unmatched:,} events fit no new subprocess, so their new weights are 0"


def _what_a_scan_shares(weight: NewWeight) -> tuple[object, str, Treatment]:
    return weight.hypothesis.processes, weight.hypothesis.model, weight.treatment


def _named(
    weights: Sequence[NewWeight], earlier: Collection[str], warn: Callable[[str], None]
) -> dict[str, NewWeight]:
    """As in MadGraph, numbers go on from the highest so far, and a name that is used again is replaced."""
    named: dict[str, NewWeight] = {}
    highest = max(map(_number, earlier), default=0)
    for weight in weights:
        name = weight.id or f"rwgt_{highest + 1}"
        highest = max(highest, _number(name))
        if named.pop(name, weight) != weight:
            warn(f"two launches are called {name[:80]}; as in MadGraph, only the later one's weight is kept")
        named[name] = weight
    return named


def _number(name: str) -> int:
    return int(match[1]) if (match := _NUMBERED.fullmatch(name)) else 0


def _term_weights(terms: TermValues) -> list[WeightDeclaration]:
    """The constant is `term`, and that of a²b is `term_a_2_b_1`."""
    return [
        WeightDeclaration(
            "_".join(["term", *(f"{name}_{n}" for name, n in zip(terms.parameters, term, strict=True) if n)]),
            terms.formula(term),
            group=WeightGroup(POLYNOMIAL_SECTION, ""),
        )
        for term in terms.powers
    ]
