"""What is evaluated for each event: |M|² at several parameter points, or the terms of its polynomial."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import ParameterError
from sigmakin.parameters.scans import MAX_POINTS
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenProcess

Powers = tuple[int, ...]  # of each parameter in one term

SAME_MASS = 1e-7  # relative; well inside what a bridge accepts as on shell


class Quantities(Protocol):
    """They share their processes and their model.

    When they are made, a batch without rows checks them. It has the `columns` that later batches are
    expected to have, so that it compiles no kernel of its own.
    """

    names: Sequence[str]  # for messages
    bridges: Sequence[BridgeLike]  # one for each process

    def evaluate(self, process: int, momenta: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Has shape (rows, names)."""
        ...


class _CardPoints(NamedTuple):
    """The points that are changes to one card."""

    bridges: list[BridgeLike]
    places: list[int]
    changes: list[dict[str, float | str]]


class PointValues:
    """|M|² under each hypothesis. Those that have the same card are evaluated in one scan."""

    def __init__(
        self, hypotheses: Sequence[Hypothesis], open_bridge: OpenProcess, columns: Sequence[str]
    ) -> None:
        self.names: Sequence[str] = [each.name for each in hypotheses]
        by_card: dict[tuple[str | None, int], list[int]] = defaultdict(list)
        for place, hypothesis in enumerate(hypotheses):
            by_card[hypothesis.param_card, place // MAX_POINTS].append(place)
        self._cards = [
            card for own in by_card.values() for card in _card_points(hypotheses, own, open_bridge, columns)
        ]
        self.bridges: Sequence[BridgeLike] = self._cards[0].bridges
        for card in self._cards[1:]:
            check_masses(self.names[card.places[0]], self.bridges, card.bridges)

    def evaluate(self, process: int, momenta: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = [_scan(card.bridges[process], momenta, card.changes, columns) for card in self._cards]
        if len(parts) == 1:
            return parts[0]
        return np.hstack(parts)[:, np.argsort([place for card in self._cards for place in card.places])]


def _card_points(
    hypotheses: Sequence[Hypothesis], places: list[int], open_bridge: OpenProcess, columns: Sequence[str]
) -> list[_CardPoints]:
    own = [hypotheses[place] for place in places]
    # The card alone may be no point: it may lack a parameter, or have a scan in its place.
    shared = {
        name: x for name, x in own[0].parameters.items() if all(name in each.parameters for each in own)
    }
    bridges = replace(own[0], parameters=shared).bridges(open_bridge)
    changes = [{name: x for name, x in each.parameters.items() if x != shared.get(name)} for each in own]
    try:
        for bridge in bridges:
            _scan(bridge, _no_momenta(bridge), changes, _no_rows(columns))
    except ParameterError:
        # A bridge for each point either names the one at fault, or takes what the first's kernels cannot.
        return [_CardPoints(hypotheses[place].bridges(open_bridge), [place], [{}]) for place in places]
    return [_CardPoints(bridges, places, changes)]


def _scan(
    bridge: BridgeLike,
    momenta: np.ndarray,
    changes: Sequence[Mapping[str, float | str]],
    columns: Mapping[str, np.ndarray],
) -> np.ndarray:
    if any(changes):
        return bridge.scan(momenta, changes, **columns).me
    me = bridge.sequence(momenta, amp2=False, outputs=(), **columns).me
    return np.repeat(me[:, None], len(changes), axis=1)


class TermValues:
    """The coefficient of each term of |M|², as a polynomial in `parameters`."""

    def __init__(
        self,
        hypothesis: Hypothesis,
        parameters: Sequence[str],
        open_bridge: OpenProcess,
        columns: Sequence[str],
    ) -> None:
        self.parameters, self._has_helicity = list(parameters), "helicity" in columns
        self.bridges: Sequence[BridgeLike] = hypothesis.bridges(open_bridge)
        terms = {  # processes may differ in them
            tuple(term)
            for bridge in self.bridges
            for term in bridge.polynomial(
                _no_momenta(bridge), parameters, **_no_rows(columns)
            ).powers.tolist()
        }
        self.powers: list[Powers] = sorted(terms, key=lambda term: (sum(term), [-power for power in term]))
        self._places = {term: place for place, term in enumerate(self.powers)}
        self.names: Sequence[str] = [f"the term {self.formula(term)}" for term in self.powers]

    def formula(self, term: Powers) -> str:
        factors = (name for name, power in zip(self.parameters, term, strict=True) for _ in range(power))
        return "*".join(factors) or "1"

    def evaluate(self, process: int, momenta: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        if self._has_helicity:  # without this column the kernels are others, and so may the terms be
            columns = {"helicity": np.full(len(momenta), -1), **columns}
        values = np.zeros((len(momenta), len(self.powers)))
        polynomial = self.bridges[process].polynomial(momenta, self.parameters, **columns)
        values[:, [self._places[tuple(term)] for term in polynomial.powers.tolist()]] = (
            polynomial.coefficients
        )
        return values


def _no_momenta(bridge: BridgeLike) -> np.ndarray:
    return np.empty((0, len(bridge.subprocesses[0].pdg_ids), 4))


def _no_rows(columns: Sequence[str]) -> dict[str, np.ndarray]:
    return dict.fromkeys(columns, np.empty(0, int))


def check_masses(
    name: str,
    old_bridges: Sequence[BridgeLike],
    new_bridges: Sequence[BridgeLike],
    tolerance: float = SAME_MASS,
) -> None:
    old = _external_masses(old_bridges)
    for pdg, after in _external_masses(new_bridges).items():
        if not math.isclose(before := old.get(pdg, after), after, rel_tol=tolerance):
            raise ParameterError(
                f"{name} changes the mass of the external particle {pdg} from {before:.8g} to "
                f"{after:.8g} GeV, which would put it off shell; only masses in propagators can "
                "change, so generate new events or ones in which this particle decays"
            )


def _external_masses(bridges: Sequence[BridgeLike]) -> dict[int, float]:
    return {
        pdg: abs(mass)
        for bridge in bridges
        for subprocess in bridge.subprocesses
        for pdg, mass in zip(subprocess.pdg_ids, subprocess.masses, strict=True)
    }
