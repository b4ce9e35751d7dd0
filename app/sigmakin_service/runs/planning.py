"""From launches to plans: defaults, cards and answers are applied in MadGraph's order, and scans unfolded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sigmakin.errors import InputError, ProcessError
from sigmakin.model.catalog import Model, load_model
from sigmakin.model.model import Vertex
from sigmakin.process.currents import VertexIndex, below
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.flavours import Flavours, expand
from sigmakin.process.size import check_size
from sigmakin.process.syntax import parse_process
from sigmakin.process.trees import grow
from sigmakin_service.madgraph.answers import Cards
from sigmakin_service.madgraph.param_card import read_card_text, read_param_card
from sigmakin_service.madgraph.reweight_card import RunReweighting
from sigmakin_service.madgraph.run_defaults import Core, default_settings
from sigmakin_service.runs.options import (
    alpha_s_of_decay,
    check_supported,
    generation_options,
    remarks,
    variations,
)
from sigmakin_service.runs.plan import PlannedProcess, RunPlan
from sigmakin_service.runs.sources import Output, read_launches

Warn = Callable[[str], None]

_GLUON, _ALPHA_S = 21, "aS"


@dataclass(frozen=True)
class Changes:
    """What the command line adds. The cards come before a script's answers, and the settings after them."""

    run_card: Path | None = None
    param_card: Path | None = None
    settings: Sequence[str] = ()  # each as it would follow `set`
    reweight_card: Path | None = None
    polynomial: Sequence[str] | None = None


def plan_runs(
    path: Path, changes: Changes, models: Path | None, warn: Warn
) -> tuple[list[RunPlan], list[Path]]:
    """The runs in their order, and the files that they were read from."""
    planners: dict[int, _Planner] = {}
    plans: list[RunPlan] = []
    files = [each for each in (changes.run_card, changes.param_card) if each]
    for output, answers in read_launches(path, models, warn):
        if id(output) not in planners:
            planners[id(output)] = _Planner(output, changes, path.parent, warn)
        planner = planners[id(output)]
        plans += planner.launch([*answers, *(f"set {each}" for each in changes.settings)])
        files += [*output.files, *planner.cards.files]
    return plans, files


class _Planner:
    """The launches of one output."""

    def __init__(self, output: Output, changes: Changes, beside: Path, warn: Warn) -> None:
        self._output, self._changes, self._warn = output, changes, warn
        for command in output.card.sample_changed_by.values():
            raise ProcessError(f"`{command[:100]}` would change the sample, and is not supported")
        if not output.card.processes:
            raise ProcessError("the process card has no process")
        self._model = model = load_model(output.card.model, output.models, output.card.width_scheme)
        lines = [command.line(model) for command in output.card.processes]
        self._processes = [PlannedProcess(line.text, line.labels, line.number or 0) for line in lines]
        definitions = [parse_process(line.text, model, line.labels) for line in lines]
        _check_together(definitions)
        self._cores = [core for definition in definitions for core in _cores(model, definition)]
        self.cards = Cards(model, default_settings(self._cores, model.interactions), [Path(), beside])
        self.cards.reweight_card, self.cards.reweights = output.reweight_card, bool(output.reweight_card)
        run_card = read_card_text(changes.run_card, "run card") if changes.run_card else output.run_card
        if run_card is not None:
            self.cards.replace_run_card(run_card)
        self.cards.param.replace_card(
            read_param_card(changes.param_card) if changes.param_card else output.param_card
        )

    def launch(self, answers: Sequence[str]) -> Iterator[RunPlan]:
        for answer in answers:
            self.cards.follow(" ".join(answer.split()))
        card, output = self.cards.run, self._output
        check_supported(card)
        for remark in (*self.cards.warnings, *remarks(card)):
            self._warn(remark)
        reweighting = self._reweighting()
        for parameters, point in self.cards.param.points():
            mass = self._decaying_mass(parameters)
            if _ALPHA_S in parameters and 1 in (abs(card["lpp1"]), abs(card["lpp2"])):
                self._warn("aS has no effect unless lpp is 0: as in MadEvent, α_s is that of pdlabel")
            if mass is not None and self.cards.param.has_parameter("as") and (own := alpha_s_of_decay(card)):
                parameters[_ALPHA_S] = own
            yield RunPlan(
                processes=self._processes,
                model=output.card.model,
                models=str(output.models.resolve()) if output.models else None,
                param_card=self.cards.param.card,
                parameters=parameters,
                zero_tchannel_width=output.card.zero_tchannel_width,
                options=generation_options(card, mass),
                variations=variations(card, is_decay=mass is not None),
                events=card["nevents"],
                seed=card["iseed"] or None,
                event_norm=card["event_norm"].lower(),
                sections={"MG5ProcCard": output.card.text(), "MGRunCard": card.text()},
                scan_point=point,
                width_scheme=output.card.width_scheme,
                reweighting=reweighting,
            )

    def _reweighting(self) -> RunReweighting | None:
        path = self._changes.reweight_card or (self.cards.reweight_card if self.cards.reweights else None)
        if self.cards.reweights and not path:
            raise InputError("reweight=ON needs a card; give its path after `launch`, or --reweight-card")
        asked, files = RunReweighting.read(path, self._changes.polynomial)
        self.cards.files += files
        return asked

    def _decaying_mass(self, parameters: dict[str, float | str]) -> float | None:
        if len(initial := self._cores[0].initial) != 1:
            return None
        free = self._model.choose(self.cards.param.card, parameters).values
        masses = self._model.derive({name: value or 0.0 for name, value in free.items()}).masses
        return abs(masses.get(self._model.interactions.particles[initial[0]].mass or "", 0.0))


def _check_together(definitions: Sequence[ProcessDefinition]) -> None:
    if len({len(each.initial) for each in definitions}) > 1:
        raise ProcessError("a decay and a collision cannot be in one run")
    if len(definitions[0].initial) == 1 and len({each.initial[0].pdg_ids for each in definitions}) > 1:
        raise ProcessError("the decays of different particles cannot be in one run")
    seen = set()
    for definition in definitions:
        if definition in seen:
            raise ProcessError(f"{definition.text} is given twice, which would count it twice")
        seen.add(definition)


def _cores(model: Model, definition: ProcessDefinition) -> Iterator[Core]:
    check_size(model.interactions, definition)
    index = VertexIndex(model.interactions)
    odd = {vertex for vertex in model.interactions.vertices if _is_gluon_without_qcd(model, vertex)}
    has_odd = False
    for flavours in expand(index, definition):
        has_odd = has_odd or bool(odd and odd & _vertices(index, flavours))
        initial, final = (tuple(leg.pdg for leg in legs) for legs in (flavours.initial, flavours.final))
        yield Core(
            initial,
            final,
            is_interference=bool(definition.squared_orders),
            is_electroweak=any(
                order.name == "QCD" and not order.value for order in definition.amplitude_orders
            ),
            vetoes_resonances=definition.vetoes_resonances,
            has_gluon_without_qcd=has_odd,
        )


def _is_gluon_without_qcd(model: Model, vertex: Vertex) -> bool:
    colours = [model.interactions.particles[pdg].color for pdg in vertex.particles]
    return _GLUON in vertex.particles and 1 not in colours and not dict(vertex.orders).get("QCD")


def _vertices(index: VertexIndex, flavours: Flavours) -> set[Vertex]:
    closing = grow(index, flavours).joins
    return {join.vertex for join in (*closing, *(join for each in below(closing) for join in each.joins))}
