"""An LHE file up to its first event."""

import itertools
import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from xml.sax.saxutils import escape

from sigmakin.beams.variations import WeightDeclaration
from sigmakin_service.events.normalisation import CrossSection, Totals
from sigmakin_service.events.rows import EventRows
from sigmakin_service.lhe.run import Run
from sigmakin_service.lhe.weights import quoted

# IDWTUP, by event_norm. −4 is the one strategy that allows overweights and either sign.
_STRATEGIES = {"average": -4, "sum": -4, "unity": -3}
# What the standard's own blocks have no place for.
_RECORDED = (
    *("version", "process", "model", "labels", "zero_tchannel_width", "precision", "settings"),
    *("processes", "helicity_frame", "event_norm"),
)


def opening(run: Run, rows: EventRows, totals: Totals) -> bytes:
    record = {name: value for name, value in run.record(rows, totals).items() if name in _RECORDED}
    sections = {"sigmakin": json.dumps(record), **run.sections, "slha": run.param_card}
    lines = [
        '<LesHouchesEvents version="3.0">',
        "<header>",
        *(f"<{tag}>\n{_as_text(text).rstrip()}\n</{tag}>" for tag, text in sections.items()),
        *(["<initrwgt>", *_declarations(run.declarations), "</initrwgt>"] if run.weights else []),
        "</header>",
        "<init>",
        *_init_lines(run, rows, totals),
        f'<generator name="sigmakin" version="{version("sigmakin")}"></generator>',
        "</init>",
    ]
    return "\n".join([*lines, ""]).encode()


def _as_text(text: str) -> str:
    """A `>` stays, which XML allows, since programs read processes from the header without unescaping."""
    printable = "\n".join(map(_one_line, text.split("\n")))
    return printable.replace("&", "&amp;").replace("<", "&lt;").replace("]]>", "]]&gt;")


def _init_lines(run: Run, rows: EventRows, totals: Totals) -> Iterator[str]:
    by_number: dict[int, list[CrossSection]] = {}
    for process, section in zip(rows.processes, totals.cross_sections, strict=True):
        by_number.setdefault(process.number, []).append(section)
    yield (
        f"{run.beams[0]:d} {run.beams[1]:d} {run.energies[0]:.10e} {run.energies[1]:.10e} 0 0 "
        f"{run.pdf_sets[0]:d} {run.pdf_sets[1]:d} {_STRATEGIES[run.event_norm]} {len(by_number)}"
    )
    for number, sections in by_number.items():
        value, error = CrossSection.total(sections)
        yield f"{value:.10e} {error:.10e} {totals.largest_weight:.10e} {number:d}"


def _declarations(weights: Sequence[WeightDeclaration]) -> Iterator[str]:
    """The experiments match these lines with patterns, so even the spaces are those of `systematics`."""
    for group, members in itertools.groupby(weights, lambda weight: weight.group):
        if group:
            comment = f" # {escape(_one_line(group.comment))}" if group.comment else ""
            name, combine = quoted(_one_line(group.name)), quoted(_one_line(group.combine))
            yield f"<weightgroup name={name} combine={combine}>{comment}"
        for weight in members:
            tags = " ".join(f"{name}={quoted(_one_line(value))} " for name, value in weight.attributes)
            yield f"<weight id={quoted(weight.id)} {tags}> {escape(_one_line(weight.description))} </weight>"
        if group:
            yield "</weightgroup>"


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)
