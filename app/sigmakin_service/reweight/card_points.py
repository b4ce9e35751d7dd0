"""Turns the launches of a reweight card into weights. Each starts from the file's own param card."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sigmakin.errors import InputError, ParameterError
from sigmakin.model.inputs import listing
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.madgraph.param_settings import Parameters, ParamSettings
from sigmakin_service.madgraph.reweight_card import (
    CardLaunch,
    CardOptions,
    ReweightCard,
    card_launches,
    naming_line,
)
from sigmakin_service.madgraph.scans import MOST_POINTS
from sigmakin_service.reweight.hypothesis import OLD_NAME, Hypothesis, NewWeight, Treatment
from sigmakin_service.reweight.models import Models
from sigmakin_service.reweight.points import ALPHA_S, described, warn_of_alpha_s


class CardPoints:
    """`start` has the processes and the model that hold until a `change`."""

    def __init__(
        self, banner: Banner, old: Hypothesis, start: Hypothesis, models: Models, warn: Callable[[str], None]
    ) -> None:
        self._banner, self._old, self._start, self._models, self._warn = banner, old, start, models, warn

    def weights(self, card: ReweightCard, sum_helicities: bool | None = None) -> list[NewWeight]:
        """`sum_helicities` overrules the card."""
        weights: list[NewWeight] = []
        options = None
        for launch in card_launches(card, self._warn):
            with naming_line(launch.line, "launch"):
                if launch.options != options:
                    options = launch.options
                    changed, treatment = self._changed(options), _treatment(options, sum_helicities)
                    unedited = ParamSettings(self._models.described(changed.model))
                    unedited.replace_card(changed.param_card)
            settings = unedited.copy()
            for number, line in launch.edits:
                with naming_line(number, line):
                    self._edit(settings, line, card)
            with naming_line(launch.line, "launch"):
                weights += self._points(launch, settings, changed, treatment, card)
                if len(weights) > MOST_POINTS:
                    raise ParameterError(f"the card has over {MOST_POINTS:,} weights, which is the limit")
        return weights

    def _changed(self, options: CardOptions) -> Hypothesis:
        changed = self._start
        if options.model:
            model = self._models.named(options.model)
            changed = replace(changed, model=model, param_card=self._models.card_for(model, self._old))
        if options.processes:
            vocabulary = self._models.vocabulary(changed.model)
            lines = [
                replace(self._banner.with_labels(each.text, vocabulary), number=each.number)
                for each in options.processes
            ]
            changed = replace(changed, processes=lines)
        return changed

    def _edit(self, settings: ParamSettings, line: str, card: ReweightCard) -> None:
        match line.split():
            case _ if line in card.param_cards:
                settings.replace_card(card.param_cards[line])
                warn_of_alpha_s(self._old, card.param_cards[line], line, self._warn)
            case ["set", "param_card", "default"]:
                settings.replace_card(None)
            case ["set", "param_card", *words] | ["set", *words]:
                settings.follow(" ".join(words))
            case ["compute_widths", *words] if words and not any(word.startswith("--") for word in words):
                for particle in words:
                    settings.compute_width(particle.lower())
            case ["update", "missing"]:
                settings.fill_missing()
            case ["update", "dependent"]:
                pass  # a bridge derives them anyway
            case _:
                raise InputError("this form of the command is not supported")

    def _points(
        self,
        launch: CardLaunch,
        settings: ParamSettings,
        changed: Hypothesis,
        treatment: Treatment,
        card: ReweightCard,
    ) -> Iterator[NewWeight]:
        if missing := settings.missing():
            raise ParameterError(
                f"model {changed.model} needs {listing(missing)}, which the param card lacks; "
                "`set` each, give a whole card, or add `update missing` for the model's defaults"
            )
        files = [line for _, line in launch.edits if line in card.param_cards][-1:]
        for index, (parameters, scanned) in enumerate(settings.points()):
            name = f"{launch.name}_{index}" if scanned and launch.name else launch.name
            point = replace(changed, param_card=settings.card, parameters=self._changes(parameters, settings))
            description = launch.info or described(self._old, point, files) or OLD_NAME
            subject = f"the launch on line {launch.line}" + f" ({description[:60]})" * bool(scanned)
            yield NewWeight(replace(point, name=name or subject), treatment, description, name)

    def _changes(self, parameters: Parameters, settings: ParamSettings) -> Parameters:
        """Without what the card or the restriction says already, so that scans see which parameters vary."""
        known = settings.fixed_values | settings.card_values
        changes = {name: x for name, x in parameters.items() if x != known.get(name)}
        if ALPHA_S in changes and ALPHA_S in settings.card_values:
            self._warn("the reweight card sets aS, but as in MadGraph each event keeps the α_s that it has")
            del changes[ALPHA_S]
        return changes


def _treatment(options: CardOptions, sum_helicities: bool | None) -> Treatment:
    if sum_helicities is None and options.helicity is not None:
        sum_helicities = not options.helicity
    return Treatment(
        sum_helicities, options.keep_ordering, options.use_eventid, options.allow_missing_finalstate
    )
