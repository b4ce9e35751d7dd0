"""Finds models by name: the built-in Standard Model, and the UFO folders that the operator provides."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from sigmakin.errors import ModelError, ParameterError
from sigmakin.model import standard_model
from sigmakin.model.complex_masses import (
    FIXED,
    WIDTH_SCHEMES,
    CardValues,
    with_complex_masses,
    with_masses_as_inputs,
)
from sigmakin.model.inputs import Inputs, listing
from sigmakin.model.restricted import Model
from sigmakin.model.restriction import read_restriction, restrict, with_defaults
from sigmakin.model.source import ModelSource
from sigmakin.model.ufo import folder_stamp, is_ufo, read_ufo

__all__ = ["Model", "list_models", "load_model"]

BUILT_IN = "sm"
_DEFAULT, _FULL = "default", "full"


def list_models(models: Path | None = None) -> list[str]:
    """Every name that `load_model` takes, restrictions included. Nothing is loaded."""
    names = []
    for base, folder in _folders(models).items():
        names += [base, *(f"{base}-{name}" for name in _restrictions(folder) if name != _DEFAULT)]
    return names


def load_model(name: str = BUILT_IN, models: Path | None = None, width_scheme: str = FIXED) -> Model:
    """The model `name` or `name-restriction`. A name is only ever compared with a listing, never opened."""
    if width_scheme not in WIDTH_SCHEMES:
        raise ModelError(f"width_scheme is {str(width_scheme)[:40]!r}; choose {' or '.join(WIDTH_SCHEMES)}")
    folders = _folders(models)
    bases = [base for base in folders if name == base or name.startswith(base + "-")]
    if not bases:
        raise ModelError(f"unknown model {name[:80]!r}; the models are {listing(folders, 30)}")
    base = max(bases, key=len)
    folder = folders[base]
    available = _restrictions(folder)
    default = _DEFAULT if _DEFAULT in available else _FULL
    restriction = default if name == base else name.removeprefix(base + "-")
    if restriction not in available:
        raise ModelError(
            f"model {base} has no restriction {restriction[:80]!r}; it has {listing(available, 30)}"
        )
    canonical = base if restriction == default else f"{base}-{restriction}"
    if folder is None:
        return _built_in(canonical, restriction, width_scheme)
    return _from_folder(canonical, restriction, width_scheme, folder, folder_stamp(folder))


def _folders(models: Path | None) -> dict[str, Path | None]:
    """Each model's folder. The built-in model has none, and a folder of its name takes its place."""
    found: dict[str, Path | None] = {BUILT_IN: None}
    if models is None:
        return found
    try:
        folders = sorted(Path(models).resolve().iterdir())
    except OSError as error:
        raise ModelError(f"the models folder cannot be read: {error.strerror}") from error
    return found | {folder.name: folder for folder in folders if is_ufo(folder)}


def _restrictions(folder: Path | None) -> list[str]:
    if folder is None:
        return [*standard_model.RESTRICTIONS, _FULL]
    names = {path.stem.removeprefix("restrict_") for path in folder.glob("restrict_*.dat")}
    return [*sorted(names - {_FULL}), _FULL]


@lru_cache
def _built_in(name: str, restriction: str, width_scheme: str) -> Model:
    source = standard_model.standard_model()
    values = {parameter.name: parameter.default for parameter in source.external}
    card = None if restriction == _FULL else values | standard_model.RESTRICTIONS[restriction]
    return _model(_restricted(name, source, card, width_scheme), width_scheme)


@lru_cache(maxsize=32)
def _from_folder(name: str, restriction: str, width_scheme: str, folder: Path, stamp: object) -> Model:
    """`stamp` is part of the cache's key, so that a changed folder is read again."""
    source = read_ufo(folder)
    if restriction == _FULL:
        return _model(_restricted(name, source, None, width_scheme), width_scheme)
    with _card_text(folder / f"restrict_{restriction}.dat") as text:
        inputs = _restricted(name, source, read_restriction(text, source), width_scheme)
    # MadGraph reads param_X.dat when it imports the model, and runs on a copy of paramcard_X.dat.
    for card in (folder / f"param_{restriction}.dat", folder / f"paramcard_{restriction}.dat"):
        if card.is_file():
            with _card_text(card) as text:
                inputs = with_defaults(inputs, text)
    return _model(inputs, width_scheme)


def _restricted(name: str, source: ModelSource, card: CardValues | None, width_scheme: str) -> Inputs:
    if width_scheme != FIXED:
        source, card = with_masses_as_inputs(source, card)
    return restrict(name, source, card)


def _model(inputs: Inputs, width_scheme: str) -> Model:
    return Model(inputs) if width_scheme == FIXED else Model(*with_complex_masses(inputs))


@contextmanager
def _card_text(card: Path) -> Iterator[str]:
    """The text of a card in a model's folder. A fault found in it is the model's, not the caller's."""
    try:
        yield card.read_text(encoding="utf-8", errors="replace")
    except (ParameterError, OSError) as error:
        raise ModelError(f"{card.name} of model {card.parent.name} cannot be used: {error}") from error
