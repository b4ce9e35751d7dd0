"""Each event's matrix element under new hypotheses, over the one that made it."""

import threading
from collections.abc import Callable

import numpy as np

from sigmakin.errors import InputError
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.lhe.reader import EventFileError
from sigmakin_service.reweight.comparison import Comparison
from sigmakin_service.reweight.densities import Batches
from sigmakin_service.reweight.helicities import HelicitySurvey
from sigmakin_service.reweight.hypothesis import Treatment
from sigmakin_service.reweight.matching import Events, describe_flavours

_LARGEST_MISSING_SHARE = 0.01  # of a new cross section; the survey is too small to see less


class Ratios:
    """Threads may share one, once it no longer `awaits_helicities`."""

    def __init__(
        self, banner: Banner, comparison: Comparison, treatment: Treatment, warn: Callable[[str], None]
    ) -> None:
        self.events_at_helicities = self.unmatched_events = 0
        self._banner, self._comparison, self._treatment, self._warn = banner, comparison, treatment, warn
        self._sum_helicities = treatment.sum_helicities
        self.awaits_helicities = not treatment.sum_helicities  # to survey them
        self._counting = threading.Lock()

    def of(self, events: Events) -> np.ndarray:
        """Has shape (events, names). Events of weight zero get zeros."""
        old, new = batches = self._comparison.batches(events)
        self._check_matched(events, old, new)
        at_helicities = self._choose_helicities(events, old)
        with self._counting:
            self.events_at_helicities += int(at_helicities.sum())
            self.unmatched_events += int((~new.matched()).sum())
        before, after = self._comparison.densities(batches, at_helicities)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios = after / before[:, None]
        ratios[events.weights == 0] = 0
        if not np.isfinite(ratios).all():
            row, place = np.argwhere(~np.isfinite(ratios))[0]
            raise EventFileError(
                f"event {events.numbers[row]} has the matrix element {before[row]:g} with the file's own "
                f"parameters and {after[row, place]:g} with {self._comparison.names[place]}, so no finite "
                "weight; check the process and the widths"
                + (", or give --sum-helicities if its helicities are wrong" if at_helicities[row] else "")
            )
        return ratios

    def _choose_helicities(self, events: Events, old: Batches) -> np.ndarray:
        """Which events are reweighted at their own helicities."""
        chosen = old.with_helicities()
        if chosen.any() and self.awaits_helicities:
            self._survey(HelicitySurvey(events, chosen, self._comparison))
        chosen &= not self._sum_helicities
        if (beam := self._banner.polarised_beam()) and not chosen.all():
            raise EventFileError(
                f"the run card has {beam}, so events must be reweighted at their own helicities, "
                f"but those of event {events.numbers[chosen.argmin()]} would be summed"
            )
        return chosen

    def _survey(self, survey: HelicitySurvey) -> None:
        self.awaits_helicities = False
        if survey.has_both_signs():
            reason = "the file holds an interference, whose helicities do not follow its events' signs"
            if self._sum_helicities is False:
                raise InputError(f"{reason}; leave out --no-sum-helicities, or `change helicity True`")
            self._warn(f"{reason}, so they are summed")
            self._sum_helicities = True
            return
        shares = survey.missing_shares()
        if count := np.count_nonzero(shares > _LARGEST_MISSING_SHARE):
            reason = (
                f"{self._comparison.names[shares.argmax()]} has about {shares.max():.0%} of its |M|² in "
                "helicities that the file lacks"
                + f", and {count - 1} more have over {_LARGEST_MISSING_SHARE:.0%}"
                * bool(count > 1)
            )
            if self._sum_helicities is None:
                raise InputError(
                    f"{reason}; give --sum-helicities (in a card, `change helicity False`) for weights that "
                    "are right for all but the helicities, or --no-sum-helicities (`change helicity True`) "
                    "to leave that part out"
                )
            self._warn(f"{reason}, and the weights leave that part out")

    def _check_matched(self, events: Events, old: Batches, new: Batches) -> None:
        advice = ["give --old-process with all its final particles, decays included"]
        if self._treatment.keep_ordering:
            advice = [f"`change keep_ordering True` needs the same order. Otherwise {advice[0]}"]
        if not self._treatment.allows_missing:
            advice.append("add `change allow_missing_finalstate True` to give such events the weight 0")
        for batches, batcher, remedy in zip((old, new), self._comparison.batchers, advice, strict=False):
            matched = batches.matched()
            for group in events.groups:
                if not matched[group.rows[0]]:
                    flavours = describe_flavours(group.incoming, group.listed)
                    raise EventFileError(
                        f"event {events.numbers[group.rows[0]]}, {flavours}, is no subprocess of "
                        f"{batcher.matcher}; {remedy}"
                    )
