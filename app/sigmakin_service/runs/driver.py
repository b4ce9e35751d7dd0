"""`run` and `prepare`: from the user's files to event files, or to a trained state."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from sigmakin.api.results import fresh_seed
from sigmakin.errors import InputError
from sigmakin.generation.event_range import EventRange, whole_number
from sigmakin_service.madgraph.reweight_card import RunReweighting
from sigmakin_service.outputs.files import check_paths
from sigmakin_service.production import Production
from sigmakin_service.runs.plan import RunPlan, is_prepared, prepared_bytes, read_prepared
from sigmakin_service.runs.planning import Changes, plan_runs
from sigmakin_service.runs.producing import (
    OVERWEIGHT_ADVICE,
    Meter,
    OpenBridge,
    bridge_opener,
    check_adapt_events,
    check_outputs,
)
from sigmakin_service.runs.report import Preparation, ProcessReport, RunReport
from sigmakin_service.runs.session import Session
from sigmakin_service.whole_file import whole_file

FilePath = str | PathLike[str]

_MOST_EVENTS = 10**12


@dataclass(frozen=True)
class RunOptions:
    """The keyword arguments that `run` and `prepare` share."""

    run_card: FilePath | None = None
    param_card: FilePath | None = None
    settings: Sequence[str] = ()  # each as it would follow `set` in a script, such as "ptj 30"
    reweight_card: FilePath | None = None
    polynomial: Sequence[str] | None = None  # its parameters; if empty, those that the reweight card varies
    models: FilePath | None = None
    precision: str | None = None  # by default double, or what the run was prepared with
    adapt_events: int | None = None
    backend: str = "auto"
    url: str | None = None
    progress: bool = False  # whether a terminal shows a bar
    warn: Callable[[str], None] | None = None  # takes each warning at once; the report has them too


def run(source: FilePath, outputs: FilePath | Sequence[FilePath] = (), **options: Any) -> list[RunReport]:
    """Generate what a MadGraph script, process card, banner, MadEvent folder or prepared run describes.

    There is one report for each `launch` and each point of a scan. `events` and `seed` replace the run
    card's; the other options are the fields of `RunOptions`.
    """
    return list(each_run(source, outputs, **options))


def each_run(
    source: FilePath,
    outputs: FilePath | Sequence[FilePath] = (),
    *,
    events: int | float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Iterator[RunReport]:
    """As `run`, but gives each report as soon as its files are written."""
    paths = [Path(each) for each in ([outputs] if isinstance(outputs, str | PathLike) else outputs)]
    if events is not None:
        events = whole_number("events", int(events) if events % 1 == 0 else events, 1, _MOST_EVENTS)
    if seed is not None:
        EventRange.checked(seed, 0, 0)
    check_paths(paths)
    for job in _jobs(Path(source), paths, RunOptions(**options)):
        base = next((each for each in (seed, job.plan.seed) if each is not None), None)
        yield job.generate(
            events or job.plan.events, fresh_seed() if base is None else _own_seed(base, job.number)
        )


def prepare(source: FilePath, output: FilePath, **options: Any) -> list[Preparation]:
    """Train, and write the state from which `run` starts at once. The options are those of `RunOptions`."""
    return list(each_preparation(source, output, **options))


def each_preparation(source: FilePath, output: FilePath, **options: Any) -> Iterator[Preparation]:
    for job in _jobs(Path(source), [Path(output)], RunOptions(**options)):
        yield job.prepare()


def _jobs(source: Path, outputs: Sequence[Path], options: RunOptions) -> Iterator["_Job"]:
    """Every card is read, and every output checked, before the first run starts."""
    check_adapt_events(options.adapt_events)
    warnings = _Warnings(options.warn)
    plans, inputs = _plans(source, options, warnings)
    paths = [[_numbered(path, number, len(plans)) for path in outputs] for number in range(len(plans))]
    check_outputs([path for each in paths for path in each], inputs)
    with bridge_opener(options.backend, options.url) as open_bridge:
        for number, plan in enumerate(plans):
            yield _Job(plan, number, paths[number], options, open_bridge, warnings)


def _plans(
    source: Path, options: RunOptions, warn: Callable[[str], None]
) -> tuple[list[RunPlan], list[Path]]:
    settings = [options.settings] if isinstance(options.settings, str) else options.settings
    changes = Changes(_path(options.run_card), _path(options.param_card), tuple(settings))
    card, polynomial = _path(options.reweight_card), options.polynomial
    if not is_prepared(source):
        changes = replace(changes, reweight_card=card, polynomial=polynomial)
        plans, inputs = plan_runs(source, changes, _path(options.models), warn)
        return [replace(plan, precision=options.precision or plan.precision) for plan in plans], inputs
    plan = read_prepared(source)
    if changes != Changes() or options.adapt_events or options.precision not in (None, plan.precision):
        raise InputError(
            "a prepared run takes no other cards, settings, precision or training; change only the events "
            "and the seed, or prepare it again"
        )
    reweighting, files = RunReweighting.read(card, polynomial, plan.reweighting)  # this needs no training
    return [replace(plan, reweighting=reweighting)], [source, *files]


class _Warnings:
    """Each is passed on once, however many points of a scan repeat it."""

    def __init__(self, show: Callable[[str], None] | None) -> None:
        self._show = show
        self.texts: list[str] = []

    def __call__(self, text: str) -> None:
        if text not in self.texts:
            self.texts.append(text)
            if self._show:
                self._show(text)


@dataclass(frozen=True)
class _Job:
    plan: RunPlan
    number: int  # among the runs of its script, from 0
    paths: list[Path]
    options: RunOptions
    open_bridge: OpenBridge
    warn: _Warnings

    def generate(self, events: int, seed: int) -> RunReport:
        with self._trained(events) as (session, meter):
            production = Production(session.bridges(), events, seed)
            totals = meter.produce(production, session.files(self.paths, events, seed))
        if totals.has_large_overweights:
            self.warn(OVERWEIGHT_ADVICE)
        return RunReport(
            **vars(totals),
            events_per_second=events / meter.seconds["generate"],
            **self._common(session, meter, production.cross_sections(), production.events),
        )

    def prepare(self) -> Preparation:
        with self._trained(0) as (session, meter), whole_file(self.paths[0]) as file:
            file.write(prepared_bytes(session.prepared()))
        estimates = [(each.sampler["cross_section"], each.sampler["error"]) for each in session.bridges()]
        values, errors = zip(*estimates, strict=True)
        common = self._common(session, meter, estimates, [0] * len(values))
        return Preparation(sum(values), math.hypot(*errors), **common)

    @contextmanager
    def _trained(self, events: int) -> Iterator[tuple[Session, Meter]]:
        with Meter(events, self.options.progress) as meter:
            with meter.stage("compile"):
                session = Session(self.plan, _path(self.options.models), self.warn)
                session.compile(self.open_bridge)
            with meter.stage("train"):
                session.train(self.options.adapt_events)
            yield session, meter

    def _common(
        self, session: Session, meter: Meter, estimates: Sequence[tuple[float, float]], events: Sequence[int]
    ) -> dict[str, Any]:
        rows = zip(session.processes(), estimates, events, strict=True)
        return {
            "unit": session.unit,
            "seconds": meter.seconds,
            "processes": [ProcessReport(*process, *estimate, count) for process, estimate, count in rows],
            "scan_point": self.plan.scan_point,
            "files": list(map(str, self.paths)),
            "warnings": list(self.warn.texts),
        }


def _path(given: FilePath | None) -> Path | None:
    return None if given is None else Path(given)


def _numbered(path: Path, number: int, count: int) -> Path:
    """Of several runs, the second writes events_02.lhe.gz in place of events.lhe.gz."""
    if count == 1:
        return path
    suffix = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    return path.with_name(f"{path.name.removesuffix(suffix)}_{number + 1:0{max(2, len(str(count)))}}{suffix}")


def _own_seed(seed: int, number: int) -> int:
    """Later runs of a script do not take the next seeds, which other jobs are likely to use."""
    return int(hashlib.sha256(f"{seed} {number}".encode()).hexdigest()[:13], 16) if number else seed
