"""Each event's matrix element under new hypotheses, over the one that made it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import InputError, ParameterError, ProcessError
from sigmakin_service.lhe.banner import Banner, HelicityFrame
from sigmakin_service.lhe.reader import Block, EventFileError
from sigmakin_service.reweight.densities import Batcher, Batches
from sigmakin_service.reweight.helicities import HelicitySurvey
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenBridge
from sigmakin_service.reweight.matching import Events, describe_flavours

_SAME_MASS = 1e-7  # relative; well inside what a bridge accepts as on shell
_LARGEST_MISSING_SHARE = 0.01  # of a new cross section; the survey is too small to see less


class Ratios:
    """The hypotheses of `new` differ from each other only in their parameters.

    With `sum_helicities` as None, an event's helicities are used unless that would give a wrong result.
    """

    def __init__(
        self,
        banner: Banner,
        old: Hypothesis,
        new: Sequence[Hypothesis],
        open_bridge: OpenBridge,
        sum_helicities: bool | None,
        warn: Callable[[str], None],
    ) -> None:
        self.events_at_helicities = self.unmatched_events = 0
        self._banner, self._sum_helicities, self._warn = banner, sum_helicities, warn
        self._is_surveyed = False
        self._names = [hypothesis.name for hypothesis in new]
        old_bridges, *self._new_bridges = (hypothesis.bridges(open_bridge) for hypothesis in (old, *new))
        for name, bridges in zip(self._names, self._new_bridges, strict=True):
            _check_masses(name, old_bridges, bridges)
        known = dict.fromkeys(warning for bridge in old_bridges for warning in bridge.warnings)
        for warning in known:
            warn(f"{old.name}: {warning}")
        for name, bridges in zip(self._names, self._new_bridges, strict=True):
            for warning in dict.fromkeys(w for bridge in bridges for w in bridge.warnings if w not in known):
                warn(f"{name}: {warning}")

        frame = banner.helicity_frame(len(bridge.subprocesses[0].pdg_ids) for bridge in old_bridges)
        if frame is HelicityFrame.OTHER and any(
            "{" in line.text for line in (*old.processes, *new[0].processes)
        ):
            raise EventFileError(
                f"the run card has {banner.run_card.line('me_frame')}; polarisations are supported only in "
                "the rest frame of the incoming particles, me_frame = 1, 2"
            )
        # An event's process number says nothing about other processes, so then all that fit it count.
        numbers = [line.number for line in old.processes] if old.processes == new[0].processes else []
        self._old = self._new = Batcher(old_bridges, frame, numbers)
        if (old.processes, old.model) != (new[0].processes, new[0].model):
            self._new = Batcher(self._new_bridges[0], frame, numbers)
            self._check_subprocesses()

    def of(self, block: Block) -> np.ndarray:
        """Has shape (events, hypotheses). Events of weight zero get zeros."""
        events = Events.of(block)
        old = self._old.batches(events)
        self._check_matched(events, old)
        new = old if self._new is self._old else self._new.batches(events)
        at_helicities = self._choose_helicities(events, old)
        self.events_at_helicities += int(at_helicities.sum())
        self.unmatched_events += int((~new.matched()).sum())
        before = old.densities(self._old.bridges, at_helicities)
        after = np.array([new.densities(bridges, at_helicities) for bridges in self._new_bridges])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(block.events["weight"] == 0, 0, after / before).T
        for row, point in np.argwhere(~np.isfinite(ratios))[:1]:
            raise EventFileError(
                f"event {events.numbers[row]} has the matrix element {before[row]:g} with the file's own "
                f"parameters and {after[point, row]:g} with {self._names[point]}, so no finite weight; check "
                "the process and the widths"
                + (", or give --sum-helicities if its helicities are wrong" if at_helicities[row] else "")
            )
        return ratios

    def _choose_helicities(self, events: Events, old: Batches) -> np.ndarray:
        """Which events are reweighted at their own helicities."""
        chosen = old.with_helicities()
        if chosen.any() and not self._sum_helicities and not self._is_surveyed:
            self._survey(HelicitySurvey(events, chosen, self._old, self._new))
        chosen &= not self._sum_helicities
        if (beam := self._banner.polarised_beam()) and not chosen.all():
            raise EventFileError(
                f"the run card has {beam}, so events must be reweighted at their own helicities, "
                f"but those of event {events.numbers[chosen.argmin()]} would be summed"
            )
        return chosen

    def _survey(self, survey: HelicitySurvey) -> None:
        self._is_surveyed = True
        if survey.has_both_signs():
            reason = "the file holds an interference, whose helicities do not follow its events' signs"
            if self._sum_helicities is False:
                raise InputError(f"{reason}; leave out --no-sum-helicities")
            self._warn(f"{reason}, so they are summed")
            self._sum_helicities = True
            return
        for name, bridges in zip(self._names, self._new_bridges, strict=True):
            if (share := survey.missing_share(bridges)) > _LARGEST_MISSING_SHARE:
                reason = f"{name} has about {share:.0%} of its |M|² in helicities that the file lacks"
                if self._sum_helicities is None:
                    raise InputError(
                        f"{reason}; give --sum-helicities for weights that are right for all but the "
                        "helicities, or --no-sum-helicities to leave that part out"
                    )
                self._warn(f"{reason}, and the weights leave that part out")

    def _check_matched(self, events: Events, old: Batches) -> None:
        matched = old.matched()
        for group in events.groups:
            if not matched[group.rows[0]]:
                raise EventFileError(
                    f"event {events.numbers[group.rows[0]]}, {describe_flavours(group.incoming, group.final)}"
                    f", is no subprocess of {self._old.matcher}; give --old-process with all its final "
                    "particles, decays included"
                )

    def _check_subprocesses(self) -> None:
        old, new = self._old.matcher, self._new.matcher
        if new.flavours().isdisjoint(old.flavours()):
            raise ProcessError(f"{new} has no subprocess in common with {old}, which made the events")
        if absent := sorted(new.flavours() - old.flavours()):
            self._warn(
                f"the file has no events for {len(absent)} of the subprocesses of {new}, such as "
                f"{describe_flavours(*absent[0])}, so the weights leave those out"
            )


def _check_masses(name: str, old_bridges: Sequence[BridgeLike], new_bridges: Sequence[BridgeLike]) -> None:
    old = _external_masses(old_bridges)
    for pdg, after in _external_masses(new_bridges).items():
        if not math.isclose(before := old.get(pdg, after), after, rel_tol=_SAME_MASS):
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
