"""Sets of parton densities and their members, by name, by LHAPDF id or by MadGraph's label."""

import difflib
import functools
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sigmakin.beams import catalog, toy
from sigmakin.beams.coupling import coupling_table, madevent_coupling
from sigmakin.beams.density import ABSENT, density_table
from sigmakin.beams.grid import GLUON, Grid, read_grid, split_member
from sigmakin.beams.info import DEFAULTS, Info, PdfError, read_settings
from sigmakin.beams.labels import BUILT_IN

PROTON = 2212
SET_NAME = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)  # of a set that can be fetched
_SELF_CONJUGATE = (GLUON, 22)
_SPELLING = re.compile(r"(?P<id>[0-9]{1,9})|(?P<name>[^/]{1,200})(/(?P<member>[0-9]{1,4}))?")
_ABOVE_ALL_THRESHOLDS = 200.0  # GeV; subgrids meet at the masses of the quarks
_MOST_MEMBERS = 10_000  # a member's file has four digits in its name
_AFFECTS_NUMBERS = re.compile(
    r"AlphaS_\w+|(Inter|Extra)polator|ForcePositive|Particle|FlavorScheme|NumFlavors|Threshold\w+|M[A-Z][a-z]*"
)


class _Member(NamedTuple):
    info: Info  # with what it inherits
    flavours: tuple[int, ...]
    table: np.ndarray
    digest: str


class PdfSet:
    """Without a `folder`, it is the toy."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self.name, self.folder = name, folder
        if folder is None:
            self.info = Info(name, DEFAULTS | toy.toy_settings())
        else:
            own = read_settings(catalog.read_text(folder / f"{name}.info"))
            self.info = Info(name, catalog.inherited_settings() | own)
        self.size = self.info.integer("NumMembers")
        if not 0 < self.size <= _MOST_MEMBERS:
            raise self.info.refusal("NumMembers", f"it must be from 1 to {_MOST_MEMBERS}")

    @functools.cached_property
    def id(self) -> int:
        """That of its first member, or 0 if it has none."""
        if "SetIndex" in self.info and self.info.integer("SetIndex") > 0:
            return self.info.integer("SetIndex")
        return next((first for first, name in catalog.indexed_names().items() if name == self.name), 0)

    def members(self) -> list["Pdf"]:
        return [Pdf(self, member) for member in range(self.size)]


class Pdf:
    """One member of a set. Its grid is read when it is first needed."""

    def __init__(self, set: PdfSet, member: int, built_in: str | None = None) -> None:
        if member >= set.size:
            raise PdfError(f"the PDF set {set.name} has no member {member}; the last is {set.size - 1}")
        self.set, self.name, self.member, self._built_in = set, set.name, member, built_in
        self.label = built_in or f"{set.name}/{member}"  # by which `load_pdf` finds it again

    @property
    def id(self) -> int:
        return self.set.id and self.set.id + self.member

    @property
    def flavours(self) -> tuple[int, ...]:
        return self._member.flavours

    @property
    def table(self) -> np.ndarray:
        """For `DensityPoint`."""
        return self._member.table

    @functools.cached_property
    def coupling(self) -> np.ndarray:
        """For `alpha_s`."""
        if self._built_in:
            return madevent_coupling(BUILT_IN[self._built_in].alpha_s, BUILT_IN[self._built_in].loops)
        return coupling_table(self._member.info)

    @functools.cached_property
    def digest(self) -> str:
        """Equal wherever the same numbers and settings are installed, whatever the machine."""
        return hashlib.sha256(f"{self._member.digest} {self._built_in}".encode()).hexdigest()[:32]

    def column(self, pdg: int, beam: int = PROTON) -> int:
        """What `DensityPoint.xf` takes for this parton of the `beam` particle."""
        own = self._particle
        if abs(beam) != abs(own):
            raise self._member.info.refusal("Particle", f"the beam is of particle {beam}")
        pdg = pdg if beam == own or pdg in _SELF_CONJUGATE else -pdg
        return self.flavours.index(pdg) if pdg in self.flavours else ABSENT

    @functools.cached_property
    def _particle(self) -> int:
        return self._member.info.integer("Particle", PROTON)

    @functools.cached_property
    def _member(self) -> _Member:
        settings = tuple(self.set.info.settings.items())
        if self.set.folder is None:
            return _load(self.label, settings, self.member)
        path = self.set.folder / f"{self.name}_{self.member:04d}.dat"
        if not path.is_file():
            raise PdfError(f"the PDF set {self.name} lacks its file {path.name}; install the set again")
        status = path.stat()
        return _load(f"{self.name}/{self.member}", settings, path, (status.st_mtime_ns, status.st_size))


def load_pdf(spec: str | int) -> Pdf:
    """`spec` is an LHAPDF id, NAME, NAME/MEMBER or one of MadGraph's labels."""
    spelling = _SPELLING.fullmatch(str(spec).strip()) if type(spec) in (str, int) else None
    if not spelling:
        raise PdfError(f"the PDF is {spec!r:.80}; give an LHAPDF id, the name of a set, or NAME/MEMBER")
    if spelling["id"]:
        return _by_id(int(spelling["id"]))
    if spelling[0] in BUILT_IN:
        return Pdf(load_set(BUILT_IN[spelling[0]].name), 0, built_in=spelling[0])
    return Pdf(load_set(spelling["name"]), int(spelling["member"] or 0))


def load_set(name: str) -> PdfSet:
    if name == toy.NAME:
        return PdfSet(name, None)
    if not (folder := catalog.installed(only=name).get(name)):
        similar = difflib.get_close_matches(name, catalog.installed(), n=1, cutoff=0.8)
        hint = f" (but {similar[0]} is)" if similar else ""
        raise _missing(f"the PDF set {name!r} is not installed{hint}", name)
    return PdfSet(folder.name, folder)


def installed_sets() -> Iterator[PdfSet]:
    """One whose settings cannot be read is left out, so that it does not keep the others from use."""
    for name, folder in catalog.installed().items():
        with suppress(PdfError):
            each = PdfSet(name, folder)
            _ = each.id  # it may be damaged too
            yield each


def _by_id(number: int) -> Pdf:
    """An index decides, as in LHAPDF. Where there is none or it is too old, the sets' own ids serve."""
    names = {each.id: each.name for each in BUILT_IN.values()} | catalog.indexed_names()
    first = max((each for each in names if each <= number), default=0)
    if first and catalog.installed(only=names[first]):
        indexed = load_set(names[first])
        if number - first < indexed.size:
            return Pdf(indexed, number - first)
    holders = [each for each in installed_sets() if 0 < each.id <= number < each.id + each.size]
    if len(holders) > 1:
        raise PdfError(f"both {holders[0].name} and {holders[1].name} have the id {number}; give a name")
    if not holders:
        known = f" ({names[number]})" if number in names else ""
        raise _missing(f"no installed PDF set has the id {number}{known}", names.get(number, str(number)))
    return Pdf(holders[0], number - holders[0].id)


def _missing(fault: str, wanted: str) -> PdfError:
    name = wanted if SET_NAME.fullmatch(wanted) else "NAME"
    return PdfError(
        f"{fault}; run `sigmakin pdf install {name}`, or put the set's folder in a folder that "
        "LHAPDF_DATA_PATH names, on each machine that generates events"
    )


@functools.lru_cache(maxsize=256)
def _load(
    owner: str, inherited: tuple[tuple[str, str], ...], source: Path | int, version: object = None
) -> _Member:
    """`source` is a member of the toy, or a file, which is read again when its `version` changes."""
    if isinstance(source, int):
        info, grid = Info(owner, dict(inherited)), toy.toy_grid(source)
    else:
        own, subgrids = split_member(catalog.read_text(source))
        info, grid = Info(owner, dict(inherited) | read_settings(own)), read_grid(subgrids, owner)
    # Such a file ends as a whole one does, if it was cut between two subgrids.
    if grid.q[-1] < min(_ABOVE_ALL_THRESHOLDS, info.number("QMax", 0) / 2):
        raise PdfError(f"the grid of {owner} is damaged: it ends far below its QMax; install the set again")
    if sorted(int(pdg) or GLUON for pdg in info.numbers("Flavors")) != sorted(grid.flavours):
        raise info.refusal("Flavors", f"its grid has {list(grid.flavours)}")
    return _Member(info, grid.flavours, density_table(grid, info), _digest(grid, info))


def _digest(grid: Grid, info: Info) -> str:
    """Of what was read, since the logarithms in a table may differ in their last bit between machines."""
    settings = sorted(item for item in info.settings.items() if _AFFECTS_NUMBERS.fullmatch(item[0]))
    digest = hashlib.sha256(repr((grid.flavours, grid.values.shape, settings)).encode())
    for numbers in (grid.x, grid.q, grid.values):
        digest.update(numbers.astype("<f8").tobytes())
    return digest.hexdigest()
