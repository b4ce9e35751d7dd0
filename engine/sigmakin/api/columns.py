"""The columns that a batch may have beside `momenta`.

The library's checks, the validation kernel, the Arrow codec and the OpenAPI contract all follow this table.
"""

import math
from typing import NamedTuple

import numpy as np


class Column(NamedTuple):
    """One number for each event, or an array of them."""

    name: str
    description: str
    accepted: str  # completes an error message that ends "...; give "
    lowest: float = 0.0
    beyond: float = math.inf  # a valid number is below this
    indexes: str | None = None  # for a whole number, the table that it points into
    needs: str | None = None  # the output of an observable that `sequence` must compute for this column
    fills: str | None = None  # the field of `Evaluation` that reports the choice made with this column
    in_unweight: bool = True
    shape: tuple[int, ...] = ()  # for one event

    @property
    def is_index(self) -> bool:
        return self.indexes is not None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_index else np.float64)


def _random_number(name: str, purpose: str) -> Column:
    return Column(name, f"Uniform in [0, 1); {purpose}.", "a number in [0, 1)", beyond=1.0)


_COUPLING = "a finite number that is not negative"
_CHANNEL = "the 0-based index of one of the subprocess's channels"

# A row with several faults reports the first in this order.
_TABLE = (
    Column(
        "weight",
        "The generator's factor. Default: 1. A row of weight 0 is not validated or evaluated.",
        "a finite number",
        lowest=float(np.finfo(np.float64).min),
    ),
    Column(
        "subprocess",
        "Index into `subprocesses`. Required when there are several.",
        "an index from 0 to {last_subprocess}",
        indexes="subprocesses",
    ),
    Column("alpha_s", "The strong coupling. Default: the card's.", _COUPLING),
    Column("gs", "sqrt(4π alpha_s), instead of `alpha_s`.", _COUPLING),
    _random_number("rndhel", "chooses the helicity")._replace(needs="helicity_me", fills="helicity_index"),
    _random_number("rndcol", "chooses the colour flow")._replace(needs="flow_me", fills="color_index"),
    _random_number("rndacc", "decides acceptance"),
    _random_number("rnddiagram", "chooses a channel by its share of `amp2`")._replace(
        needs="amp2", fills="diagram_index", in_unweight=False
    ),
    Column(
        "channel",
        "Multiplies `me` by this channel's share of `amp2`, and restricts the colour choice.",
        _CHANNEL,
        indexes="channels",
        needs="amp2",
    ),
    Column("color_channel", "Replaces `channel` for the colour choice.", _CHANNEL, indexes="channels"),
    Column(
        "helicity",
        "Index into the subprocess's `helicities`: `me` is that helicity's term alone. −1 keeps the sum.",
        "the 0-based index of one of the subprocess's helicities, or -1 for their sum",
        lowest=-1,
        indexes="helicities",
        needs="helicity_me",
        in_unweight=False,
    ),
    Column(
        "spin_leg",
        "The 0-based position of a gluon or photon whose polarisation `spin_vector` replaces. −1 for none.",
        "the 0-based position of a gluon or photon that is not polarised, or -1 for none",
        lowest=-1,
        indexes="spin_legs",
        in_unweight=False,
    ),
    Column(
        "spin_vector",
        "A real four-vector (t, x, y, z), orthogonal to the momentum of `spin_leg`.",
        "four finite numbers (t, x, y, z) whose Minkowski product with the momentum of spin_leg is 0",
        lowest=float(np.finfo(np.float64).min),
        in_unweight=False,
        shape=(4,),
    ),
)
COLUMNS = {column.name: column for column in _TABLE}
