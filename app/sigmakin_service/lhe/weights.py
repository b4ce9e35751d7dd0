"""The lines of an event's further weights, in the tagged style of LHEF 3.0 (arXiv:1405.1067)."""

from collections.abc import Sequence
from xml.sax.saxutils import escape

import numpy as np

from sigmakin.beams.variations import WeightGroup
from sigmakin_service.lhe.digits import REAL, format_reals

# Of the weights of a reweight card. The experiments' software looks for MadGraph's name and attribute.
CARD_GROUP = WeightGroup("mg_reweighting", "")
POLYNOMIAL_SECTION = "sigmakin_polynomial"  # the header's record of which weight is which term


def quoted(text: str) -> str:
    """As the value of an attribute. Readers that are not XML parsers need it free of either kind of quote."""
    return '"' + escape(text, {'"': "&quot;", "'": "&apos;"}) + '"'


def one_line(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def group_opening(group: WeightGroup) -> str:
    rule = f" combine={quoted(one_line(group.combine))}" * bool(group.combine)
    if group == CARD_GROUP:
        rule = ' weight_name_strategy="includeIdInWeightName"'
    return f"<weightgroup name={quoted(one_line(group.name))}{rule}>"


class WeightLines:
    def __init__(self, ids: Sequence[str]) -> None:
        openings = np.array([f"<wgt id={quoted(weight_id)}>".encode() for weight_id in ids], "S")
        self._blank = np.zeros(len(ids), [("opening", openings.dtype), ("value", REAL), ("closing", "S7")])
        self._blank["opening"] = [opening.ljust(openings.itemsize) for opening in openings]
        self._blank["closing"] = b"</wgt>\n"
        self.event_bytes = self._blank.nbytes

    def of(self, weights: np.ndarray) -> np.ndarray:
        """A line for each of the `weights`, whose shape is (events, ids)."""
        lines = np.tile(self._blank.view(np.uint8), (len(weights), 1)).view(self._blank.dtype)
        format_reals(weights, lines["value"])
        return lines


def row_texts(table: np.ndarray) -> list[bytes]:
    """The bytes of each row of an array."""
    rows = np.ascontiguousarray(table).reshape(len(table), -1)
    return rows.view(f"V{rows[0].nbytes}")[:, 0].tolist()
