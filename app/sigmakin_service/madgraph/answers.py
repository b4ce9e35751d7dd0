"""Follows what a script answers to `launch`: switches, `set`, and the paths of cards."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

from sigmakin.errors import InputError
from sigmakin.model.catalog import Model
from sigmakin_service.madgraph.param_card import read_card_text
from sigmakin_service.madgraph.param_settings import ParamSettings
from sigmakin_service.madgraph.process_card import is_passive_option
from sigmakin_service.madgraph.reweight_card import is_reweight_card
from sigmakin_service.madgraph.run_settings import NAMES, RunSettings
from sigmakin_service.madgraph.sections import section

# Programs that MadGraph runs on the finished file. They leave its events as they are.
_LATER_PROGRAMS = re.compile(
    r"shower|detector|analysis|pythia\d?|py[68]|delphes|pgs|madanalysis\w*|ma5|rivet|exroot|qcut|showerkt|plot"
)
CHANGING_PROGRAMS = {
    "madspin": "MadSpin is not run; write the decays into the process, as in `p p > t t~, t > b w+`",
}
_PASSIVE_ANSWERS = (
    "0",
    "done",
    "parton",
    "help",
    "display",
    "open",
    "history",
    "quit",
    "exit",
    "print_results",
)
_LONGEST_PATH = 255
_PROTONS, _LEPTONS = {"lpp1": "1", "lpp2": "1"}, {"lpp1": "0", "lpp2": "0"}
_LEAD = {"nb_proton1": "82", "nb_neutron1": "126"}
_SHORTCUTS = {  # {} stands for the shortcut's value
    "ebeam": {"ebeam1": "{}", "ebeam2": "{}"},
    "lpp": {"lpp1": "{}", "lpp2": "{}"},
    **dict.fromkeys(("lhc", "lcc"), _PROTONS | {"ebeam1": "{}*500", "ebeam2": "{}*500"}),
    **dict.fromkeys(("lep", "ilc"), _LEPTONS | {"ebeam1": "{}/2", "ebeam2": "{}/2"}),
    "fixed_scale": {"fixed_ren_scale": "T", "fixed_fac_scale": "T"}
    | dict.fromkeys(("scale", "dsqrt_q2fact1", "dsqrt_q2fact2"), "{}"),
    "pp": _PROTONS
    | {
        f"{name}{beam}": value
        for name, value in (("nb_proton", "1"), ("nb_neutron", "0"), ("mass_ion", "-1"))
        for beam in "12"
    },
    "pbp": _PROTONS | _LEAD,
    "pbpb": _PROTONS | _LEAD,
}
_SET = re.compile(r"(?:(run|param)_card )?([^\s=]+) ?=? ?(.*)", re.IGNORECASE)


class Cards:
    """The run card and the param card of one output, as the answers so far have left them."""

    def __init__(self, model: Model, defaults: RunSettings, folders: Sequence[Path]) -> None:
        """The path of a card is looked up in `folders`."""
        self._defaults, self._folders = defaults, folders
        self.run, self.param = copy.deepcopy(defaults), ParamSettings(model)
        self.reweight_card: Path | None = None
        self.reweights = False
        self.warnings: list[str] = []
        self.files: list[Path] = []  # that were read

    def replace_run_card(self, text: str) -> None:
        """`text` is a card, or a banner that holds one."""
        self.run = RunSettings.read(section(text, "MGRunCard") or text, self._defaults.if_missing)

    def follow(self, answer: str) -> None:
        try:
            self._follow(answer)
        except InputError as error:
            raise type(error)(f"`{answer[:200]}`: {error}") from error

    def _follow(self, answer: str) -> None:
        switches = re.sub(r" ?= ?", "=", answer.lower()).split()
        match answer.split():
            case ["set", *words] if words:
                self._set(" ".join(words))
            case ["compute_widths", *words] if words and not any(word.startswith("--") for word in words):
                for particle in words:
                    self.param.compute_width(particle.lower())
            case ["update", block] if block not in ("to_slha1", "to_slha2", "missing"):
                pass  # shows hidden settings, or recomputes what a bridge derives anyway
            case ["decay", *_]:
                raise InputError(CHANGING_PROGRAMS["madspin"])
            case [word, *_] if word in _PASSIVE_ANSWERS:
                pass
            case _ if all(_is_program(switch.partition("=")[0]) for switch in switches):
                for switch in switches:
                    self._switch(*switch.partition("=")[::2])
            case [word] if word.isdigit():
                raise InputError(
                    "a number's meaning depends on what is installed; write shower=OFF or the like"
                )
            case _:
                self._take_file(answer)

    def _switch(self, program: str, state: str) -> None:
        if program == "reweight":
            if state not in ("", "on", "off"):
                raise InputError("plugins are not run; expected reweight=ON or reweight=OFF")
            self.reweights = state != "off"
            return
        if state == "off":
            return
        if program in CHANGING_PROGRAMS:
            raise InputError(CHANGING_PROGRAMS[program])
        self._not_run(f"{program}={state or 'on'}")

    def _not_run(self, subject: str) -> None:
        self.warnings.append(
            f"{subject} is for a program that sigmakin does not run; it writes parton events"
        )

    def _set(self, text: str) -> None:
        if not (match := _SET.fullmatch(text)):
            raise InputError("expected a name and a value")
        card, name, value = (match[1] or "").lower(), match[2].lower(), match[3]
        if name == "default" and card:
            self._reset(card)
        elif name in ("no_parton_cut", "nocut", "no_cut"):
            self.run.remove_cuts()
        elif name in _SHORTCUTS and not card:
            for each, template in _SHORTCUTS[name].items():
                self.run.assign(each, template.format(value))
        elif card == "run" or (name in NAMES and not card):
            self._set_run(name, value)
        elif card == "param" or self.param.has_block(name) or self.param.has_parameter(name):
            self.param.follow(f"{name} {value}")
        elif _is_program(name) and not name.endswith("_card"):
            self._switch(name, value.lower())
        elif ":" in name or _LATER_PROGRAMS.fullmatch(name.removesuffix("_card")):
            self._not_run(f"set {text[:60]}")
        elif not is_passive_option(name):
            raise InputError(self._unknown(name))

    def _unknown(self, name: str) -> str:
        if name in ("spinmode", "madspin_card"):
            return CHANGING_PROGRAMS["madspin"]
        return f"{name[:40]} is neither a setting of the run card nor a free parameter of the model"

    def _reset(self, card: str) -> None:
        if card == "run":
            self.run = copy.deepcopy(self._defaults)
        else:
            self.param.replace_card(None)

    def _set_run(self, name: str, value: str) -> None:
        if value.lower() != "default" or name not in NAMES:
            self.run.assign(name, value)
            return
        for each in self.run.names_set_by(name):
            self.run[each] = copy.deepcopy(self._defaults[each])

    def _take_file(self, answer: str) -> None:
        """As in MadGraph, the content tells which card a file is."""
        candidates = (folder / Path(answer.strip("'\"")).expanduser() for folder in self._folders)
        if len(answer) > _LONGEST_PATH or not (path := next(filter(Path.is_file, candidates), None)):
            raise InputError("this is neither a supported command nor the path of a file")
        self.files.append(path)
        text = read_card_text(path, "card")
        run_card, param_card = section(text, "MGRunCard"), section(text, "slha")
        if section(text, "madspin") is not None or re.search(r"(?im)^\s*(set spinmode|decay \S+ *>)", text):
            raise InputError(CHANGING_PROGRAMS["madspin"])
        if not (run_card or param_card) and is_reweight_card(text):
            self.reweight_card, self.reweights = path, True
        elif run_card or re.search(r"(?im)=\s*(nevents|ebeam1)\b", text):
            self.replace_run_card(text)
        elif not param_card and re.search(r"(?m)^\s*(\w+:\w+\s*=|set ExecutionPath|@MG5aMC)", text):
            self._not_run(str(path))
        elif not param_card and not re.search(r"(?im)^\s*(block|decay)\s", text):
            raise InputError("the file is neither a run card nor a param card")
        else:
            param_card = param_card or text
        if param_card:
            self.param.replace_card(param_card)


def _is_program(name: str) -> bool:
    return name in ("reweight", *CHANGING_PROGRAMS) or bool(_LATER_PROGRAMS.fullmatch(name))
