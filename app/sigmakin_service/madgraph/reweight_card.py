"""Reads MadGraph's reweight_card.dat (arXiv:1607.00763). Each line is honoured, or refused by name."""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from sigmakin.errors import InputError
from sigmakin_service.madgraph.param_card import read_card_text, read_param_card
from sigmakin_service.madgraph.process_card import ProcessCommand, read_process_card
from sigmakin_service.madgraph.values import read_truth

_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+""")
_COMMENT = re.compile(r"#.*|\s!(\s.*)?$")  # MadGraph's own template shows the second kind
_EDITS = ("set", "compute_widths", "update")  # of a launch's param card
_COMMANDS = (*_EDITS, "launch", "change", "done", "0", "quit", "exit")
_SWITCHES = ("helicity", "keep_ordering", "use_eventid", "allow_missing_finalstate")
# These choose a folder or the number of cores, or they concern NLO events, which are refused.
_PASSIVE_CHANGES = ("rwgt_dir", "multicore", "mode", "soft_threshold")
# For each option, the values that ask for nothing more than sigmakin does, and what to say of any other.
_LIMITED_CHANGES = {
    "output": (["default"], "weights are only added to the events, whose own weights and masses stay"),
    "systematics": (["false", "f", "none", "off"], "variations are made with the events, by `sigmakin run`"),
    "boost": (["false"], "matrix elements are evaluated in the frame in which the events were made"),
    "identical_particle_in_prod_and_decay": (["average"], "identical particles are averaged over"),
    "tree_path": ([], "MadGraph's Fortran is not run; use `change model` and `change process`"),
    "virtual_path": ([], "only tree-level matrix elements are computed"),
}


@dataclass(frozen=True)
class ReweightCard:
    """Plain data that needs no other file, so that a prepared run can hold it."""

    text: str
    param_cards: dict[str, str] = field(default_factory=dict)  # by the lines that name their files


@dataclass(frozen=True)
class RunReweighting:
    """What a run is asked to add, as plain data."""

    card: ReweightCard | None = None
    polynomial: list[str] | None = None  # if empty, its parameters are those that the card varies

    @classmethod
    def read(
        cls, path: Path | None, polynomial: Sequence[str] | None, prepared: Self | None = None
    ) -> tuple[Self | None, list[Path]]:
        """None if nothing is asked for, and the files that were read. Both overrule what was `prepared`."""
        if not path and polynomial is None:
            return prepared, []
        card, files = load_reweight_card(path) if path else (prepared.card if prepared else None, [])
        names = polynomial.replace(",", " ").split() if isinstance(polynomial, str) else polynomial
        return cls(card, None if names is None else list(names)), files


@dataclass(frozen=True)
class CardOptions:
    """What the `change` lines before a launch have said."""

    model: str | None = None  # a name, or a path
    processes: tuple[ProcessCommand, ...] = ()
    helicity: bool | None = None
    keep_ordering: bool = False
    use_eventid: bool = False
    allow_missing_finalstate: bool = False


@dataclass(frozen=True)
class CardLaunch:
    """One weight, or one for each point of its scans."""

    line: int
    options: CardOptions
    name: str | None = None
    info: str | None = None
    edits: list[tuple[int, str]] = field(default_factory=list)  # numbered lines that edit its param card


def load_reweight_card(path: Path) -> tuple[ReweightCard, list[Path]]:
    """The card, and the files that it was read from.

    A param card is looked for in the working directory, as MadGraph does, and then beside the card.
    """
    text = read_card_text(path, "reweight card")
    found = {line: file for _, line in _lines(text) if (file := _named_file(line, path.parent))}
    card = ReweightCard(text, {line: read_param_card(file) for line, file in found.items()})
    card_launches(card, lambda _: None)  # so that a fault shows before anything is compiled
    return card, [path, *found.values()]


def is_reweight_card(text: str) -> bool:
    """MadGraph tells by the content which card a file is."""
    return bool(re.search(r"(?m)^\s*(launch\b|change\s+\w+\s)", text))


def card_launches(card: ReweightCard, warn: Callable[[str], None]) -> list[CardLaunch]:
    launches: list[CardLaunch] = []
    options, is_open, unknown_flags = CardOptions(), False, set[str]()
    for number, line in _lines(card.text):
        word, *arguments = line.split()
        with naming_line(number, line):
            if word in ("quit", "exit"):
                break
            if word == "launch":
                flags = dict(_flag(each) for each in _WORD.findall(line)[1:])
                name, info = flags.pop("rwgt_name", None), flags.pop("rwgt_info", None)
                launches.append(CardLaunch(number, options, _checked_name(name), info))
                unknown_flags |= flags.keys()
            elif word == "change":
                options = _changed(options, arguments)
            elif word in _EDITS or line in card.param_cards:
                if not is_open:  # MadGraph adds the missing `launch` too
                    launches.append(CardLaunch(number, options))
                launches[-1].edits.append((number, line))
            elif line not in ("done", "0"):
                raise InputError("this is neither a command of a reweight card nor the path of a file")
        is_open = word not in ("change", "done", "0")
    for flag in sorted(unknown_flags):
        warn(f"--{flag[:40]} is no option of `launch`, and MadGraph ignores it too; a name needs --rwgt_name")
    if not launches:
        raise InputError("the reweight card has no `launch`, and so no weight")
    if options != launches[-1].options:
        warn(
            "the reweight card ends with a `change` that has no effect: each holds for the launches after it"
        )
    return launches


@contextmanager
def naming_line(number: int, line: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"line {number} of the reweight card, `{line[:100]}`: {error}") from error


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each command, with the number of the line on which it ends."""
    begun = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = begun + _COMMENT.sub("", line).rstrip()
        begun = line[:-1] if line.endswith("\\") else ""
        for command in [] if line.endswith("\\") else line.split(";"):
            if words := command.split():
                yield number, " ".join(words)


def _named_file(line: str, beside: Path) -> Path | None:
    if line.split()[0] in _COMMANDS:
        return None
    name = os.path.expanduser(os.path.expandvars(line.strip("'\"")))
    return next((path for path in (Path(name), beside / name) if os.path.isfile(path)), None)


def _flag(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not (name.startswith("--") and equals):
        raise InputError(f"{word[:40]} is not supported; expected --rwgt_name=NAME or --rwgt_info=TEXT")
    return name[2:], re.sub("['\"]", "", value)


def _checked_name(name: str | None) -> str | None:
    """Most readers of event files are no XML parsers, and would not undo an escape."""
    if name and not (re.fullmatch("[!-~]([ -~]*[!-~])?", name) and not set(name) & set("<>&")):
        raise InputError("a weight's name must be printable ASCII, without <, > and &")
    return name or None


def _changed(options: CardOptions, arguments: Sequence[str]) -> CardOptions:
    match arguments:
        case ["model", *words] if names := [word for word in words if word.lstrip("-") != "modelname"]:
            if len(names) > 1:
                raise InputError(f"the option {names[1][:40]} is not supported")
            return replace(options, model=names[0].rstrip("/"))
        case ["process", *words, "--add"] if words:
            if not options.processes:
                raise InputError("--add needs an earlier `change process`; name every process")
            return _with_processes(options, [*(each.text for each in options.processes), " ".join(words)])
        case ["process", *words] if words:
            return _with_processes(options, [" ".join(words)])
        case [name, value] if name in _SWITCHES:
            try:
                return replace(options, **{name: read_truth(value)})  # type: ignore[arg-type]
            except ValueError:
                raise InputError("expected True or False") from None
        case [name, _, *_] if name in _PASSIVE_CHANGES:
            return options
        case [name, *words] if words and name in _LIMITED_CHANGES:
            accepted, reason = _LIMITED_CHANGES[name]
            if " ".join(words).lower() not in accepted:
                raise InputError(f"this is not supported: {reason}")
            return options
    known = ["model", "process", *_SWITCHES, *_PASSIVE_CHANGES, *_LIMITED_CHANGES]
    if not arguments or arguments[0] in known:
        raise InputError("expected an option and one value, as in `change helicity False`")
    guess = "".join(f", or write `{name}`" for name in difflib.get_close_matches(arguments[0], known, 1))
    raise InputError(f"there is no such option. MadGraph discards the line; remove it{guess}")


def _with_processes(options: CardOptions, texts: Sequence[str]) -> CardOptions:
    commands = read_process_card("\n".join(f"add process {text}" for text in texts)).processes
    return replace(options, processes=tuple(commands))
