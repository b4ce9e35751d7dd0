"""The options of `generate` and `adapt` that decide the integral, checked and hashable."""

from collections.abc import Mapping
from dataclasses import dataclass

from sigmakin.errors import InputError
from sigmakin.generation.clustering.merging import Merging
from sigmakin.generation.collider.beams import Collider
from sigmakin.generation.collider.frames import parse_frame
from sigmakin.generation.collider.scales import Scales
from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts.named import Cut, parse_cuts
from sigmakin.generation.cuts.run_card import RunCardCuts
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.event_range import whole_number
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.windows import MassWindows
from sigmakin.process.syntax_legs import Vocabulary


@dataclass(frozen=True)
class Conditions:
    subprocesses: tuple[int, ...]  # those that are summed
    energy: float  # the highest, if it varies
    collider: Collider | None
    scales: Scales | None  # None keeps the card's α_s
    merging: Merging
    frame: int  # see `parse_frame`
    cuts: tuple[Cut, ...]
    card: RunCardCuts
    windows: MassWindows

    @classmethod
    def parse(
        cls,
        bridge: LocalBridge,
        energy: object = None,
        cuts: object = None,
        subprocess: object = None,
        *,
        beams: object = None,
        scales: object = None,
        merging: object = None,
        frame: object = None,
    ) -> "Conditions":
        incoming, subprocesses = len(bridge.resolved.source.definition.initial), bridge.subprocesses
        if beams is not None and (incoming == 1 or energy is not None):
            raise InputError("a decay takes no beams" if incoming == 1 else "give energy or beams, not both")
        collider = None if beams is None else Collider.parse(beams)
        chosen = _chosen(bridge, incoming, collider, subprocess)
        masses = subprocesses[chosen[0]].masses[:incoming]
        collision = collider.collision(masses) if collider else Collision.of(masses, energy)
        vocabulary, card = (
            Vocabulary(bridge.resolved.model, bridge.resolved.spec.labels),
            RunCardCuts.parse(cuts),
        )
        at_rest = parse_frame(frame, incoming, len(subprocesses[0].masses))
        if at_rest.bit_count() == 1 and not all(
            subprocesses[n].masses[at_rest.bit_length() - 1] for n in chosen
        ):
            raise InputError(f"frame is {frame}, but that leg is massless and has no rest frame")
        return cls(
            tuple(chosen),
            collision.energy,
            collider,
            None if scales is None and collider is None else Scales.parse({} if scales is None else scales),
            Merging.parse(merging),
            at_rest,
            parse_cuts(cuts, vocabulary, [each.pdg_ids[incoming:] for each in subprocesses]),
            card,
            MassWindows.parse(cuts if isinstance(cuts, Mapping) else None, vocabulary, card["bwcutoff"]),
        )

    @property
    def varies(self) -> bool:
        """Whether the energy of the collision does."""
        return self.collider is not None and self.collider.varies

    @property
    def beyond_fixed_energy(self) -> list[object]:
        """What tells these conditions from those that samplers of versions 1 and 2 were adapted to."""
        own = self.collider, self.scales, self.frame, self.card.given
        return [*filter(None, own), *[self.merging] * (self.merging != Merging.parse(None))]


def _chosen(bridge: LocalBridge, incoming: int, collider: Collider | None, subprocess: object) -> list[int]:
    initial = [tuple(each.pdg_ids[:incoming]) for each in bridge.subprocesses]
    chosen = list(range(len(initial)))
    if subprocess is not None:
        chosen = [whole_number("subprocess", subprocess, 0, len(initial) - 1)]
    if collider:
        held = {state for state in set(initial) if collider.holds(state)}
        chosen = [index for index in chosen if initial[index] in held]
        if not chosen:
            raise NoEventsError(f"these beams do not hold the incoming particles of {bridge.process}")
    for beam in range(incoming):
        if not (collider and collider.beams[beam].pdf) and len({initial[n][beam] for n in chosen}) > 1:
            raise InputError(
                f"{bridge.process} has several initial states, whose sum needs parton densities; give "
                f"hadrons as beams, name the incoming particles, or choose one subprocess from 0 to "
                f"{len(initial) - 1}"
            )
    return chosen
