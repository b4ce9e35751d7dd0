"""Decides what made a file's events. The header's word stands, unless an option for that purpose says no."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sigmakin.errors import InputError, ModelError
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.madgraph.labels import Labels, ProcessLine
from sigmakin_service.reweight.hypothesis import OLD_NAME, Hypothesis, OpenProcess
from sigmakin_service.reweight.matching import Events, Matcher
from sigmakin_service.reweight.models import Models

_DEFAULT_MODEL = "sm"


@dataclass(frozen=True)
class Choices:
    """The options of `sigmakin reweight` that name processes and models."""

    processes: Sequence[str] = ()
    model: str | None = None
    labels: Labels = field(default_factory=dict)
    old_processes: Sequence[str] = ()
    old_model: str | None = None
    old_card: str | None = None
    old_defaults: bool = False
    zero_tchannel_width: bool | None = None


@dataclass(frozen=True)
class Origin:
    banner: Banner
    choices: Choices
    open_bridge: OpenProcess
    models: Models
    warn: Callable[[str], None]

    def hypotheses(self, first_events: Events | None) -> tuple[Hypothesis, Hypothesis]:
        """What made the events, and the same with the new processes and model."""
        choices, model = self.choices, self._old_model()
        recorded = self.banner.processes(self.models.vocabulary(model))
        # The header's labels win, so that --define cannot change the old weight.
        lines = [replace(line, labels=choices.labels | line.labels) for line in recorded]
        if choices.old_processes or not recorded:
            lines = self._typed(choices.old_processes or choices.processes)
        if not lines:
            raise InputError('the file\'s header names no process; give one, as in --process "p p > t t~"')
        old = self._old(lines, model, self._zero_tchannel())
        new_lines = self._typed(choices.processes) or [
            replace(line, labels=line.labels | choices.labels) for line in lines
        ]
        if (
            choices.processes
            and not choices.old_processes
            and first_events
            and not self._fit(old, first_events)
        ):
            self.warn(
                "the events do not fit the header's process, as after MadSpin, "
                "so --process is taken to have made them"
            )
            old = replace(old, processes=new_lines)
        if [(line.text, line.labels) for line in new_lines] == [(e.text, e.labels) for e in old.processes]:
            new_lines = list(old.processes)
        model = choices.model or model
        return old, replace(
            old, processes=new_lines, model=model, param_card=self.models.card_for(model, old)
        )

    def _old(self, lines: Sequence[ProcessLine], model: str, zero_tchannel_width: bool) -> Hypothesis:
        return Hypothesis(
            OLD_NAME, lines, model, self._old_card(), zero_tchannel_width, self.models.width_scheme
        )

    def _typed(self, texts: Sequence[str]) -> list[ProcessLine]:
        """Processes from the command line, which may use the header's labels."""
        model = self.models.vocabulary(self.choices.old_model or self.banner.model or _DEFAULT_MODEL)
        lines = [self.banner.with_labels(text, model) for text in texts]
        return [replace(line, labels=line.labels | self.choices.labels) for line in lines]

    def _fit(self, hypothesis: Hypothesis, events: Events) -> bool:
        matcher = Matcher(hypothesis.bridges(self.open_bridge))
        return any(matcher.terms(group, events.numbers[group.rows[0]]) for group in events.groups)

    def _old_model(self) -> str:
        recorded, given = self.banner.model, self.choices.model
        if self.choices.old_model or not recorded:
            return self.choices.old_model or given or _DEFAULT_MODEL
        if command := self.banner.process_card.model_changed_by:
            raise ModelError(
                f"the process card has `{command[:100]}`, so the events were not made with the plain model "
                f"{recorded[:80]}; give --old-model with the UFO that MadGraph left in bin/internal/ufomodel"
            )
        if given and given != recorded and (fault := self._model_fault(recorded)):
            self.warn(
                f"the header's model cannot be used ({fault}), so {given} is taken to have made the events"
            )
            return given
        return recorded

    def _model_fault(self, name: str) -> ModelError | None:
        """Only a bridge can tell, since the models may be a service's."""
        try:
            lines = self.banner.processes(self.models.vocabulary(name))
            self._old(lines[:1], name, bool(self.banner.zero_tchannel_width)).bridges(self.open_bridge)
        except ModelError as error:
            return error
        return None

    def _old_card(self) -> str | None:
        if self.choices.old_card is not None or self.choices.old_defaults:
            return self.choices.old_card
        if self.banner.param_card is None:
            raise InputError(
                "the file's header has no <slha> param card; give --old-card FILE or --old-defaults"
            )
        return self.banner.param_card

    def _zero_tchannel(self) -> bool:
        recorded, given = self.banner.zero_tchannel_width, self.choices.zero_tchannel_width
        if given is None:
            return bool(recorded)
        if recorded not in (None, given):
            self.warn(
                f"the header says that t-channel propagators had {'no' if recorded else 'their'} widths, "
                "and the command line overrules it"
            )
        return given
