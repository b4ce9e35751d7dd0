"""Time the kernels on events that are already on the device."""

import argparse
import functools
import secrets
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tqdm import tqdm

import sigmakin
from sigmakin import store
from sigmakin_service.bench import plot, settings
from sigmakin_service.bench.events import Pool, batch_size, bound_for_batch, event_bytes
from sigmakin_service.bench.peak import peak_rate
from sigmakin_service.bench.timing import plus_minus, time_runs
from sigmakin_service.commands.compile import compile_all
from sigmakin_service.commands.options import positive_integer, positive_number

PROCESSES = (
    "e+ e- > mu+ mu-",
    "g g > t t~",
    "g g > t t~ g",
    "g g > t t~ g g",
    "g g > t t~ g g g",
    "g u > t t~ u",
    "u u~ > t t~ g g",
    "g u > t t~ g u",
    "u u > t t~ u u",
    "sm-no_b_mass:u d~ > t t~ w+ g",
)
_BUFFER_MIB = {"cpu": 128, "cuda": 1024}
_SIZE_STEP = 8
_MOST_SURVEYED = 1 << 18  # events from which the bound for unweighting is found


class Mode(NamedTuple):
    summary: str
    columns: tuple[str, ...] = ()
    unweights: bool = False


MODES = {
    "summed": Mode("sigma_kin for the summed value"),
    "selected": Mode("sigma_kin with a helicity and a colour for every event", ("rndhel", "rndcol")),
    "unweight": Mode("all phases of unweight at 1% acceptance, validation included", (), True),
    "weighted": Mode("as unweight, with a weight column", ("weight",), True),
    "channels": Mode("as selected, with a random channel for every event", ("rndhel", "rndcol", "channel")),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="*", metavar="PROCESS", help=settings.PROCESS_HELP)
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default="sweep",
        metavar="N,N|largest|sweep",
        help="events in a batch; sweep goes from 1 up to the largest [sweep]",
    )
    parser.add_argument(
        "--modes",
        type=_modes,
        default="summed,selected,unweight",
        metavar="MODE,MODE",
        help="; ".join(f"{name}: {mode.summary}" for name, mode in MODES.items()).replace("%", "%%")
        + " [%(default)s]",
    )
    parser.add_argument("--runs", type=positive_integer, default=10, help="of each measurement [10]")
    parser.add_argument("--seconds", type=positive_number, default=0.015, help="of one run [0.015]")
    parser.add_argument(
        "--buffer-mib",
        type=positive_integer,
        metavar="N",
        help="of momenta to rotate through; more than the caches hold [128 on a CPU, 1024 on a GPU]",
    )
    settings.add_energy_option(parser)
    settings.add_output_option(parser)
    parser.add_argument("--plot", type=plot.plot_path, metavar="FILE", help="draw the results")
    settings.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = settings.open_device(arguments)
    resolved = [settings.resolve(text, arguments) for text in arguments.processes or PROCESSES]
    prepare = functools.partial(
        sigmakin.precompile, target=backend.target, diagrams="channels" in arguments.modes
    )
    were_cached = [sigmakin.is_compiled(each, backend.target) for each in resolved]
    compile_seconds = compile_all(prepare, resolved)
    report: dict[str, Any] = {
        "device": backend.describe(),
        "precision": arguments.precision,
        "peak_multiply_adds_per_second": peak_rate(backend, resolved[0].source.real),
        "runs": arguments.runs,
        "seed": secrets.randbits(53),
        "processes": [],
    }
    print(_heading(report, arguments.modes), flush=True)
    with tqdm(resolved, "timing", leave=False, disable=None) as progress:
        for each, was_cached, seconds in zip(progress, were_cached, compile_seconds, strict=True):
            bridge = sigmakin.Bridge(each, backend=backend)
            result = _describe(bridge)
            result.update(compile_seconds=None if was_cached else seconds, batches=[])
            progress.write(_title(result, arguments.modes))
            for batch in _measure(bridge, arguments, report["seed"]):
                if summed := batch["modes"].get("summed"):
                    rate = summed["events_per_second"]["mean"] * result["operations"]
                    batch["share_of_peak"] = rate / report["peak_multiply_adds_per_second"]
                result["batches"].append(batch)
                progress.write(_row(batch))
            report["processes"].append(result)
            settings.save(report, arguments.output)  # an interrupted run keeps what it has
    if arguments.plot:
        plot.draw([report], arguments.plot)
    return 0


def _describe(bridge: sigmakin.Bridge) -> dict[str, Any]:
    """Operations are the mean over subprocesses; resources are those of the heaviest."""
    tables, compiled = bridge.tables, store.kernels(bridge.resolved, bridge.backend.target)
    description: dict[str, Any] = {"process": bridge.process, "model": bridge.resolved.model.name}
    for prefix, evaluators in (("", tables.summed), ("selected_", tables.resolved)):
        own = [evaluators[subprocess.family] for subprocess in compiled.subprocesses]
        description |= {
            f"{prefix}operations": round(sum(evaluator.operations for evaluator in own) / len(own)),
            f"{prefix}resources": max(own, key=lambda evaluator: evaluator.operations).kernel.resources(),
        }
    return description


def _measure(bridge: sigmakin.Bridge, arguments: argparse.Namespace, seed: int) -> Iterator[dict[str, Any]]:
    largest, sizes = batch_size(bridge, 2 * arguments.seconds), arguments.sizes
    if isinstance(sizes, str):
        steps = range(largest.bit_length() if sizes == "sweep" else 0)
        sizes = [*(size for step in steps if (size := _SIZE_STEP**step) < largest), largest]
    buffer_bytes = (arguments.buffer_mib or _BUFFER_MIB[bridge.backend.name]) << 20
    events = max(buffer_bytes // event_bytes(bridge), 2 * max(sizes))
    pool = Pool(bridge, events, settings.energy(bridge, arguments), seed)
    calls: dict[str, Callable[..., Any]] = dict.fromkeys(arguments.modes, bridge.sequence)
    for name in arguments.modes:
        if MODES[name].unweights:
            survey = pool.take(min(8 * largest, _MOST_SURVEYED, events), MODES[name].columns)
            calls[name] = functools.partial(bridge.unweight, max_weight=bound_for_batch(bridge, survey))
    for size in sizes:
        modes = {
            name: time_runs(
                call,
                functools.partial(pool.take, size, MODES[name].columns),
                arguments.runs,
                arguments.seconds,
                None if MODES[name].unweights else "sigma_kin",
            )
            for name, call in calls.items()
        }
        yield {"events": size, "modes": modes}


def _heading(report: dict[str, Any], modes: list[str]) -> str:
    lines = [
        f"{settings.device_name(report['device'])}; {report['precision']} precision; "
        f"peak {report['peak_multiply_adds_per_second']:.3e} multiply-adds/s",
        f"Events/s, mean ± spread of {report['runs']} runs; in brackets, as a share of the first column.",
    ]
    return "\n".join(lines + [f"  {name:<10}{MODES[name].summary}" for name in modes])


def _title(result: dict[str, Any], modes: list[str]) -> str:
    seconds = result["compile_seconds"]
    facts = [
        f"{result['operations']} operations/event",
        *(f"{name.replace('_', ' ')} {value}" for name, value in result["resources"].items()),
        "from the cache" if seconds is None else f"compiled in {seconds:.1f} s",
    ]
    columns = f"{modes[0]:>19}" + "".join(f"{name:>19}{'':7}" for name in modes[1:])
    columns += f"{'of peak':>9}" * ("summed" in modes)
    return f"\n{result['process']} ({result['model']}): {', '.join(facts)}\n{'batch':>9}{columns.rstrip()}"


def _row(batch: dict[str, Any]) -> str:
    first, *others = (mode["events_per_second"] for mode in batch["modes"].values())
    cells = [f"{batch['events']:>9}", plus_minus(first)]
    cells += [f"{plus_minus(rate)} ({rate['mean'] / first['mean']:4.0%})" for rate in others]
    return "  ".join(cells + ([f"{batch['share_of_peak']:7.1%}"] if "share_of_peak" in batch else []))


def _sizes(text: str) -> str | list[int]:
    return text if text in ("sweep", "largest") else sorted(set(map(positive_integer, text.split(","))))


def _modes(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in MODES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(MODES)}")
    return [name for name in MODES if name in names]
