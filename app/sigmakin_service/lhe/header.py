"""An LHE file up to its first event."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from xml.sax.saxutils import escape

from sigmakin.beams.variations import WeightDeclaration
from sigmakin_service.events.normalisation import CrossSection, Totals
from sigmakin_service.events.rows import EventRows
from sigmakin_service.lhe.run import Run
from sigmakin_service.lhe.weights import POLYNOMIAL_SECTION, group_opening, one_line, quoted

# IDWTUP, by event_norm. −4 is the one strategy that allows overweights and either sign.
_STRATEGIES = {"average": -4, "sum": -4, "unity": -3}
# What the standard's own blocks have no place for.
_RECORDED = (
    *("version", "process", "model", "labels", "zero_tchannel_width", "precision", "settings"),
    *("processes", "helicity_frame", "event_norm", "width_scheme"),
)


def opening(run: Run, rows: EventRows, totals: Totals) -> bytes:
    record = {name: value for name, value in run.record(rows, totals).items() if name in _RECORDED}
    sections = {"sigmakin": json.dumps(record), **run.sections, "slha": run.param_card}
    sections |= {POLYNOMIAL_SECTION: json.dumps(run.polynomial)} if run.polynomial else {}
    weights = [*run.declarations, *run.reweights]
    lines = [
        '<LesHouchesEvents version="3.0">',
        "<header>",
        *itertools.starmap(tagged, sections.items()),
        *(["<initrwgt>", *_declarations(weights), "</initrwgt>"] if weights else []),
        "</header>",
        "<init>",
        *_init_lines(run, rows, totals),
        f'<generator name="sigmakin" version="{version("sigmakin")}"></generator>',
        "</init>",
    ]
    return "\n".join([*lines, ""]).encode()


def tagged(tag: str, text: str) -> str:
    """A section of the header.

    MadGraph and MadSpin read processes from it without unescaping. So a `>` stays, which XML allows, and a
    text whose every `<` is that of a coupling order, as in `QED<=2`, is marked as plain data, as theirs is.
    """
    text = "\n".join(map(one_line, text.rstrip().split("\n")))
    if "<" in text and not re.search(r"<(?!=|\s*\d)|&|]]>", text):
        text = f"<![CDATA[\n{text}\n]]>"
    else:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace("]]>", "]]&gt;")
    return f"<{tag}>\n{text}\n</{tag}>"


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
            comment = f" # {escape(one_line(group.comment))}" if group.comment else ""
            yield group_opening(group) + comment
        for weight in members:
            tags = " ".join(f"{name}={quoted(one_line(value))} " for name, value in weight.attributes)
            yield f"<weight id={quoted(weight.id)} {tags}> {escape(one_line(weight.description))} </weight>"
        if group:
            yield "</weightgroup>"
