"""What a file's header says about how its events were made. MadGraph's banners are not valid XML."""

import json
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.sax.saxutils import unescape

from sigmakin_service.lhe.reader import EventFileError

Labels = dict[str, list[str]]

_FIRST_WITHOUT_TCHANNEL_WIDTHS = (2, 8)  # the MadGraph release that made this its default
_TRUE = ("true", "t", ".true.", "1")


@dataclass(frozen=True)
class ProcessLine:
    text: str
    labels: Labels = field(default_factory=dict)
    number: int | None = None  # the IDPRUP of its events


@dataclass
class Banner:
    processes: list[ProcessLine] = field(default_factory=list)
    model: str = "sm"
    param_card: str | None = None
    zero_tchannel_width: bool = False


def read_banner(header: bytes) -> Banner:
    text = "\n".join(header.decode(errors="replace").splitlines())
    banner = Banner(param_card=_section(text, "slha") or None)
    if record := _section(text, "sigmakin"):
        _read_record(record, banner)
    elif commands := _section(text, "MG5ProcCard"):
        release = re.search(r"(\d{1,3})\.(\d{1,3})", _section(text, "MGVersion"))
        banner.zero_tchannel_width = (
            not release or tuple(map(int, release.groups())) >= _FIRST_WITHOUT_TCHANNEL_WIDTHS
        )
        _replay(commands, banner)
        _check_run_card(_section(text, "MGRunCard"), banner)
    return banner


def _section(text: str, tag: str) -> str:
    start = re.search(rf"<{tag}(?:\s[^<>]*)?>", text, re.IGNORECASE)
    end = start and re.compile(rf"</{tag}>", re.IGNORECASE).search(text, start.end())
    if not start:
        return ""
    if not end:
        raise EventFileError(f"the header's <{tag}> has no </{tag}>")
    return unescape(text[start.end() : end.start()].replace("<![CDATA[", "").replace("]]>", "")).strip()


def _read_record(text: str, banner: Banner) -> None:
    try:
        record = json.loads(text)
        banner.processes = [ProcessLine(str(record["process"]), dict(record["labels"]))]
        banner.model = str(record["model"])
        banner.zero_tchannel_width = bool(record["zero_tchannel_width"])
    except (ValueError, KeyError, TypeError) as error:
        raise EventFileError(f"the header's <sigmakin> record is damaged: {error!r}") from error


def _replay(commands: str, banner: Banner) -> None:
    """Follows the commands of a MadGraph process card."""
    labels: Labels = {}
    for line in re.split(r"[\n;]", re.sub(r"#.*", "", commands.replace("\\\n", ""))):
        match line.split():
            case ["import", "model", name, *_]:
                banner.model = PurePosixPath(name).name
            case ["define", *_]:
                _define(line, labels)
            case ["generate", *words]:
                banner.processes = [_process_line(words, labels, 1)]
            case ["add", "process", *words]:
                banner.processes.append(_process_line(words, labels, len(banner.processes) + 1))
            case ["set", "zerowidth_tchannel", value, *_]:
                banner.zero_tchannel_width = value.lower() in _TRUE
            case ["set", "complex_mass_scheme", *value] if not value or value[0].lower() in _TRUE:
                raise EventFileError(
                    "the events were made in the complex-mass scheme; only fixed widths are supported"
                )


def _define(line: str, labels: Labels) -> None:
    kept, _, removed = line.lower().replace("=", " ").partition("/")
    words = kept.split()[1:]
    members, excluded = (
        list(dict.fromkeys(member for name in names for member in labels.get(name, [name])))
        for names in (words[1:], removed.split())
    )
    if not members or not set(excluded) <= set(members):
        raise EventFileError(
            f"cannot follow {line.strip()[:100]!r} in the header; list the label's particles there"
        )
    labels[words[0]] = [member for member in members if member not in excluded]


def _process_line(words: list[str], labels: Labels, position: int) -> ProcessLine:
    """Only the labels that it uses are kept: MadGraph defines its usual ones whatever the model."""
    text = " ".join(word for word in words if word != "--no_warning=duplicate")
    names = set(re.findall(r"[a-z][\w+~-]*", text.lower()))
    number = re.search(r"@\s*(\d{1,9})", text)
    used = {label: members for label, members in labels.items() if label in names}
    return ProcessLine(text, used, int(number[1]) if number else position)


def _check_run_card(card: str, banner: Banner) -> None:
    """Refuses settings that change the matrix element in a way that a bridge cannot follow."""
    for line in card.lower().splitlines():
        value, _, name = (part.strip() for part in re.split(r"[!#]", line)[0].rpartition("="))
        if name in ("polbeam1", "polbeam2") and re.search(r"^[^de]*[1-9]", value):
            raise EventFileError(
                f"the run card has {name} = {value[:20]}; only unpolarised beams are supported"
            )
        polarised = any("{" in process.text for process in banner.processes)
        if name == "me_frame" and polarised and sorted(re.findall(r"\d+", value)) != ["1", "2"]:
            raise EventFileError(
                f"the run card has me_frame = {value[:20]}; polarisations are supported only in the rest "
                "frame of the incoming particles, me_frame = 1, 2"
            )
