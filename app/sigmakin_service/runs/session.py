"""One plan, carried out: its bridges are compiled, trained, and mixed into event files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import sigmakin
from sigmakin.beams.sets import load_pdf
from sigmakin.beams.variations import VariationPlan
from sigmakin.errors import InputError
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.integral import pose
from sigmakin_service.lhe import Process, Run
from sigmakin_service.outputs.files import AddedWeights, EventFiles
from sigmakin_service.production import TrainedBridge
from sigmakin_service.runs.plan import PlannedProcess, RunPlan
from sigmakin_service.runs.producing import OpenBridge, unweighting_compiled

_BEAM_IDS = {"p": 2212, "p~": -2212, "e-": 11, "e+": -11, "mu-": 13, "mu+": -13}
_PROTONS = ("p", "p~")


class _Member(NamedTuple):
    planned: PlannedProcess
    resolved: sigmakin.Resolved
    bridge: sigmakin.BridgeLike


class Session:
    def __init__(self, plan: RunPlan, models: Path | None, warn: Callable[[str], None]) -> None:
        """Looks up the model and the parton densities, so that a fault shows before anything is compiled."""
        self._plan, self._warn = plan, warn
        folder = plan.models if plan.models and Path(plan.models).is_dir() else models
        self._resolved = [sigmakin.resolve(self._spec(each), folder) for each in plan.processes]
        for planned, resolved in zip(plan.processes, self._resolved, strict=True):
            if planned.bridge_id not in (None, resolved.id):
                raise InputError(
                    f"the run was prepared with another version of the model {plan.model}; "
                    "use that one, or prepare the run again"
                )
        for warning in dict.fromkeys(text for each in self._resolved for text in each.point.warnings):
            warn(warning)
        self._beams = plan.options.get("beams", [])
        self._pdfs = [
            load_pdf(each["pdf"]) if each.get("particle") in _PROTONS else None for each in self._beams
        ]
        self._weights = []
        if plan.variations is not None:
            self._weights = VariationPlan(plan.variations, next(filter(None, self._pdfs), None)).declarations
        self._members: list[_Member] = []
        self._model_folders = [Path(folder) if folder else None, models]
        self._added: AddedWeights | None = None

    def compile(self, open_bridge: OpenBridge) -> None:
        pairs = zip(self._plan.processes, self._resolved, strict=True)
        self._members = [_Member(planned, resolved, open_bridge(resolved)) for planned, resolved in pairs]
        self._with_each(self._check_quickly)
        if asked := self._plan.reweighting:
            from sigmakin_service.reweight.during_run import RunWeights  # pyarrow is slow to import

            run, processes = self._description(0, 0), self._sources()
            self._added = RunWeights(asked, run, processes, self._model_folders, open_bridge, self._warn)

    def train(self, events: int | None) -> None:
        """The seed of training is fixed, so a prepared run gives the events that its script gives."""

        def trained(member: _Member) -> _Member:
            if member.planned.sampler:
                return member
            sampler = member.bridge.adapt(events=events, **self._plan.options)
            return member._replace(
                planned=replace(member.planned, sampler=sampler, bridge_id=member.resolved.id)
            )

        untrained = [member.bridge for member in self._members if not member.planned.sampler]
        with unweighting_compiled(untrained):
            self._with_each(trained)
        if untrained:
            self._with_each(self._check)

    def prepared(self) -> RunPlan:
        """With every width as a number, and with no seed, since each job needs its own."""
        resolved = self._resolved[0]
        return replace(
            self._plan,
            processes=[member.planned for member in self._members],
            param_card=resolved.model.card(resolved.point),
            parameters={},
            seed=None,
        )

    def bridges(self) -> list[TrainedBridge]:
        return [
            TrainedBridge(each.bridge, self._options(), each.planned.sampler or {}) for each in self._members
        ]

    def processes(self) -> list[tuple[str, int]]:
        """The canonical spelling and the number of each."""
        return [(each.resolved.process, each.planned.number) for each in self._members]

    def files(self, paths: Sequence[Path], events: int, seed: int) -> EventFiles:
        return EventFiles(paths, self._description(events, seed), self._sources(), self._added)

    def _sources(self) -> list[Process]:
        return [
            Process(planned.number, bridge.subprocesses, resolved, bridge)
            for planned, resolved, bridge in self._members
        ]

    @property
    def unit(self) -> str:
        return "pb" if self._beams else "GeV"

    def _spec(self, process: PlannedProcess) -> sigmakin.BridgeSpec:
        plan = self._plan
        return sigmakin.BridgeSpec(
            process.text,
            model=plan.model,
            param_card=plan.param_card,
            parameters=plan.parameters,
            precision=plan.precision,
            zero_tchannel_width=plan.zero_tchannel_width,
            width_scheme=plan.width_scheme,
            labels=process.labels,
        )

    def _options(self) -> dict[str, Any]:
        variations = self._plan.variations
        return self._plan.options | ({} if variations is None else {"variations": variations})

    def _check(self, member: _Member) -> _Member:
        """A call for no event compiles the kernels of generation, and refuses bad settings."""
        member.bridge.generate(events=0, sampler=member.planned.sampler, **self._options())
        return member

    def _check_quickly(self, member: _Member) -> _Member:
        """Leaves out what can be compiled during the training."""
        if member.planned.sampler or not isinstance(member.bridge, sigmakin.Bridge):
            return self._check(member)
        options = dict(self._plan.options)
        pose(member.bridge, None, options.pop("cuts"), None, **options)
        return member

    def _with_each(self, step: Callable[[_Member], _Member]) -> None:
        """A process without events is left out, as in MadEvent, unless none has any."""
        kept, faults = [], []
        for member in self._members:
            try:
                kept.append(step(member))
            except NoEventsError as error:
                faults.append((member.resolved.process, error))
        if not kept:
            raise faults[0][1]
        for process, fault in faults:
            self._warn(f"{process} is left out: {fault}")
        self._members = kept

    def _description(self, events: int, seed: int) -> Run:
        first = self._members[0]
        subprocess = first.bridge.subprocesses[0]
        ids, energies, pdf_ids = [subprocess.pdg_ids[0], 0], [abs(subprocess.masses[0]), 0.0], [0, 0]
        for side, (beam, pdf) in enumerate(zip(self._beams, self._pdfs, strict=True)):
            ids[side] = _BEAM_IDS.get(beam.get("particle"), subprocess.pdg_ids[side])
            energies[side], pdf_ids[side] = beam["energy"], pdf.id if pdf else 0
        settings = self._options() | {"events": events, "seed": seed}
        return Run.of(
            first.resolved,
            (ids[0], ids[1]),
            (energies[0], energies[1]),
            pdf_sets=(pdf_ids[0], pdf_ids[1]),
            settings=settings,
            sections=self._plan.sections
            | {"MGRunCard": _as_run(self._plan.sections["MGRunCard"], events, seed)},
            weights=self._weights,
            event_norm=self._plan.event_norm,
        )


def _as_run(run_card: str, events: int, seed: int) -> str:
    """The card with this job's own size and seed, so that the file's header repeats the job."""
    others = [
        line for line in run_card.splitlines(keepends=True) if not line.endswith((" nevents\n", " iseed\n"))
    ]
    return "".join([f" {events} = nevents\n", f" {seed} = iseed\n", *others])
