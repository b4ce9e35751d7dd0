"""What a bridge tells its caller about each of its subprocesses."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Subprocess:
    pdg_ids: list[int]  # incoming particles first, in the order of `momenta`
    masses: list[float]  # GeV
    helicities: list[list[int]]  # the table that `helicity_index` points into
    good_helicities: int  # how many of those do not vanish by chirality
    color_flows: list[list[list[int]]]  # the table that `color_index` points into, as Les Houches tags
    colors: list[int] = field(default_factory=list)  # each particle's representation: 1, ±3, ±6 or 8
