"""What a bridge tells its caller about each of its subprocesses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subprocess:
    pdg_ids: list[int]  # incoming particles first, in the order of `momenta`
    masses: list[float]  # GeV
    helicities: list[list[int]]  # the table that `helicity_index` points into
    good_helicities: int  # how many of those do not vanish by chirality
    color_flows: list[list[list[int]]]  # the table that `color_index` points into, as Les Houches tags
