"""Pictures of the kernels' rates."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sigmakin_service.bench.device import device_name
from sigmakin_service.whole_file import whole_file


def draw(reports: Sequence[dict[str, Any]], path: Path) -> None:
    """A row for each report: every mode at the largest batch, and the first mode against the batch size."""
    from matplotlib import rc_context  # an optional extra
    from matplotlib.figure import Figure

    heights = [max(1.2 + 0.4 * len(report["processes"]), 3.6) for report in reports]
    figure = Figure((14, sum(heights)), layout="constrained")
    rows = figure.subplots(len(reports), 2, squeeze=False, height_ratios=heights)
    for (bars, curves), report in zip(rows, reports, strict=True):
        _draw_largest(bars, report["processes"])
        _draw_sweep(curves, report["processes"])
        title = f"{device_name(report['device'])}; {report['precision']} precision"
        bars.set_title(title, loc="left", parse_math=False)
    with whole_file(path) as file, rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def _rates(batches: Sequence[dict[str, Any]], mode: str) -> tuple[list[float], list[float]]:
    rates = [batch["modes"][mode]["events_per_second"] for batch in batches]
    return [rate["mean"] for rate in rates], [rate["spread"] for rate in rates]


def _label(result: dict[str, Any]) -> str:
    model = "" if result["model"] == "sm" else f" ({result['model']})"
    return (result["process"] + model).replace("$", r"\$")  # two of them would start a formula


def _draw_largest(axes: Any, results: Sequence[dict[str, Any]]) -> None:
    batches = [result["batches"][-1] for result in results]
    modes = list(batches[0]["modes"])
    height = 0.8 / len(modes)
    for number, mode in enumerate(modes):
        means, spreads = _rates(batches, mode)
        places = [row - 0.4 + (number + 0.5) * height for row in range(len(batches))]
        bars = axes.barh(places, means, height, xerr=spreads, label=mode, log=True)
        axes.bar_label(bars, fmt="%.2e", padding=2, fontsize=7)
    axes.set_yticks(range(len(results)), list(map(_label, results)))
    axes.set_xlabel("events/s at the largest batch")
    axes.margins(x=0.3, y=0.02)
    axes.invert_yaxis()
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_xlim(left=10 ** math.floor(math.log10(axes.get_xlim()[0])))
    axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _draw_sweep(axes: Any, results: Sequence[dict[str, Any]]) -> None:
    mode = next(iter(results[0]["batches"][0]["modes"]))
    for result in results:
        sizes = [batch["events"] for batch in result["batches"]]
        axes.errorbar(sizes, *_rates(result["batches"], mode), marker=".", label=_label(result))
    axes.set(xscale="log", yscale="log", xlabel="events in a batch", ylabel=f"events/s, {mode}")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
