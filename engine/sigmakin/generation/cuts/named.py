"""The cuts that name their particles, as in {"pt_min": {"j": 20}}."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from sigmakin.errors import InputError
from sigmakin.process.syntax_legs import Vocabulary

LEG_CUTS = ("pt_min", "pt_max", "eta_max")
PAIR_CUTS = ("delta_r_min", "mass_min", "mass_max")
MASS_WINDOW, RUN_CARD = "mass_window", "run_card"
MOST_ENTRIES = 256  # of one cut

# Whom `*` or a bare number stands for: quarks up to the bottom, charged leptons, the gluon and the photon.
LIGHT = frozenset(sign * pdg for pdg in (1, 2, 3, 4, 5, 11, 13, 15, 21, 22) for sign in (1, -1))
_ADVICE = "name them or their label (a bare number means quarks up to b, charged leptons, g and a)"


@dataclass(frozen=True)
class Cut:
    name: str
    selectors: tuple[frozenset[int], ...]  # PDG codes: one set, or two for a pair
    value: float

    def legs(self, final: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """The final legs, or pairs in both orders, that the cut applies to."""
        for legs in itertools.permutations(range(len(final)), len(self.selectors)):
            if all(final[leg] in selector for leg, selector in zip(legs, self.selectors, strict=True)):
                yield from (legs, legs[::-1])


def parse_cuts(cuts: object, vocabulary: Vocabulary, finals: Sequence[Sequence[int]]) -> tuple[Cut, ...]:
    """The cuts on legs and pairs; `MassWindows` and `RunCardCuts` read the rest.

    `finals` lists each subprocess's final particles. A cut that applies to none of them is a mistake.
    """
    if cuts is None:
        return ()
    if not isinstance(cuts, Mapping):
        raise InputError('cuts must be an object such as {"pt_min": {"j": 20}, "delta_r_min": {"j j": 0.4}}')
    parsed = []
    for name, given in cuts.items():
        if name in (MASS_WINDOW, RUN_CARD):
            continue
        if name not in LEG_CUTS + PAIR_CUTS:
            names = ", ".join([*LEG_CUTS, *PAIR_CUTS, MASS_WINDOW, RUN_CARD])
            raise InputError(f"there is no cut {str(name)[:40]!r}; choose from {names}")
        for subject, key, value in cut_entries(name, given):
            number = cut_value(subject, value, "a number from 0 to 1e12")
            cut = Cut(name, named_particles(subject, key, 1 if name in LEG_CUTS else 2, vocabulary), number)
            if not any(any(cut.legs(final)) for final in finals):
                raise InputError(f"{subject} applies to none of this process's final particles; {_ADVICE}")
            parsed.append(cut)
    return tuple(parsed)


def cut_entries(name: str, given: object) -> Iterator[tuple[str, object, object]]:
    """For each entry of a cut: how an error names it, its key (None for a bare value) and its value."""
    entries: Mapping[object, object] = given if isinstance(given, Mapping) else {None: given}
    if len(entries) > MOST_ENTRIES:
        raise InputError(f"the cut {name} has {len(entries)} entries; the limit is {MOST_ENTRIES}")
    for key, value in entries.items():
        yield f"the cut {name}" + ("" if key is None else f" on {str(key)[:40]!r}"), key, value


def cut_value(subject: str, value: object, wanted: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= 1e12:  # type: ignore[operator]
        raise InputError(f"{subject} is {value!r:.40}; give {wanted}")
    return float(value)


def named_particles(
    subject: str, key: object, count: int, vocabulary: Vocabulary
) -> tuple[frozenset[int], ...]:
    """The PDG codes that each of the key's `count` words stands for."""
    if key is None:
        return (LIGHT,) * count
    words = re.sub(r"\s*\|\s*", "|", str(key)).split()
    if len(words) != count:
        wanted = "one particle or label, such as 'j'" if count == 1 else "a pair, such as 'j j' or 'e+ e-'"
        raise InputError(f"{subject} must name {wanted}; join alternatives as in 'l+|l-'")
    return tuple(
        LIGHT
        if word == "*"
        else frozenset().union(*vocabulary.group(word.replace("|", " "), f"in {subject}").values())
        for word in words
    )
