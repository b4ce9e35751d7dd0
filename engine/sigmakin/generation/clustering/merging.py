"""The option `merging`. Its keys have the names and the defaults of MadGraph's run card."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from sigmakin.errors import InputError
from sigmakin.generation.event_range import whole_number

_WHOLE_NUMBERS = {"ickkw": (0, 1), "asrwgtflavor": (0, 6), "sde_strategy": (1, 2)}
_CUTS = ("xqcut", "ktdurham", "ptlund")  # off unless above 0


@dataclass(frozen=True)
class Merging:
    ickkw: int = 0  # 1 for MLM
    xqcut: float = 0.0
    alpsfact: float = 1.0
    chcluster: bool = False
    pdfwgt: bool = True
    asrwgtflavor: int = 5
    clusinfo: bool = True
    ktdurham: float = 0.0
    dparameter: float = 0.4
    pdgs_for_merging_cut: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 21)
    ptlund: float = 0.0
    sde_strategy: int = 1

    @classmethod
    def parse(cls, option: object) -> "Merging":
        if option is None:
            return cls()
        if not isinstance(option, Mapping):
            raise InputError('merging must be a mapping, such as {"ickkw": 1, "xqcut": 20}')
        merging = cls(**{key: _checked(key, value) for key, value in option.items()})
        if merging.ptlund:
            raise InputError("merging: the cut ptlund is not supported; use ktdurham for CKKW-L")
        return merging

    @property
    def is_mlm(self) -> bool:
        return self.ickkw == 1

    @property
    def is_on(self) -> bool:
        return bool(self.ickkw or self.xqcut or self.ktdurham)


MERGING_KEYS = tuple(field.name for field in fields(Merging))


def _checked(key: object, value: object) -> Any:
    if key not in MERGING_KEYS:
        raise InputError(f"merging has the unknown key {key!r}; it takes {', '.join(MERGING_KEYS)}")
    subject, default = f"merging: {key}", getattr(Merging, str(key))
    if key in _WHOLE_NUMBERS:
        return whole_number(subject, value, *_WHOLE_NUMBERS[str(key)])
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise InputError(f"{subject} is {value!r}; give true or false")
        return value
    if isinstance(default, tuple):
        if not isinstance(value, list | tuple) or not all(isinstance(pdg, Integral) for pdg in value):
            raise InputError(f"{subject} is {value!r}; give a list of PDG codes")
        return tuple(sorted({abs(int(pdg)) for pdg in value}))
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{subject} is {value!r}; give a finite number")
    if key not in _CUTS and value <= 0:
        raise InputError(f"{subject} is {value!r}; give a number above 0")
    return max(float(value), 0.0)
