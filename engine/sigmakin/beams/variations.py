"""Which variations of the scales and densities are computed: their order and names are MadGraph's."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sigmakin.beams.sets import Pdf, load_pdf
from sigmakin.beams.variation_options import DYNAMICAL_NAMES, OWN_SCALE, VARIED, VariationOptions
from sigmakin.errors import InputError

MOST_VARIATIONS = 2000


class Variation(NamedTuple):
    mur: float
    muf: float
    alps: float
    dyn: int
    pdf: Pdf | None  # None where no beam is a hadron


class WeightGroup(NamedTuple):
    name: str
    combine: str  # how its weights make an uncertainty
    comment: str = ""


class WeightDeclaration(NamedTuple):
    """What an event file's header says of one further weight."""

    id: str
    description: str = ""
    attributes: tuple[tuple[str, str], ...] = ()
    group: WeightGroup | None = None


_SCALES = WeightGroup("Central scale variation", "envelope")
_EMISSIONS = WeightGroup("Emission scale variation", "envelope")


class VariationPlan:
    """`pdf` is the member with which the events are generated. No grid is read."""

    def __init__(self, option: Mapping[str, Any], pdf: Pdf | None) -> None:
        self._options = VariationOptions.of(option)
        self._members: dict[tuple[str, int], Pdf] = {}
        self._whole_sets: set[str] = set()
        # As in `systematics`, every α_s in a ratio is the set's own, also under one of MadGraph's labels.
        self.nominal = Variation(1.0, 1.0, 1.0, OWN_SCALE, pdf and self._shared(Pdf(pdf.set, pdf.member)))
        self.variations = self._listed()
        if not self.variations:
            raise InputError("the variations vary nothing; give other factors, or leave them out")

    @functools.cached_property
    def declarations(self) -> list[WeightDeclaration]:
        numbered = enumerate(self.variations, self._options.start_id)
        declarations = [self._declared(variation, number) for number, variation in numbered]
        if len({each.id for each in declarations}) < len(declarations):
            raise InputError("weight_format gives several weights one name; add %(id)s to it")
        return declarations

    def _listed(self) -> list[Variation]:
        options = self._options
        values: dict[str, list[Any]] = {key: list(map(float, getattr(options, key))) for key in VARIED[:3]}
        values |= {"dyn": list(options.dyn), "pdf": self._named_members()}
        alone = [[key] for key in VARIED if not any(key in block for block in options.together)]
        blocks = [*options.together, *alone]
        _check_count(sum(math.prod(len(values[key]) for key in block) for block in blocks))
        combinations = (
            self.nominal._replace(**dict(zip(block, chosen, strict=True)))
            for block in blocks
            for chosen in itertools.product(*(values[key] for key in block))
        )
        variations = [each for each in combinations if each != self.nominal]
        # The nominal weight is repeated before the next member, so that the set's group is whole.
        if own := self.nominal.pdf:
            following = self.nominal._replace(pdf=self._members.get((own.name, own.member + 1)))
            if following in variations:
                variations.insert(variations.index(following), self.nominal)
        return variations

    def _named_members(self) -> list[Pdf | None]:
        own, names = self.nominal.pdf, [str(name) for name in self._options.pdf]
        _check_count(len(names))
        if own is None:
            if others := [name for name in names if name not in ("errorset", "central")]:
                raise InputError(f"the variations name the PDF {others[0]!r:.80}, but no beam is a hadron")
            return [None]
        members: list[Pdf | None] = []
        for name in names:
            name, has_member, member = name.partition("@")
            first = own if name in ("errorset", "central") else load_pdf(name)
            if has_member and not (member.isdecimal() and len(member) < 5):
                raise InputError(f"the variations name the member {member!r:.20} of {name}; give its number")
            if has_member or name == "central":
                members.append(self._shared(Pdf(first.set, first.member + int(member or 0))))
            else:
                self._whole_sets.add(first.name)
                members += map(self._shared, first.set.members())
            _check_count(len(members))
        return members

    def _shared(self, pdf: Pdf) -> Pdf:
        """One object for each member, so that equal variations compare as equal."""
        return self._members.setdefault((pdf.name, pdf.member), pdf)

    def _declared(self, variation: Variation, number: int) -> WeightDeclaration:
        mur, muf, alps, dyn, pdf = variation
        attributes = {"MUR": mur, "MUF": muf, "ALPSFACT": alps, "DYN_SCALE": dyn, "PDF": pdf.id if pdf else 0}
        values = dict(zip(VARIED, attributes.values(), strict=True)) | {"id": number, "s": " ", "n": "\n"}
        words = [
            f"MUR={mur} " * (mur != 1),
            f"MUF={muf} " * (muf != 1),
            f"alpsfact={alps} " * (alps != 1),
            f"dyn_scale_choice={DYNAMICAL_NAMES.get(dyn)} " * (dyn != OWN_SCALE),
            f"PDF={pdf.set.id} MemberID={pdf.member}" if pdf and pdf is not self.nominal.pdf else "",
        ]
        left_out = ["ALPSFACT"] * (alps == 1) + ["DYN_SCALE"] * (dyn == OWN_SCALE)
        return WeightDeclaration(
            (self._options.weight_format or "%(id)s") % values,
            self._options.weight_info % values if self._options.weight_info else "".join(words),
            tuple((name, str(value)) for name, value in attributes.items() if name not in left_out),
            self._group(variation),
        )

    def _group(self, variation: Variation) -> WeightGroup | None:
        changed = {
            key for key, one, other in zip(VARIED, variation, self.nominal, strict=True) if one != other
        }
        if changed <= {"pdf"} and variation.pdf and variation.pdf.name in self._whole_sets:
            own = variation.pdf.set
            description = own.info.text("SetDesc", "").replace("=>", ";")
            return WeightGroup(
                own.name, own.info.text("ErrorType", "unknown").lower(), f"{own.id}: {description}"
            )
        if changed == {"alps"}:
            return _EMISSIONS
        return _SCALES if changed and changed <= {"mur", "muf", "dyn"} else None


def _check_count(count: int) -> None:
    if count > MOST_VARIATIONS:
        raise InputError(f"the variations make {count} weights or more, and the limit is {MOST_VARIATIONS}")
