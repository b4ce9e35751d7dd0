"""Keeps widths in step with the parameters of a new point, or says that they are not.

A card does not record that a width was Auto: MadGraph and sigmakin both write the number and its decay
table. So a width counts as Auto if it has a table and is the tree-level one.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import InputError, ParameterError
from sigmakin.model.catalog import Model
from sigmakin.model.inputs import AUTO, CARD_PRECISION
from sigmakin.model.model import ParameterPoint, Particle
from sigmakin.widths.auto import point_with_widths
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenProcess

_AS_IF_AUTO = 0.03  # MadGraph integrates three-body decays to about 1%
_WARNED_CHANGE = 1e-3  # a resonance's cross section is off by as much as its width is
_REFUSED_FACTOR = 2.0  # when the particle's own mass moves
_PROBING_WIDTH = 0.1  # over the mass; so wide that it shows even far from the resonance
_PROBING_ENERGY = 100.0  # GeV, on top of the masses; any would do


class Peak(NamedTuple):
    mass: float
    width: float

    @classmethod
    def of(cls, point: ParameterPoint, particle: Particle) -> "Peak":
        return cls(_mass(point, particle), _width(point, particle))


class Widths:
    """The widths that the old processes depend on. `listed` are resonances that the events have."""

    def __init__(
        self,
        old: Hypothesis,
        model: Model,
        listed: Collection[int],
        open_bridge: OpenProcess,
        narrowest: float,
    ) -> None:
        self._old, self._model = old, model
        self._open_bridge = open_bridge
        self._point = parameter_point(model, old)
        self._unstable = [
            particle
            for particle in model.interactions.particles.values()
            if particle.pdg >= particle.anti and self._point.external.get(particle.width or "")
        ]
        self._widened = [
            particle
            for particle in self._unstable
            if particle.pdg in listed
            and _width(self._point, particle) < narrowest * _mass(self._point, particle)
        ]

    def updated(self, new: Hypothesis, model: Model, warn: Callable[[str], None]) -> Hypothesis:
        """With Auto widths computed again. Others that the point does not set keep their numbers."""
        point = parameter_point(model, new)
        for particle in self._left_as_they_were(new, model, point):
            name, width = str(particle.width), _width(point, particle)
            old_particle = self._model.interactions.particles[particle.pdg]
            try:
                before = _tree_level(self._model, self._old, old_particle)
                after = _tree_level(model, new, particle)
            except ParameterError:
                warn(f"{new.name}: {name} stays {width:.7g} GeV; its tree-level value cannot be checked")
                continue
            if _same(before, after):
                continue
            if self._has_decay_table(particle) and math.isclose(width, before, rel_tol=_AS_IF_AUTO):
                # Scaling keeps MadGraph's integration error from making a step at the file's own point.
                scaled = float(f"{width * after / before:.6e}")
                parameters = {**new.parameters, name: AUTO if _same(width, before) else scaled}
                new = replace(new, name=f"{new.name} ({name}={scaled:.6g})", parameters=parameters)
            elif not math.isclose(before, after, rel_tol=_WARNED_CHANGE):
                message = (
                    f"{new.name}: {name} stays {width:.7g} GeV, although its tree-level value goes from "
                    f"{before:.4g} to {after:.4g} GeV; add {name}={AUTO} or a number, or give --keep-widths"
                )
                has_moved = not _same(_mass(self._point, old_particle), _mass(point, particle))
                if has_moved and max(before, after) > _REFUSED_FACTOR * min(before, after):
                    raise ParameterError(message)
                warn(message)
        return new

    def _left_as_they_were(self, new: Hypothesis, model: Model, point: ParameterPoint) -> Iterator[Particle]:
        """The particles in propagators whose widths the new point neither sets nor has as Auto."""
        given = {name.lower() for name in new.parameters}
        for old_particle in self._in_propagators:
            particle = model.interactions.particles.get(old_particle.pdg)
            if (
                particle
                and particle.width
                and particle.width in point.external
                and particle.width.lower() not in given
                and particle.pdg not in point.decay_tables
                and _same(_width(self._point, old_particle), _width(point, particle))
            ):
                yield particle

    def kept_although_auto(self, new: Sequence[Hypothesis]) -> list[str]:
        """The widths in propagators that have decay tables, and that none of the points sets."""
        given = {name for each in new for name in each.parameters}
        kept = [each for each in self._unstable if self._has_decay_table(each) and each.width not in given]
        return [str(each.width) for each in kept if each in self._in_propagators]

    def check_narrow(self, new: Hypothesis, model: Model) -> None:
        """The events of a resonance that MadEvent widened do not follow its true shape."""
        for particle in self._widened:
            point, changed = (
                parameter_point(model, new),
                model.interactions.particles.get(particle.pdg, particle),
            )
            if not all(_same(of(self._point, particle), of(point, changed)) for of in (_mass, _width)):
                raise ParameterError(
                    f"{new.name} changes the mass or the width of {particle.name}, which is so narrow that "
                    "MadEvent widened it (small_width_treatment); generate new events"
                )

    @functools.cached_property
    def _in_propagators(self) -> list[Particle]:
        """Found by trial, which needs no list of diagrams and works with a service's bridges too."""
        bridges = self._old.bridges(self._open_bridge)
        try:
            events = [_one_event_for_each_subprocess(bridge) for bridge in bridges]
        except InputError:  # some subprocess has no phase space
            return self._unstable

        def values(bridges: list[BridgeLike]) -> list[float]:
            return [
                me
                for bridge, momenta in zip(bridges, events, strict=True)
                if len(momenta)
                for me in bridge.sequence(momenta, subprocess=np.arange(len(momenta))).me
            ]

        def matters(particle: Particle) -> bool:
            wider = _width(self._point, particle) + _PROBING_WIDTH * _mass(self._point, particle)
            try:
                probe = replace(self._old, parameters={str(particle.width): wider}).bridges(self._open_bridge)
            except ParameterError:  # the model's couplings depend on this width
                return True
            return values(probe) != unchanged

        unchanged = values(bridges)
        return list(filter(matters, self._unstable))

    def _has_decay_table(self, particle: Particle) -> bool:
        card = self._point.card
        return particle.pdg in self._point.decay_tables or (
            card is not None and particle.pdg in card.decay_rows()
        )


def _one_event_for_each_subprocess(bridge: BridgeLike) -> np.ndarray:
    """Empty for a process of three particles, which has no propagator."""
    by_masses: dict[tuple[float, ...], np.ndarray] = {}
    for index, subprocess in enumerate(bridge.subprocesses):
        if len(masses := tuple(subprocess.masses)) == 3:
            return np.empty(0)
        if masses not in by_masses:
            energy = _PROBING_ENERGY + 2 * sum(map(abs, masses)) if bridge.incoming == 2 else None
            by_masses[masses] = bridge.flat_momenta(1, energy, subprocess=index)[0]
    return np.concatenate([by_masses[tuple(each.masses)] for each in bridge.subprocesses])


def parameter_point(model: Model, hypothesis: Hypothesis) -> ParameterPoint:
    try:
        return point_with_widths(model, hypothesis.param_card, hypothesis.parameters)
    except ParameterError as error:
        raise ParameterError(f"{hypothesis.name}: {error}") from error


def _tree_level(model: Model, hypothesis: Hypothesis, particle: Particle) -> float:
    parameters = {**hypothesis.parameters, str(particle.width): AUTO}
    return _width(point_with_widths(model, hypothesis.param_card, parameters), particle)


def _mass(point: ParameterPoint, particle: Particle) -> float:
    return abs(point.masses.get(particle.mass or "", 0.0))


def _width(point: ParameterPoint, particle: Particle) -> float:
    return point.masses.get(particle.width or "", 0.0)


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=CARD_PRECISION)
