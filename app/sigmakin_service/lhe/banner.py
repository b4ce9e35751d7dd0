"""What a file's header says about how its events were made."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from sigmakin.model.catalog import Model
from sigmakin.model.complex_masses import FIXED
from sigmakin_service.events.rows import Process
from sigmakin_service.lhe.reader import EventFileError
from sigmakin_service.lhe.run import Run
from sigmakin_service.madgraph.labels import ProcessLine, with_labels
from sigmakin_service.madgraph.process_card import ProcessCard, drops_tchannel_widths, read_process_card
from sigmakin_service.madgraph.run_card import RunCard, read_run_card
from sigmakin_service.madgraph.sections import section

_RECORD_VERSIONS = (1, 2)  # of <sigmakin>; a record that states none has the first
_NARROWEST_WIDTH = 1e-6  # MadEvent's default small_width_treatment


class HelicityFrame(Enum):
    """Where the generator evaluated its matrix elements, and so where its helicities are defined."""

    FILE = auto()  # that of the printed momenta, for sigmakin without beams
    INCOMING = auto()  # the rest frame of the incoming particles, for MadEvent and for sigmakin with beams
    OTHER = auto()  # one that MadEvent's run card chose
    UNKNOWN = auto()


@dataclass
class Banner:
    model: str | None = None
    param_card: str | None = None
    zero_tchannel_width: bool | None = None
    width_scheme: str = FIXED
    frame: HelicityFrame = HelicityFrame.UNKNOWN
    own_processes: list[ProcessLine] = field(default_factory=list)  # in a file from sigmakin
    settings: dict[str, Any] = field(default_factory=dict)  # likewise
    own_commands: str = ""  # likewise, if a script made it
    process_card: ProcessCard = field(default_factory=ProcessCard)
    run_card: RunCard = field(default_factory=RunCard)

    def processes(self, model: Model) -> list[ProcessLine]:
        return self.own_processes or [command.line(model) for command in self.process_card.processes]

    def with_labels(self, text: str, model: Model) -> ProcessLine:
        """Another process, which may use the header's labels."""
        card = read_process_card(self.own_commands) if self.own_processes else self.process_card
        line = with_labels(text, card.definitions, model)
        own = {label: members for each in self.own_processes for label, members in each.labels.items()}
        return replace(line, labels=own | line.labels)

    def helicity_frame(self, legs: Iterable[int]) -> HelicityFrame:
        """`legs` has the number of incoming and final particles of each process."""
        chosen = sorted(self.run_card.integers("me_frame", self.settings.get("frame") or [1, 2]))
        is_whole_event = chosen == [1, 2] or all(chosen == list(range(3, count + 1)) for count in legs)
        return self.frame if is_whole_event else HelicityFrame.OTHER

    def polarised_beam(self) -> str | None:
        """The run card's line that polarises a beam."""
        names = [name for name in ("polbeam1", "polbeam2") if self.run_card.number(name, 0)]
        return self.run_card.line(names[0]) if names else None

    def narrowest_width(self) -> float:
        """Over the mass. MadEvent gives any narrower resonance this width, and corrects the cross section."""
        if self.own_processes or not self.run_card.values:
            return 0
        return self.run_card.number("small_width_treatment", _NARROWEST_WIDTH)


def read_banner(header: bytes) -> Banner:
    text = "\n".join(header.decode(errors="replace").splitlines())
    banner = Banner(param_card=section(text, "slha") or None)
    banner.run_card = read_run_card(section(text, "MGRunCard") or "")
    if record := section(text, "sigmakin"):
        _read_record(record, banner)
        banner.own_commands = section(text, "MG5ProcCard") or ""
    elif commands := section(text, "MG5ProcCard"):
        is_recent = drops_tchannel_widths(section(text, "MGVersion"))
        banner.process_card = card = read_process_card(commands, zero_tchannel_width=is_recent)
        banner.model, banner.zero_tchannel_width = card.model, card.zero_tchannel_width
        banner.width_scheme, banner.frame = card.width_scheme, HelicityFrame.INCOMING
    if banner.run_card.is_nlo:
        raise EventFileError("the run card is that of an NLO run; only tree-level events can be reweighted")
    if section(text, "madspin") is not None:
        banner.frame = HelicityFrame.UNKNOWN
    return banner


def banner_of_run(run: Run, processes: Sequence[Process]) -> Banner:
    """What the header of the run's file will say."""
    lines = [
        ProcessLine(each["process"], each["labels"], each["number"]) for each in run.described(processes)
    ]
    return Banner(
        run.model,
        run.param_card,
        run.zero_tchannel_width,
        run.width_scheme,
        HelicityFrame.INCOMING if run.settings.get("beams") else HelicityFrame.FILE,
        lines,
        dict(run.settings),
        run.sections.get("MG5ProcCard", ""),
        run_card=read_run_card(run.sections.get("MGRunCard", "")),
    )


def _read_record(text: str, banner: Banner) -> None:
    try:
        record = json.loads(text)
        version = record.get("version", 1)
        if version in _RECORD_VERSIONS:
            banner.own_processes = [
                ProcessLine(str(each["process"]), dict(each["labels"]), each.get("number"))
                for each in record.get("processes", [record])
            ]
            banner.model = str(record["model"])
            banner.zero_tchannel_width = bool(record["zero_tchannel_width"])
            banner.width_scheme = str(record.get("width_scheme", FIXED))
            banner.settings = dict(record.get("settings", {}))
            is_boosted = record.get("helicity_frame") == "incoming"
            banner.frame = HelicityFrame.INCOMING if is_boosted else HelicityFrame.FILE
            return
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise EventFileError(f"the header's <sigmakin> record is damaged: {error!r}") from error
    raise EventFileError(
        f"the header's <sigmakin> record has version {str(version)[:20]}, and this release reads up to "
        f"{_RECORD_VERSIONS[-1]}; upgrade sigmakin"
    )
