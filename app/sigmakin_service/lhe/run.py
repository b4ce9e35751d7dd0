"""What a file says about the run as a whole."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from sigmakin.beams.variations import WeightDeclaration
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin.generation.windows import DEFAULT_WIDTHS
from sigmakin.model.complex_masses import FIXED
from sigmakin_service.events.normalisation import EVENT_NORMS, Totals
from sigmakin_service.events.rows import EventRows, Process
from sigmakin_service.madgraph.run_card import read_run_card

# Of the record in an LHE header and in a Parquet file. Version 1 has no such key, and lists no resonances.
FORMAT_VERSION = 2
_SECTION_NAME = re.compile(r"(?!(sigmakin|slha|header)$|init|event|weight)[a-z]\w*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Run:
    """For a decay, the first beam is the parent with its mass as energy, and the second is 0."""

    beams: tuple[int, int]  # PDG codes
    energies: tuple[float, float]  # GeV
    process: str
    param_card: str
    alpha_s: float  # for events that bring none
    alpha_qed: float = 0.0
    pdf_sets: tuple[int, int] = (0, 0)  # LHAPDF ids
    model: str = "sm"
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    zero_tchannel_width: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON values to record, such as cuts and seed
    precision: str = "double"
    resolved: Resolved | None = field(default=None, repr=False, compare=False)  # to find resonances with
    weights: Sequence[WeightDeclaration | str] = ()  # the further weights, or just their names
    sections: Mapping[str, str] = field(default_factory=dict)  # further texts for the header, by their tags
    event_norm: str = "average"
    width_scheme: str = FIXED
    reweights: Sequence[WeightDeclaration] = ()  # for other parameters or models; they follow `weights`
    polynomial: Mapping[str, Any] | None = None  # if they are its terms, which is which

    def __post_init__(self) -> None:
        if self.event_norm not in EVENT_NORMS:
            raise InputError(f"event_norm is {self.event_norm!r:.40}; choose from {', '.join(EVENT_NORMS)}")
        for name in self.sections:
            if not _SECTION_NAME.fullmatch(name):
                raise InputError(
                    f"a header section cannot be called {name!r:.40}; give a word such as MGRunCard"
                )
        names = [each.id for each in (*self.declarations, *self.reweights)]
        if len(set(names)) < len(names) or not all(name and name.isprintable() for name in names):
            raise InputError("each further weight needs a name of its own, on one line")

    @classmethod
    def of(
        cls, resolved: Resolved, beams: tuple[int, int], energies: tuple[float, float], **more: Any
    ) -> "Run":
        """The run of a bridge; `resolved` is what `sigmakin.resolve` returns."""
        inverse_alpha = resolved.point.external.get("aEWM1")
        return cls(
            beams,
            energies,
            process=resolved.process,
            param_card=resolved.model.card(resolved.point),
            alpha_s=resolved.point.alpha_s,
            alpha_qed=1 / inverse_alpha if inverse_alpha else 0.0,
            model=resolved.spec.model,
            labels=resolved.spec.labels,
            zero_tchannel_width=resolved.spec.zero_tchannel_width,
            width_scheme=resolved.model.width_scheme,
            precision=resolved.spec.precision,
            resolved=resolved,
            **more,
        )

    @property
    def incoming(self) -> int:
        return 2 if self.beams[1] else 1

    @property
    def unit(self) -> str:
        """Of the weights and of the cross section, which for a decay is a width."""
        return "pb" if self.incoming == 2 else "GeV"

    @property
    def declarations(self) -> list[WeightDeclaration]:
        return [WeightDeclaration(each) if isinstance(each, str) else each for each in self.weights]

    def rows(self, processes: Sequence[Process]) -> EventRows:
        """As in MadEvent, the run card's `bwcutoff` decides which resonances are on shell."""
        bwcutoff = read_run_card(self.sections.get("MGRunCard", "")).number("bwcutoff", DEFAULT_WIDTHS)
        return EventRows(processes, self.incoming, len(self.weights), bwcutoff, len(self.reweights))

    def described(self, processes: Sequence[Process]) -> list[dict[str, Any]]:
        return [
            {
                "number": each.number,
                "process": each.resolved.process if each.resolved else self.process,
                "labels": _lists(each.resolved.spec.labels if each.resolved else self.labels),
                "subprocesses": len(each.subprocesses),
            }
            for each in processes
        ]

    def record(self, rows: EventRows, totals: Totals) -> dict[str, Any]:
        """The run as JSON values."""
        given = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "resolved"}
        processes = [
            each | {"cross_section": section.value, "error": section.error}
            for each, section in zip(self.described(rows.processes), totals.cross_sections, strict=True)
        ]
        return {
            "version": FORMAT_VERSION,
            **given,
            "labels": _lists(self.labels),
            "settings": dict(self.settings),
            "sections": dict(self.sections),
            "weights": list(map(_described, self.declarations)),
            "reweights": list(map(_described, self.reweights)),
            "processes": processes,
            # Events from beams are boosted to the laboratory after their helicities are chosen.
            "helicity_frame": "incoming" if "x1" in (rows.outputs or ()) else "file",
        }


def _described(weight: WeightDeclaration) -> dict[str, str | None]:
    group = weight.group.name if weight.group else None
    return {"id": weight.id, "description": weight.description.strip(), "group": group} | dict(
        weight.attributes
    )


def _lists(labels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    return {label: list(members) for label, members in labels.items()}
