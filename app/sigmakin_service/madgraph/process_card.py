"""Reads a MadGraph process card. Each command is honoured, known to leave |M|² alone, or refused."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sigmakin.errors import InputError, ProcessError
from sigmakin.model.catalog import Model
from sigmakin.model.complex_masses import COMPLEX_MASS, FIXED
from sigmakin_service.madgraph.labels import Definition, ProcessLine, read_definition, with_labels
from sigmakin_service.madgraph.run_card import read_switch

# These show, save, install or convert something, and change no process.
_PASSIVE_COMMANDS = re.compile(
    r"display|open|help|history|check|save|install|convert|tutorial|compute_widths|decay_diagram"
    r"|quit|exit"
)
# Options for the machine, for other programs, for the integration, or for NLO only.
_PASSIVE_OPTIONS = re.compile(
    r"\w+_(path|dir|viewer)|\w+_compiler\w*|cluster_\w+|lhapdf\w*|loop_\w+|max_\w+_for_channel|auto\w+"
    r"|group_subprocesses|stdout_level|timeout|web_browser|text_editor|run_mode"
    r"|nb_core|notification_center|crash_on_error|output_dependencies|acknowledged_v3\.1_syntax|use_pigz"
    r"|enforce_shared_disk|checkpointing|low_mem_multicore_nlo_generation|nlo_mixed_expansion|olp"
    r"|include_lepton_initiated_processes|fastjet|emela|golem|samurai|ninja|collier|pineappl|applgrid|amcfast"
)
_PASSIVE_PROCESS_FLAGS = ("--no_warning=duplicate", "--standalone", "--optimize")
_MODEL_FLAGS = ("-modelname", "--modelname", "--noprefix")  # a bridge knows both kinds of particle name
_ENDS_LAUNCH = re.compile(
    r"(import|define|generate|add (process|model)|customize_model|output|launch"
    r"|set (zerowidth_tchannel|complex_mass_scheme|gauge|ewscheme|default_unset_couplings"
    r"|ignore_six_quark_processes))\b",
    re.IGNORECASE,
)
_LAUNCH_VALUES = re.compile(r"(?<!\S)(-n|--name|--nb_core) ")  # the flags whose value is the next word
_TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;]*m")  # development versions write these into their cards
_FIRST_WITHOUT_TCHANNEL_WIDTHS = (2, 8)
_UNLIMITED_ORDER = "99"
_FOUR_FLAVOURS = {"g", "u", "c", "d", "s", "u~", "c~", "d~", "s~"}


@dataclass(frozen=True)
class ProcessCommand:
    """A `generate` or `add process`, with what was in force when MadGraph read it."""

    text: str
    number: int  # the IDPRUP of its events
    definitions: Sequence[Definition] = ()
    default_order: str = _UNLIMITED_ORDER

    def line(self, model: Model) -> ProcessLine:
        if self.default_order != _UNLIMITED_ORDER and re.search(r"=|\^2", self.text):
            raise ProcessError(
                f"`set default_unset_couplings {self.default_order[:20]}` is not supported; "
                f"name every coupling order in {self.text[:100]!r}"
            )
        return replace(with_labels(self.text, self.definitions, model), number=self.number)


@dataclass
class ProcessCard:
    model: str = "sm"  # with its restriction
    model_folder: str = ""  # if the model was imported by its path
    model_changed_by: str | None = None  # a command after which `model` no longer names what was used
    definitions: list[Definition] = field(default_factory=list)
    processes: list[ProcessCommand] = field(default_factory=list)
    width_scheme: str = FIXED
    zero_tchannel_width: bool = True
    # Commands that leave every |M|² alone, and yet would change a run's sample.
    sample_changed_by: dict[str, str] = field(default_factory=dict)
    launches: list["Launch"] = field(default_factory=list)
    outputs: int = 0
    commands: list[str] = field(default_factory=list)  # all but launches and their answers

    def text(self) -> str:
        return "".join(f"{command}\n" for command in self.commands)


@dataclass
class Launch:
    """One `launch`, with the answers that edit the run card and the param card before it runs."""

    output: ProcessCard  # as it stood at its `output`. Launches of one output share it, and their cards
    folder: str = ""  # if it names one
    flags: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)


def read_process_card(text: str, *, zero_tchannel_width: bool = True) -> ProcessCard:
    """`zero_tchannel_width` is the default of the MadGraph release that ran the card."""
    reader = _Reader(ProcessCard(zero_tchannel_width=zero_tchannel_width))
    for command in _commands(text):
        try:
            reader.follow(command)
        except InputError as error:
            raise ProcessError(f"the process card has `{command[:200]}`: {error}") from error
    reader.check_schemes()
    return reader.card


def _commands(text: str) -> Iterator[str]:
    """MadGraph breaks long lines anywhere, even within a word, so the pieces join with no space."""
    joined = re.sub(r"\\[ \t]*(\n|$)", "", "\n".join(text.removeprefix("\ufeff").splitlines()))
    for command in re.split(r"[\n;]", re.sub(r"#.*", "", _TERMINAL_COLOURS.sub("", joined))):
        if words := command.split():
            yield " ".join(words)


class _Reader:
    def __init__(self, card: ProcessCard) -> None:
        self.card = card
        self._launching = False
        self._outputs: dict[str, ProcessCard] = {}  # by the folder's name, with the latest as ""
        self._default_order = _UNLIMITED_ORDER
        self._gauge = "unitary"
        self._zero_tchannel_width = card.zero_tchannel_width  # with fixed widths
        self._ew_scheme: str | None = None

    def follow(self, command: str) -> None:
        words = command.split()
        self._launching &= not _ENDS_LAUNCH.match(command)
        if self._launching:
            self.card.launches[-1].answers.append(command)
            return
        self.card.commands += [command] * (words[0] != "launch")
        match words:
            case ["launch", *arguments]:
                self._launch(arguments)
            case ["output", *arguments]:
                self._outputs |= dict.fromkeys(["", *map(_folder_name, arguments)], self._snapshot())
                self.card.outputs += 1
            case ["compute_widths", *_] if "--output" in command:
                self.card.sample_changed_by["compute_widths"] = command
            case ["import", *arguments]:
                self._import([word for word in arguments if word not in _MODEL_FLAGS])
            case ["customize_model", *_] | ["add", "model", *_]:
                self.card.model_changed_by = command
            case ["define", *arguments]:
                self.card.definitions.append(read_definition(" ".join(arguments)))
            case ["generate", *arguments]:
                self.card.processes.clear()
                self._add_process(arguments)
            case ["add", "process", *arguments]:
                self._add_process(arguments)
            case ["set", *arguments] if arguments:
                self._set(*" ".join(arguments).replace("=", " ").removesuffix("--no_save").split()[:2])
            case [name, *_] if not _PASSIVE_COMMANDS.fullmatch(name):
                raise InputError("this command is not supported")

    def check_schemes(self) -> None:
        """Only their latest values count, since each change makes MadGraph read the model again."""
        if self._gauge != "unitary":
            raise ProcessError(
                f"the process card has `set gauge {self._gauge[:20]}`; only unitary gauge is supported, "
                "and with fixed widths the two differ"
            )
        if self._ew_scheme:
            raise ProcessError(
                f"the process card has `set EWscheme {self._ew_scheme[:20]}`; "
                "only the model's own input parameters are supported"
            )

    def _snapshot(self) -> ProcessCard:
        return copy.deepcopy(replace(self.card, launches=[]))

    def _launch(self, arguments: list[str]) -> None:
        self.check_schemes()
        words = _LAUNCH_VALUES.sub(r"\1=", " ".join(arguments)).split()
        flags = [word for word in words if word.startswith("-")]
        folder = next((word for word in words if word not in flags), "")
        latest = self._outputs.get("")
        if not self.card.outputs and not folder and (not latest or latest.processes != self.card.processes):
            self._outputs[""] = self._snapshot()  # a script for sigmakin may leave `output` out
        output = self._outputs.get(_folder_name(folder)) or ProcessCard()
        self.card.launches.append(Launch(output, folder, flags))
        self._launching = True

    def _import(self, arguments: list[str]) -> None:
        match arguments:
            case ["model", name] | [name] if not name.startswith("-") and name != "model":
                self.card.model_folder, _, self.card.model = name.rstrip("/").rpartition("/")
            case ["model_v4", *_]:
                raise InputError("models of MadGraph 4 are not supported, only UFO models are")
            case _:
                raise InputError("only `import model NAME` is supported")
        self.card.model_changed_by = self._ew_scheme = None
        self.card.processes.clear()
        # MadGraph fits its usual `p` and `j` to the new model's b quark, as a bridge does with its own.
        labels = [each.label for each in self.card.definitions]
        self.card.definitions = [
            each
            for each in self.card.definitions
            if not (each.label in ("p", "j") and labels.count(each.label) == 1 and _is_usual_jet(each))
        ]

    def _add_process(self, words: list[str]) -> None:
        text = " ".join(word for word in words if word not in _PASSIVE_PROCESS_FLAGS)
        if "[" in text:
            raise InputError("NLO and loop-induced processes are not supported, only tree-level ones are")
        if flag := re.search(r"(?:^| )(--\w+)", text):
            raise InputError(f"the option {flag[1]} is not supported")
        given = re.search(r"@\s*(\d{1,9})", text)
        number = int(given[1]) if given else len(self.card.processes) + 1
        command = ProcessCommand(text, number, tuple(self.card.definitions), self._default_order)
        self.card.processes.append(command)

    def _set(self, option: str = "", value: str = "True") -> None:
        match option.lower():
            case "zerowidth_tchannel":
                self._zero_tchannel_width = read_switch(option, value)
            case "complex_mass_scheme":
                self.card.width_scheme = COMPLEX_MASS if read_switch(option, value) else FIXED
            case "gauge":
                self._gauge = value.lower()
            case "ewscheme":
                self._ew_scheme = value
            case "default_unset_couplings":
                self._default_order = value
            case "ignore_six_quark_processes":
                self.card.sample_changed_by[option] = f"set {option} {value}"
                if value.lower() in ("false", "none"):
                    del self.card.sample_changed_by[option]
            case name if not is_passive_option(name):
                raise InputError("this option is not supported")
        self.card.zero_tchannel_width = self._zero_tchannel_width and self.card.width_scheme == FIXED


def release_number(version: str | None) -> tuple[int, ...]:
    """Such as (3, 5, 7), or () if `version` names no release of MadGraph."""
    release = re.search(r"\d{1,3}(\.\d{1,3}){1,2}", version or "")
    return tuple(map(int, release[0].split("."))) if release else ()


def drops_tchannel_widths(version: str | None) -> bool:
    """The default of the MadGraph release that `version` names, or else of recent ones."""
    return not () < release_number(version) < _FIRST_WITHOUT_TCHANNEL_WIDTHS


def is_passive_option(name: str) -> bool:
    return bool(_PASSIVE_OPTIONS.fullmatch(name))


def _folder_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _is_usual_jet(definition: Definition) -> bool:
    return set(definition.members) == _FOUR_FLAVOURS and not definition.excluded
