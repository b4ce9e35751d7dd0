"""The particles of a process line: names, PDG codes, labels, repeats and polarisations."""

import difflib
import re
from collections.abc import Mapping, Sequence

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import Model
from sigmakin.model.inputs import listing
from sigmakin.model.model import FERMION, SCALAR, VECTOR
from sigmakin.model.names import all_particles
from sigmakin.process.definition import LONGITUDINAL, TRANSVERSE, LegChoice

MAX_LABELS = 64
MAX_LABEL_MEMBERS = 256

_LABEL_NAME = re.compile(r"[a-z][a-z0-9_+~-]{0,31}")
_PDG_CODE = re.compile(r"[+-]?[0-9]{1,10}")
_LEG = re.compile(r"\s*([^\s{}]+)(?:\s*\{([^{}]*)\})?\s*")
_HELICITY = re.compile(r"[+-]?[0-9]|\S")
_HELICITIES = {"t": (1, -1), "0": (0,)} | dict.fromkeys(("r", "+", "+1", "1"), (1,))
_HELICITIES |= dict.fromkeys(("l", "-", "-1"), (-1,))
_HELICITIES |= {mark: (int(mark),) for mark in ("2", "+2", "-2", "3", "+3", "-3")}
_MARKS = {-1: "L", 0: "0", 1: "R"}


class Vocabulary:
    """Resolves names in one model, with the user's labels on top of the model's own."""

    def __init__(self, model: Model, labels: Mapping[str, Sequence[str]]) -> None:
        self.model = model
        self._particles = model.interactions.particles
        self._labels = dict(model.labels)
        if "all" not in model.pdg_by_name:
            self._labels["all"] = all_particles(self._particles)
        if len(labels) > MAX_LABELS:
            raise ProcessError(f"there are {len(labels)} labels; the limit is {MAX_LABELS}")
        if len({label.lower() for label in labels}) < len(labels):
            raise ProcessError("two labels differ only by letter case, which does not count; rename one")
        # Members are read before any label is defined, so that the order of a JSON object cannot matter.
        self._labels |= {label.lower(): self._members(label, members) for label, members in labels.items()}

    def legs(self, text: str) -> list[tuple[LegChoice, str]]:
        """Each leg with its canonical spelling."""
        legs = []
        position = 0
        while position < len(text):
            match = _LEG.match(text, position)
            if not match:
                raise ProcessError(
                    f"cannot read {text.strip()!r}; a polarisation looks like w+{{0}} or t{{R}}"
                )
            position = match.end()
            word, repeats = match[1], 1
            if word[0] in "123456789" and not _PDG_CODE.fullmatch(word) and not self._find(word):
                word, repeats = word[1:], int(word[0])
                if word[0].isdigit():
                    raise ProcessError(f"cannot read {match[1]!r}; a repeat count is one digit, as in 3j")
            name, members = self._resolve(word)
            helicities = None if match[2] is None else self._helicities(match[2], name, members)
            spelling = name + self._polarisation_text(helicities, members)
            legs += [(LegChoice(members, helicities), spelling)] * repeats
        return legs

    def group(self, text: str, place: str) -> dict[str, tuple[int, ...]]:
        """The particles of an exclusion, by canonical name."""
        if not text.strip() or re.search(r"[{}|]", text):
            raise ProcessError(f"expected particle names {place}, with no polarisation and no '|'")
        return dict(map(self._resolve, text.split()))

    def alternatives(self, text: str) -> dict[str, tuple[int, ...]]:
        """The sets of required s-channels, of which a diagram needs one, by canonical spelling."""
        found = {}
        for alternative in text.split("|"):
            group = dict(sorted(self.group(alternative, "as required s-channels").items()))
            for name, members in group.items():
                if len(members) > 1:
                    raise ProcessError(
                        f"the label {name} is ambiguous as a required s-channel; write 'a | b' for "
                        "either particle, or 'a b' for both"
                    )
            found[" ".join(group)] = tuple(dict.fromkeys(members[0] for members in group.values()))
        return dict(sorted(found.items()))

    def _members(self, label: str, members: Sequence[str]) -> tuple[int, ...]:
        if not _LABEL_NAME.fullmatch(label.lower()):
            raise ProcessError(
                f"the label {label[:40]!r} must be a letter and at most 31 more letters, digits or _ + - ~"
            )
        if label.lower() in self.model.pdg_by_name:
            raise ProcessError(f"the label {label!r} is a particle of model {self.model.name}; rename it")
        if isinstance(members, str) or not 0 < len(members) <= MAX_LABEL_MEMBERS:
            raise ProcessError(f"the label {label!r} must be a list of 1 to {MAX_LABEL_MEMBERS} particles")
        return tuple(dict.fromkeys(pdg for name in members for pdg in self._resolve(str(name).strip())[1]))

    def _find(self, word: str) -> tuple[str, tuple[int, ...]] | None:
        names = self.model.pdg_by_name
        pdg = int(word) if _PDG_CODE.fullmatch(word) else names.get(word, names.get(word.lower()))
        if word.lower() in self._labels:
            return word.lower(), self._labels[word.lower()]
        return (self._particles[pdg].name, (pdg,)) if pdg is not None and pdg in self._particles else None

    def _resolve(self, word: str) -> tuple[str, tuple[int, ...]]:
        if found := self._find(word):
            return found
        names = [*(particle.name for particle in self._particles.values()), *self._labels]
        close = difflib.get_close_matches(word[:40].lower(), names)
        raise ProcessError(
            f"model {self.model.name} has no particle or label {word[:40]!r}; names are separated by spaces, "
            + (f"and the closest are {' '.join(close)}" if close else f"and they are {listing(names, 40)}")
        )

    def _helicities(self, text: str, name: str, members: Sequence[int]) -> tuple[int, ...]:
        subject = f"the polarisation {name}{{{text}}}"
        marks = _HELICITY.findall(text.replace(",", " ").lower())
        if "a" in marks:
            raise ProcessError(f"{subject} is not supported: auxiliary polarisations are not physical")
        if not marks or any(mark not in _HELICITIES for mark in marks):
            raise ProcessError(
                f"cannot read {subject}; expected L or -, R or +, for a vector T or 0, "
                "and for a higher spin a number such as -2"
            )
        helicities = tuple(helicity for mark in marks for helicity in _HELICITIES[mark])
        if len(set(helicities)) < len(helicities):
            raise ProcessError(f"{subject} names a helicity twice")
        for particle in (self._particles[pdg] for pdg in members):
            if particle.spin == SCALAR:
                raise ProcessError(f"{subject} is impossible: {particle.name} is a scalar")
            if "t" in marks and particle.spin != VECTOR:
                raise ProcessError(f"{subject} is impossible: only a vector is transverse; use L or R")
            if 0 in helicities and 0 not in particle.helicities:
                raise ProcessError(f"{subject} is impossible: only a massive vector or tensor has helicity 0")
            if not set(helicities) <= set(particle.helicities):
                possible = listing(f"{helicity:+d}" for helicity in particle.helicities)
                raise ProcessError(f"{subject} is impossible: {particle.name} has the helicities {possible}")
        return helicities

    def _polarisation_text(self, helicities: tuple[int, ...] | None, members: Sequence[int]) -> str:
        if helicities is None:
            return ""
        letters = "".join(_MARKS.get(helicity, f"{helicity:+d}") for helicity in helicities)
        if all(self._particles[pdg].spin == VECTOR for pdg in members):
            letters = letters.replace("RL", "T")
        return "{" + letters + "}"


def check_polarisations(final: Sequence[LegChoice], model: Model) -> None:
    """Identical particles must have equal or disjoint polarisations, or no symmetry factor is right."""
    seen: dict[int, set[frozenset[int]]] = {}
    for leg in set(final):
        helicities = frozenset(leg.helicities or range(-3, 4))
        for pdg in leg.pdg_ids:
            others = seen.setdefault(pdg, set())
            if any(other != helicities and other & helicities for other in others):
                raise ProcessError(
                    f"two final {model.interactions.particles[pdg].name} have overlapping polarisations, "
                    "which is ambiguous; make them equal or disjoint, as in z{T} z{T} or z{T} z{0}"
                )
            others.add(helicities)


def check_resonances(final: Sequence[LegChoice], parent: LegChoice, model: Model) -> None:
    """A particle that decays takes only the polarisations whose values MadGraph confirms."""
    particles = model.interactions.particles
    if parent.helicities:
        raise ProcessError(
            f"the polarisation of {particles[parent.pdg_ids[0]].name} belongs where it is produced, and not "
            "in its decay, as in 'g g > t{R} t~, t > b w+'"
        )
    for leg in final:
        for particle in (particles[pdg] for pdg in leg.pdg_ids if leg.helicities and pdg in parent.pdg_ids):
            allowed = (LONGITUDINAL, TRANSVERSE) if particle.spin == VECTOR else ((-1,), (1,))
            is_covered = particle.spin == VECTOR or (
                particle.spin == FERMION and particle.pdg != particle.anti
            )
            if model.interactions.propagator(particle, has_width=True):
                raise ProcessError(f"{particle.name} has a custom propagator, and so cannot be polarised")
            if particle.mass is None or not is_covered or tuple(sorted(leg.helicities or ())) not in allowed:
                raise ProcessError(
                    f"this polarisation of a particle that decays ({particle.name}) is not supported; "
                    "a massive vector takes {0} or {T}, and a massive Dirac fermion {L} or {R}"
                )
