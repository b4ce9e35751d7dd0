"""Finds the launches in what the user has: a script, a process card, a banner, or a MadEvent folder."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from sigmakin.errors import InputError, ModelError, ProcessError
from sigmakin.model.catalog import list_models
from sigmakin_service.madgraph.answers import CHANGING_PROGRAMS
from sigmakin_service.madgraph.edited_fortran import check_fortran
from sigmakin_service.madgraph.param_card import read_card_text, read_param_card
from sigmakin_service.madgraph.process_card import (
    Launch,
    ProcessCard,
    drops_tchannel_widths,
    read_process_card,
    release_number,
)
from sigmakin_service.madgraph.sections import section

_OWN_UFO = Path("bin/internal/ufomodel")  # its default restriction is the one that the output used
_LAST_WITH_VETO_BY_SHARES = (3, 6, 5)
_LAUNCH_FLAGS = re.compile(
    r"-f|--force|-m|--multicore|-c|--cluster|(-n|--name|--nb_core)=.*|--laststep=parton"
)


@dataclass
class Output:
    """What MadGraph's `output` makes: processes with a run card and a param card, which launches edit."""

    card: ProcessCard
    models: Path | None  # the folder that holds its model
    run_card: str | None = None  # None for the defaults of the processes
    param_card: str | None = None
    files: list[Path] = field(default_factory=list)  # that it was read from
    reweight_card: Path | None = None


def read_launches(
    path: Path, models: Path | None, warn: Callable[[str], None]
) -> list[tuple[Output, list[str]]]:
    """Each launch's output and answers. Where the file has no `launch`, there is one without answers."""
    if path.is_dir():
        return [(_folder(path, models, warn), [])]
    text = read_card_text(path, "script")
    if commands := section(text, "MG5ProcCard"):
        return [(_banner(path, text, commands, models), [])]
    if re.search(r"(?im)=\s*ebeam1\s*(!|$)|^\s*block\s+mass\b", text):
        raise InputError(f"{path} has no process; give the script or process card first, and then this card")
    card = read_process_card(text)
    if card.outputs > 1 and not card.launches:
        raise InputError(f"{path} has {card.outputs} outputs and no `launch`; launch those that you want")
    outputs: dict[object, Output] = {}
    launches = []
    for launch in card.launches or [Launch(card)]:
        _check_flags(launch.flags)
        if launch.output.processes:
            key: object = id(launch.output)
            outputs.setdefault(key, _with_model(Output(launch.output, models, files=[path]), path.parent))
        elif launch.folder and (folder := _find(launch.folder, path.parent)):
            outputs.setdefault(key := folder.resolve(), _folder(folder, models, warn))
            outputs[key].files.append(path)
        elif launch.folder:
            raise InputError(f"{path} launches {launch.folder[:80]}, which is no output and no folder")
        else:
            raise InputError(f"{path} has no process to run; expected a line such as `generate p p > t t~`")
        launches.append((outputs[key], launch.answers))
    return launches


def _check_flags(flags: list[str]) -> None:
    for word in flags:
        if not _LAUNCH_FLAGS.fullmatch(word):
            raise InputError(f"the option {word[:40]} of `launch` is not supported")


def _find(name: str, beside: Path) -> Path | None:
    """As MadGraph does, in the working directory; and else beside the script."""
    return next(
        (each for base in (Path(), beside) if (each := base / Path(name).expanduser()).is_dir()), None
    )


def _with_model(output: Output, beside: Path) -> Output:
    """A model is taken from its path if that exists here, else from `models`, else from beside the script."""
    card = output.card
    if card.model_changed_by:
        raise ModelError(
            f"`{card.model_changed_by[:100]}` is not supported; give the MadEvent folder instead"
        )
    if card.model_folder and (folder := _find(card.model_folder, beside)):
        return replace(output, models=folder)
    if card.model in list_models(output.models):
        return output
    holders = (folder for folder in (Path(), beside) if card.model in list_models(folder))
    return replace(output, models=next(holders, output.models))


def _card_of_release(text: str, release: str | None) -> ProcessCard:
    card = read_process_card(text, zero_tchannel_width=drops_tchannel_widths(release))
    for process in card.processes if release_number(release) > _LAST_WITH_VETO_BY_SHARES else ():
        if re.search(r"(?<!\$)\$(?!\$)", process.text):
            raise ProcessError(
                f"{process.text[:100]} has a single `$`, which MadGraph after 3.6.5 applies within the "
                "amplitude. sigmakin removes the resonant diagrams' share of an event, as earlier versions "
                "do; for that sample, give the process card itself, with --run-card and --param-card"
            )
    return card


def _banner(path: Path, text: str, commands: str, models: Path | None) -> Output:
    if section(text, "madspin") is not None:
        raise InputError(f"{path} has a MadSpin card: {CHANGING_PROGRAMS['madspin']}")
    run_card, param_card = section(text, "MGRunCard"), section(text, "slha")
    if not run_card or not param_card:
        raise InputError(f"the banner {path} lacks <MGRunCard> or <slha>")
    card = _card_of_release(commands, section(text, "MGVersion"))
    return _with_model(Output(card, models, run_card, param_card, [path]), path.parent)


def _folder(folder: Path, models: Path | None, warn: Callable[[str], None]) -> Output:
    files = [folder / "Cards" / f"{name}.dat" for name in ("proc_card_mg5", "run_card", "param_card")]
    if not files[0].is_file():
        raise InputError(f"{folder} is not a MadEvent folder: it has no Cards/{files[0].name}")
    for program, reason in CHANGING_PROGRAMS.items():
        if (folder / "Cards" / f"{program}_card.dat").exists():
            raise InputError(f"{folder} has Cards/{program}_card.dat: {reason}")
    check_fortran(folder, warn)
    text, version = read_card_text(files[0], "process card"), folder / "MGMEVersion.txt"
    release = read_card_text(version, "version") if version.exists() else None
    card = _card_of_release(text, release)
    card.sample_changed_by.pop("compute_widths", None)  # its result is in the folder's card
    if card.model not in list_models() or card.model_changed_by or card.model_folder:
        is_known = card.model in list_models(models) and not card.model_changed_by
        if not is_known and (folder / _OWN_UFO).is_dir():
            card, models = replace(card, model=_OWN_UFO.name), folder / _OWN_UFO.parent
    reweight_card = next(folder.glob("Cards/reweight_card.dat"), None)
    run_card, param_card = read_card_text(files[1], "run card"), read_param_card(files[2])
    return Output(card, models, run_card, param_card, files, reweight_card)
