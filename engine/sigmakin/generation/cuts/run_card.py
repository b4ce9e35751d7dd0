"""The cuts of MadGraph's run card, under its names and with the meaning that MadEvent gives them.

MadEvent's η is the rapidity in the laboratory, also within ΔR, and its energies are those in the rest frame
of the collision. A negative maximum is no cut.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from sigmakin.errors import InputError
from sigmakin.generation.cuts.limits import CutLimits
from sigmakin.generation.cuts.named import MOST_ENTRIES, RUN_CARD

_OF_LEG = {  # the card's name, for a letter of _LETTERS and for a PDG code
    "pt_min": ("pt{}", "pt_min_pdg"),
    "pt_max": ("pt{}max", "pt_max_pdg"),
    "energy_min": ("e{}", "e_min_pdg"),
    "energy_max": ("e{}max", "e_max_pdg"),
    "rapidity_min": ("eta{}min", "eta_min_pdg"),
    "rapidity_max": ("eta{}", "eta_max_pdg"),
}
_LETTERS = "jbal"  # jets, b quarks, photons and charged leptons
_SEPARATED = ("jj", "bb", "ll", "aa", "bj", "aj", "jl", "ab", "bl", "al")
_RANKS = (1, 2, 3, 4)

# The cuts on the whole event, each with the value at which it is off.
EVENT_CUTS: dict[str, float] = {
    **dict.fromkeys(["misset", "mmnl", "htjmin", "ihtmin", "dsqrt_shat"], 0.0),
    **dict.fromkeys(["missetmax", "mmnlmax", "htjmax", "ihtmax", "dsqrt_shatmax"], -1.0),
    **{f"pt{kind}{rank}min": 0.0 for kind in "jl" for rank in _RANKS},
    **{f"pt{kind}{rank}max": -1.0 for kind in "jl" for rank in _RANKS},
    **{f"ht{rank}min": 0.0 for rank in _RANKS[1:]},
    **{f"ht{rank}max": -1.0 for rank in _RANKS[1:]},
    **dict.fromkeys(["ptheavy", "xptj", "xptb", "xpta", "xptl", "xetamin", "deltaeta", "ptgmin"], 0.0),
}
EVENT_SETTINGS: dict[str, float] = {"cutuse": 0, "r0gamma": 0.4, "xn": 1.0, "epsgamma": 1.0, "isoem": True}
RUN_CARD_CUTS: dict[str, Any] = {
    **{
        pattern.format(letter): 0.0 if limit.endswith("min") else -1.0
        for limit, (pattern, _) in _OF_LEG.items()
        for letter in _LETTERS
    },
    **{name: {} for name in (*(by_pdg for _, by_pdg in _OF_LEG.values()), "mxx_min_pdg")},
    "mxx_only_part_antipart": {},
    **{f"dr{pair}{end}": -1.0 if end else 0.0 for pair in _SEPARATED for end in ("", "max")},
    **{f"mm{letter * 2}{end}": -1.0 if end else 0.0 for letter in _LETTERS for end in ("", "max")},
    **{"ptllmin": 0.0, "ptllmax": -1.0, "bwcutoff": 15.0, "maxjetflavor": 4, "cut_decays": False},
    **EVENT_CUTS,
    **EVENT_SETTINGS,
}
_UNCUT_MASS, _HEAVY_MASS = 20.0, 10.0  # GeV


class LegKinds(NamedTuple):
    """The final legs of each kind, as bits."""

    j: int
    b: int
    a: int
    l: int  # noqa: E741
    neutrinos: int
    heavy: int


@dataclass(frozen=True)
class RunCardCuts:
    """Holds only what differs from RUN_CARD_CUTS. A cut by PDG code is a tuple of pairs."""

    given: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def parse(cls, cuts: object) -> "RunCardCuts":
        given = cuts.get(RUN_CARD, {}) if isinstance(cuts, Mapping) else {}
        if not isinstance(given, Mapping):
            raise InputError(f'the cuts\' {RUN_CARD} must be an object such as {{"ptj": 20, "etaj": 5}}')
        values = {name: _checked(name, value) for name, value in given.items()}
        return cls(
            tuple(sorted(item for item in values.items() if item[1] not in ((), RUN_CARD_CUTS[item[0]])))
        )

    @cached_property
    def _values(self) -> dict[str, Any]:
        return RUN_CARD_CUTS | {name: dict(v) if isinstance(v, tuple) else v for name, v in self.given}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    @property
    def event_cuts(self) -> tuple[str, ...]:
        """Those that are on."""
        return tuple(name for name, value in self.given if name in EVENT_CUTS and value >= 0)

    def kinds(self, final: Sequence[int], masses: Sequence[float]) -> LegKinds:
        jets = {21, *range(1, self["maxjetflavor"] + 1)}
        codes = jets, {1, 2, 3, 4, 5} - jets, {22}, {11, 13, 15}, {12, 14, 16}
        by_code = (sum(1 << leg for leg, pdg in enumerate(final) if abs(pdg) in own) for own in codes)
        heavy = sum(1 << leg for leg, mass in enumerate(masses) if mass > _HEAVY_MASS)
        return LegKinds._make([*by_code, heavy])

    def apply(self, limits: CutLimits, masses: Sequence[float], decay_products: int) -> None:
        """Tightens the limits. `decay_products` has a bit for each leg that a decay chain makes."""
        final, kinds = limits.final, self.kinds(limits.final, masses)
        legs = range(len(final))
        letters = ["".join(each for each in _LETTERS if getattr(kinds, each) >> leg & 1) for leg in legs]
        is_cut = [self["cut_decays"] or not decay_products >> leg & 1 for leg in legs]
        cut_as = [letters[leg] if is_cut[leg] and masses[leg] <= _UNCUT_MASS else "" for leg in legs]

        def limit(name: str, own: tuple[int, ...], value: float) -> None:
            if not any(masses[leg] for leg in own):
                name = {"rapidity_max": "eta_max", "separation_min": "delta_r_min"}.get(name, name)
            if value >= 0:
                limits.tighten(name, own, value)

        for leg in legs:
            pdg = abs(final[leg])
            # Any cut by PDG code replaces all those of the leg's kind.
            has_own = is_cut[leg] and any(pdg in self[by_pdg] for _, by_pdg in _OF_LEG.values())
            has_own |= is_cut[leg] and pdg in self["mxx_min_pdg"]
            for name, (pattern, by_pdg) in _OF_LEG.items():
                if has_own or cut_as[leg]:
                    limit(
                        name,
                        (leg,),
                        self[by_pdg].get(pdg, -1) if has_own else self[pattern.format(cut_as[leg])],
                    )
        for pair in itertools.combinations(legs, 2):
            one, other = pair
            both = cut_as[one] + cut_as[other]
            is_opposite = final[one] == -final[other]
            for name in {both, both[::-1]}.intersection(_SEPARATED):
                limit("separation_min", pair, self[f"dr{name}"])
                limit("separation_max", pair, self[f"dr{name}max"])
            has_mass_cut = both in ("jj", "bb", "aa") or (both == "ll" and is_opposite)
            lowest, highest = (self[f"mm{both}"], self[f"mm{both}max"]) if has_mass_cut else (0, -1)
            if is_cut[one] and is_cut[other]:
                lowest = self._mass_by_pdg(final[one], final[other], lowest)
            is_gap = lowest > highest >= 0  # MadEvent then leaves out the masses in between
            limit("gap_min" if is_gap else "mass_min", pair, lowest)
            limit("gap_max" if is_gap else "mass_max", pair, highest)
            bits = 1 << one | 1 << other
            if bits & (kinds.l | kinds.neutrinos) == bits and (bits & kinds.neutrinos or is_opposite):
                limit("pair_pt_min", pair, self["ptllmin"])
                limit("pair_pt_max", pair, self["ptllmax"])
        self._imply(limits, kinds)

    def _mass_by_pdg(self, one: int, other: int, otherwise: float) -> float:
        only = self["mxx_only_part_antipart"]
        applies = one == -other if only.get(abs(one), only.get(0, False)) else abs(one) == abs(other)
        return self["mxx_min_pdg"].get(abs(one), otherwise) if applies else otherwise

    def _imply(self, limits: CutLimits, kinds: LegKinds) -> None:
        """What the cuts on the whole event mean for single legs and pairs.

        Phase space then keeps within them, and the check of divergences knows of them.
        """
        legs = range(len(limits.final))

        def members(bits: int) -> tuple[int, ...]:
            return tuple(leg for leg in legs if bits >> leg & 1)

        def all_above(bits: int, *names: str) -> None:
            for leg, name in itertools.product(members(bits), names):
                limits.tighten("pt_min", (leg,), self[name])

        for letter in "jl":
            bits = getattr(kinds, letter)
            if bits.bit_count() in _RANKS and (letter == "l" or not self["cutuse"] or bits.bit_count() == 1):
                all_above(bits, f"pt{letter}{bits.bit_count()}min")
        alone = [(getattr(kinds, letter), f"xpt{letter}") for letter in _LETTERS]
        alone += [(kinds.j, "htjmin"), (kinds.j | kinds.b, "ihtmin"), (kinds.heavy, "ptheavy")]
        for bits, name in (*alone, (kinds.neutrinos, "misset")):
            all_above(bits if bits.bit_count() == 1 else 0, name)
        all_above(kinds.a, "ptgmin")
        if len(leptons := members(kinds.l | kinds.neutrinos)) == 2:
            limits.tighten("mass_min", leptons, self["mmnl"])
            limits.tighten("mass_max", leptons, self["mmnlmax"] if self["mmnlmax"] >= 0 else math.inf)
        if len(neutrinos := members(kinds.neutrinos)) == 2:
            limits.tighten("pair_pt_min", neutrinos, self["misset"])
        if len(legs) == 2 and (hardest := limits.pt_min.max()):
            limits.pt_min[:] = hardest
        for leg in legs if len(legs) == 3 else ():  # one leg balances the other two
            limits.tighten("pt_min", (leg,), limits.pair_pt_min[(leg + 1) % 3, (leg + 2) % 3])
        if self["ptgmin"] > 0 and self["r0gamma"] > 0 and (self["xn"] or not self["epsgamma"]):
            partners = members(kinds.j | (kinds.l | kinds.a if self["isoem"] else 0))
            for photon, partner in itertools.product(members(kinds.a), partners):
                limits.isolated[photon, partner] = limits.isolated[partner, photon] = True
        limits.least_energy = max(self[name] for name in ("dsqrt_shat", "htjmin", "ihtmin", "mmnl"))
        limits.most_energy = self["dsqrt_shatmax"] if self["dsqrt_shatmax"] >= 0 else math.inf


def _checked(name: object, value: object) -> Any:
    if name not in RUN_CARD_CUTS:
        raise InputError(f"the run card has no cut {str(name)[:40]!r}; its names are in lower case, as 'ptj'")
    off = RUN_CARD_CUTS[str(name)]
    if isinstance(off, dict):
        if not isinstance(value, Mapping) or len(value) > MOST_ENTRIES:
            raise InputError(f'the cut {name} is {value!r:.40}; give values by PDG code, as in {{"6": 50}}')
        like = False if name == "mxx_only_part_antipart" else 0.0
        return tuple(sorted({_code(name, key): _like(like, name, own) for key, own in value.items()}.items()))
    value = _like(off, name, value)
    ranges = {"maxjetflavor": (0, 6), "cutuse": (0, 1), "r0gamma": (0, math.pi), "bwcutoff": (1e-12, 1e12)}
    lowest, highest = ranges.get(str(name), (-math.inf, math.inf))
    if not lowest <= value <= highest:
        raise InputError(f"the cut {name} is {value}; give a number from {lowest:g} to {highest:g}")
    return value


def _code(name: object, key: object) -> int:
    """0 stands for the key "default"."""
    if key == "default" and name == "mxx_only_part_antipart":
        return 0
    if not (text := str(key)).isdecimal() or len(text) > 10 or not int(text):
        raise InputError(f"the cut {name} has the key {key!r:.40}; give a positive PDG code")
    return int(text)


def _like(example: object, name: object, value: object) -> Any:
    if isinstance(example, bool):
        if not isinstance(value, bool):
            raise InputError(f"the cut {name} is {value!r:.40}; give true or false")
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) <= 1e12:  # type: ignore[operator]
        raise InputError(f"the cut {name} is {value!r:.40}; give a number from -1e12 to 1e12")
    if isinstance(example, int) and value % 1:
        raise InputError(f"the cut {name} is {value}; give a whole number")
    return int(float(value)) if isinstance(example, int) else float(value)
