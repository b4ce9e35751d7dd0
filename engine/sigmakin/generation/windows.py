"""The mass windows of a decay chain's resonances.

A chain keeps only the diagrams with its resonances, which describe the process only near their peaks.
So each stays within some widths of its mass, as with MadEvent's `bwcutoff`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sigmakin.compiler.driver import Source
from sigmakin.errors import InputError
from sigmakin.generation.cuts.limits import MassRange
from sigmakin.generation.cuts.named import MASS_WINDOW, cut_entries, cut_value, named_particles
from sigmakin.generation.topology import Line
from sigmakin.process.currents import VertexIndex, members
from sigmakin.process.flavours import Flavours, expand
from sigmakin.process.syntax_legs import Vocabulary

DEFAULT_WIDTHS = 15.0  # MadEvent's
OFF = "off"


class Resonance(NamedTuple):
    legs: int  # a bit for each final leg that it decays into
    pdg: int


def chain_resonances(source: Source) -> list[tuple[Resonance, ...]]:
    """For each subprocess, the particles that the process line decays. Without a chain the list is empty."""
    if not source.definition.decays:
        return []
    subprocesses = expand(VertexIndex(source.interactions), source.definition)
    return [tuple(_resonances(flavours, 0)) for flavours in subprocesses]


def _resonances(flavours: Flavours, first_leg: int) -> Iterator[Resonance]:
    for slot in flavours.final:
        count = len(slot.decay.stable) if slot.decay else 1
        if slot.decay:
            yield from _resonances(slot.decay, first_leg)
            yield Resonance((1 << count) - 1 << first_leg, slot.pdg)
        first_leg += count


class _Entry(NamedTuple):
    subject: str  # how an error names it
    particles: frozenset[int] | None  # None for every resonance that no other entry names
    widths: float


@dataclass(frozen=True)
class MassWindows:
    """What the key `mass_window` of the cuts says."""

    entries: tuple[_Entry, ...] = ()
    default: float = DEFAULT_WIDTHS  # for the resonances that no entry covers

    @classmethod
    def parse(
        cls, cuts: Mapping[str, object] | None, vocabulary: Vocabulary, default: float = DEFAULT_WIDTHS
    ) -> "MassWindows":
        entries = []
        for subject, key, value in cut_entries(MASS_WINDOW, (cuts or {}).get(MASS_WINDOW, {})):
            wanted = f'a number of widths above 0, or "{OFF}"'
            widths = (
                math.inf if isinstance(value, str) and value == OFF else cut_value(subject, value, wanted)
            )
            if not widths:
                raise InputError(f"{subject} is 0; give {wanted}")
            named = None if key in (None, "*") else named_particles(subject, key, 1, vocabulary)[0]
            entries.append(_Entry(subject, named, widths))
        return cls(tuple(entries), default)

    def given(self, pdg: int) -> float | None:
        """The number of widths that the user chose for this particle, if any."""
        named = [entry.widths for entry in self.entries if pdg in (entry.particles or ())]
        return min(named or [entry.widths for entry in self.entries if entry.particles is None], default=None)

    def widths(self, pdg: int) -> float:
        """How far from its mass this resonance may be; infinite if its window is off."""
        return self.given(pdg) or self.default

    def ranges(
        self, chain: Sequence[Resonance], lines: Mapping[int, Line], final: Sequence[Line]
    ) -> list[MassRange]:
        """The windows of one subprocess. That of a closed decay is empty."""
        ranges = []
        for resonance in chain:
            line, widths = lines[resonance.pdg], self.widths(resonance.pdg)
            if self._is_closed(resonance, chain, lines, final):
                ranges.append(MassRange(resonance.legs, line.mass, line.mass))
            elif widths < math.inf and line.width:  # without a width, the pole itself is refused
                reach = widths * line.width
                ranges.append(MassRange(resonance.legs, max(line.mass - reach, 0.0), line.mass + reach))
        return ranges

    def closed_decay(
        self, chain: Sequence[Resonance], lines: Mapping[int, Line], final: Sequence[Line]
    ) -> str | None:
        """Why this subprocess cannot happen, if one of its decays is closed."""
        for resonance in chain:
            if self._is_closed(resonance, chain, lines, final):
                line = lines[resonance.pdg]
                name, threshold = line.particle.name, self._threshold(resonance, chain, lines, final)
                products = " ".join(final[leg].particle.name for leg in members(resonance.legs))
                return (
                    f"the decay {name} > {products} is closed: {name} has a mass of {line.mass:g} GeV and a "
                    f"width of {line.width:g} GeV, and its products need {threshold:g} GeV; change the "
                    "masses, name the products of a virtual particle as in 'h > w+ e- ve~', or widen "
                    "mass_window"
                )
        return None

    def _is_closed(
        self,
        resonance: Resonance,
        chain: Sequence[Resonance],
        lines: Mapping[int, Line],
        final: Sequence[Line],
    ) -> bool:
        """A decay that is open only in the resonance's tail needs a window that the user has chosen."""
        line, given = lines[resonance.pdg], self.given(resonance.pdg)
        if given == math.inf:
            return False
        return line.mass + (given or 0) * line.width <= self._threshold(resonance, chain, lines, final)

    def _threshold(
        self,
        resonance: Resonance,
        chain: Sequence[Resonance],
        lines: Mapping[int, Line],
        final: Sequence[Line],
    ) -> float:
        """The least mass of a resonance's products, with those that decay in turn kept in their windows."""
        threshold, left = 0.0, resonance.legs
        for inner in reversed(chain[: chain.index(resonance)]):  # each follows those that it decays into
            if inner.legs & left:
                line, widths = lines[inner.pdg], self.widths(inner.pdg)
                lowest = line.mass - widths * line.width if widths < math.inf else 0.0
                threshold += max(lowest, self._threshold(inner, chain, lines, final))
                left ^= inner.legs
        return threshold + sum(final[leg].mass for leg in members(left))

    def require_used(self, resonances: Sequence[Sequence[Resonance]]) -> None:
        decayed = {resonance.pdg for own in resonances for resonance in own}
        for subject, particles, widths in self.entries:
            if not (decayed & particles if particles else decayed or widths == math.inf):
                raise InputError(
                    f"{subject} applies to no particle that this process decays, as 'z' in "
                    "'e+ e- > z h, z > mu+ mu-'; limit other masses with mass_min and mass_max"
                )
