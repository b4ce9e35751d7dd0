"""What a file says about the run as a whole."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from typing import Any
from xml.sax.saxutils import escape

from sigmakin.compiler.resolution import Resolved

# Of the record in an LHE header and in a Parquet file. Version 1 has no such key, and lists no resonances.
FORMAT_VERSION = 2
PROCESS_NUMBER = 1
_WEIGHTS_AVERAGE_TO_CROSS_SECTION = -4  # IDWTUP; the one strategy that allows overweights and either sign
# What the standard's own blocks have no place for.
_HEADER_KEYS = ("version", "process", "model", "labels", "zero_tchannel_width", "precision", "settings")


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

    def record(self) -> dict[str, Any]:
        """The run as JSON values."""
        given = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "resolved"}
        labels = {label: list(members) for label, members in self.labels.items()}
        return {"version": FORMAT_VERSION, **given, "labels": labels, "settings": dict(self.settings)}

    def opening(self, cross_section: float, error: float, largest_weight: float) -> bytes:
        """An LHE file up to its first event."""
        record = {name: value for name, value in self.record().items() if name in _HEADER_KEYS}
        lines = [
            '<LesHouchesEvents version="3.0">',
            "<header>",
            "<sigmakin>",
            escape(json.dumps(record)),
            "</sigmakin>",
            "<slha>",
            escape("".join(c if c.isprintable() or c == "\n" else " " for c in self.param_card).rstrip()),
            "</slha>",
            "</header>",
            "<init>",
            f"{self.beams[0]:d} {self.beams[1]:d} {self.energies[0]:.10e} {self.energies[1]:.10e} 0 0 "
            f"{self.pdf_sets[0]:d} {self.pdf_sets[1]:d} {_WEIGHTS_AVERAGE_TO_CROSS_SECTION} 1",
            f"{cross_section:.10e} {error:.10e} {largest_weight:.10e} {PROCESS_NUMBER}",
            f'<generator name="sigmakin" version="{version("sigmakin")}"></generator>',
            "</init>",
        ]
        return "\n".join([*lines, ""]).encode()
