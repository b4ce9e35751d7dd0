"""From points or a card to a reweighter, with the checks of widths and of the events' reach on the way."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from sigmakin.beams.variations import WeightGroup
from sigmakin.model.inputs import AUTO, listing
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.lhe.weights import CARD_GROUP
from sigmakin_service.madgraph.param_settings import ParamSettings
from sigmakin_service.madgraph.reweight_card import ReweightCard
from sigmakin_service.reweight.card_points import CardPoints
from sigmakin_service.reweight.hypothesis import Hypothesis, NewWeight, OpenProcess
from sigmakin_service.reweight.models import Models
from sigmakin_service.reweight.points import as_changes_to, common_point
from sigmakin_service.reweight.reweighter import Reweighter
from sigmakin_service.reweight.widths import Widths
from sigmakin_service.reweight.windows import Windows


@dataclass(frozen=True)
class Planner:
    """`earlier` are the names of the events' weights, and `listed` the resonances of the first events."""

    banner: Banner
    old: Hypothesis
    models: Models
    open_bridge: OpenProcess
    warn: Callable[[str], None]
    earlier: Collection[str]
    listed: Collection[int] = ()
    keep_widths: bool = False
    keep_windows: bool = False

    def for_points(self, weights: Sequence[NewWeight], polynomial: Sequence[str] | None) -> Reweighter:
        """For points that are given one by one. Their Auto widths are computed again."""
        if polynomial is not None:
            return self._for_polynomial(weights, polynomial)
        if widths := self._widths(weights):
            if not self.keep_widths:
                weights = [self._updated(each, widths) for each in weights]
            self._check_peaks(weights, widths)
        self._pass_on_warnings([each.hypothesis for each in weights])
        return self._reweighter(weights)

    def for_card(
        self,
        card: ReweightCard,
        start: Hypothesis,
        polynomial: Sequence[str] | None,
        sum_helicities: bool | None = None,
    ) -> Reweighter:
        """`start` has the processes and the model that hold until a `change`."""
        weights = CardPoints(self.banner, self.old, start, self.models, self.warn).weights(
            card, sum_helicities
        )
        if polynomial is not None:
            return self._for_polynomial(weights, polynomial)
        self._check_with_kept_widths(weights)
        return self._reweighter(weights, group=CARD_GROUP)

    def _for_polynomial(self, weights: Sequence[NewWeight], names: Sequence[str]) -> Reweighter:
        weight, names = common_point(self._on_one_card(weights), names)
        point = replace(weight.hypothesis, name="the polynomial")
        self._check_with_kept_widths([weight := replace(weight, hypothesis=point)])
        return self._reweighter([weight], names)

    def _reweighter(
        self, weights: Sequence[NewWeight], polynomial: Sequence[str] = (), group: WeightGroup | None = None
    ) -> Reweighter:
        weights = self._on_one_card(weights)
        return Reweighter(
            self.banner, self.old, weights, polynomial, self.earlier, group, self.open_bridge, self.warn
        )

    def _on_one_card(self, weights: Sequence[NewWeight]) -> list[NewWeight]:
        """A model's further cards become changes to its first, so that one scan takes them all."""
        firsts: dict[str, ParamSettings] = {}
        moved = []
        for weight in weights:
            point = weight.hypothesis
            if point.param_card != self.old.param_card:
                if point.model not in firsts:
                    firsts[point.model] = ParamSettings(self.models.described(point.model))
                    firsts[point.model].replace_card(point.param_card)
                point = as_changes_to(firsts[point.model], point)
            moved.append(replace(weight, hypothesis=point))
        return moved

    def _check_with_kept_widths(self, weights: Sequence[NewWeight]) -> None:
        points = [each.hypothesis for each in weights]
        if widths := self._widths(weights):
            if not self.keep_widths and (kept := widths.kept_although_auto(points)):
                self.warn(
                    f"{listing(kept)} may have been {AUTO} when the events were made, but a width changes "
                    f"only where a point sets it, as in `set {kept[0]} {AUTO}`"
                )
            self._check_peaks(weights, widths)
        # A bridge for each of a thousand points would take long, and only new masses bring new warnings.
        masses = {
            model: set(ParamSettings(self.models.described(model)).names_in("MASS"))
            for model in {each.model for each in points}
        }
        distinct: dict[object, Hypothesis] = {}
        for each in points:
            own = frozenset(item for item in each.parameters.items() if item[0] in masses[each.model])
            distinct.setdefault((each.model, each.param_card, own), each)
        self._pass_on_warnings(list(distinct.values()))

    def _widths(self, weights: Sequence[NewWeight]) -> Widths | None:
        """Widths are computed here even if a service evaluates the events."""
        if all(map(self.models.is_here, {self.old.model, *(each.hypothesis.model for each in weights)})):
            model = self.models.load(self.old.model)
            return Widths(self.old, model, self.listed, self.open_bridge, self.banner.narrowest_width())
        if not (self.keep_widths and self.keep_windows):
            self.warn(
                "widths stay as they are, and mass windows are not checked, since only the service has the "
                "model; give --models for both"
            )
        return None

    def _updated(self, weight: NewWeight, widths: Widths) -> NewWeight:
        point = widths.updated(weight.hypothesis, self.models.load(weight.hypothesis.model), self.warn)
        return replace(weight, hypothesis=point, description=point.name)

    def _check_peaks(self, weights: Sequence[NewWeight], widths: Widths) -> None:
        windows = Windows(self.banner, self.old, self.models.load(self.old.model))
        models = {name: self.models.load(name) for name in {each.hypothesis.model for each in weights}}
        for point in (each.hypothesis for each in weights):
            widths.check_narrow(point, models[point.model])
            if not self.keep_windows:
                windows.check(point, models[point.model])

    def _pass_on_warnings(self, points: Sequence[Hypothesis]) -> None:
        """Each once, for the first point that has it."""
        first: dict[str, str] = {}
        for point in (self.old, *points):
            for warning in (text for bridge in point.bridges(self.open_bridge) for text in bridge.warnings):
                first.setdefault(warning, point.name)
        for warning, name in first.items():
            self.warn(f"{name}: {warning}")
