"""What `run` and `generate` share around a production: bridges here or on a service, the files, the bar."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np
from tqdm import tqdm

import sigmakin
from sigmakin.errors import InputError, SigmakinError
from sigmakin.generation.adaptation import ADAPT_EVENTS
from sigmakin.generation.event_range import whole_number
from sigmakin.stopwatch import Stopwatch
from sigmakin_service.outputs.files import EventFiles, check_paths
from sigmakin_service.outputs.plots import Plot
from sigmakin_service.production import Production, Round, Totals
from sigmakin_service.text_table import format_table
from sigmakin_service.whole_file import scratch_file

OpenBridge = Callable[[sigmakin.Resolved], sigmakin.BridgeLike]

OVERWEIGHT_ADVICE = (
    "overweights are large, so the error may be too low; "
    "raise --adapt-events, or tighten the cuts if the process is close to a pole"
)
_ACTIVITIES = {"compile": "compiling", "train": "adapting", "generate": "generating"}


@contextmanager
def bridge_opener(backend: str, url: str | None) -> Iterator[OpenBridge]:
    if not url:
        yield lambda resolved: sigmakin.Bridge(resolved, backend=backend)
        return
    from sigmakin_service.client.client import Client  # pyarrow is slow to import

    def remote(resolved: sigmakin.Resolved) -> sigmakin.BridgeLike:
        bridge = client.bridge(resolved.spec)
        if bridge.id != resolved.id:  # the file's header is written from the model on this side
            raise InputError(
                f"the service's model {resolved.spec.model!r} differs from the one here; "
                "use the same version of sigmakin, and of the model under --models"
            )
        return bridge

    with Client(url) as client:
        yield remote


@contextmanager
def unweighting_compiled(bridges: Sequence[sigmakin.BridgeLike]) -> Iterator[None]:
    """Training needs few cores and no choice of helicity or colour, so that is compiled meanwhile."""

    def compile_all() -> None:
        with suppress(SigmakinError):  # the first real call meets the fault again, and reports it
            for bridge in bridges:
                bridge.unweight(np.empty((0, len(bridge.subprocesses[0].masses), 4)), subprocess=0)

    thread = threading.Thread(target=compile_all, name="sigmakin-compile", daemon=True)
    thread.start()
    try:
        yield
    except Exception:  # only an interrupt does not wait
        thread.join()
        raise
    thread.join()


def output_paths(event_files: Sequence[Path], plot: Path | None) -> list[Path]:
    """Refuses a format that the name does not tell."""
    if plot:
        Plot(plot)
    check_paths(event_files)
    return [*event_files, *filter(None, [plot])]


def check_adapt_events(events: int | None) -> None:
    """Before anything is compiled. `adapt` itself would call the number `events`, which is another option."""
    if events is not None:
        whole_number("--adapt-events", events, *ADAPT_EVENTS)


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Finds before the training what would otherwise stop a job after it."""
    for path in outputs:
        if not path.resolve().parent.is_dir():
            raise InputError(f"the folder of the output {path} does not exist")
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"the output {path} is a file that the input is read from; choose another")
        with scratch_file(path):
            pass


class Meter:
    """Times the stages of a job, and shows them and its events on a terminal."""

    def __init__(self, events: int, is_shown: bool) -> None:
        hidden = None if is_shown else True  # None leaves it to tqdm, which looks for a terminal
        self._bar = tqdm(total=events or None, unit=" events", unit_scale=True, disable=hidden, leave=False)
        self._watch = Stopwatch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    @property
    def seconds(self) -> dict[str, float]:
        return dict(self._watch.seconds)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._bar.set_description_str(_ACTIVITIES[name])
        self._bar.reset()
        with self._watch.stage(name):
            yield

    def produce(self, production: Production, files: EventFiles, scale: float | None = None) -> Totals:
        """`scale` is the shower's, for events that bring none."""

        def write(each: Round) -> None:
            files.add(*each, scale=scale)
            self._bar.update(len(each.order))

        with self.stage("generate"), files:
            totals = production.run(write)
            self._bar.set_description_str("writing")
            files.set_cross_sections(production.cross_sections())
        return totals


def summary(heading: dict[str, str], totals: Totals, unit: str, events: str) -> str:
    """The closing lines for a terminal."""
    lines = heading | {
        quantity(unit): estimate(totals.cross_section, totals.cross_section_error, unit),
        "events": f"{totals.events} {events}",
        "efficiency": f"{totals.efficiency:.2%} of {totals.tried} tried",
        "overweights": f"{totals.overweight_events} events, with {totals.overweight_share:.2%} of the "
        f"total above the bound; the largest is {totals.largest_overweight:.2f} times it",
        "abnormal": str(totals.abnormal),
        "seed": str(totals.seed),
    }
    return format_table(list(lines.items()), align="<")


def quantity(unit: str) -> str:
    return "cross section" if unit == "pb" else "width"


def estimate(value: float, error: float, unit: str) -> str:
    return f"{value:.6g} ± {error:.3g} {unit}"
