"""The grid of one member of a set, in LHAPDF's format `lhagrid1`."""

import re
from typing import NamedTuple

import numpy as np

from sigmakin.beams.info import PdfError

GLUON = 21
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)


class Grid(NamedTuple):
    x: np.ndarray
    q: np.ndarray  # GeV; a knot is repeated where one subgrid ends and the next starts
    flavours: tuple[int, ...]  # PDG codes
    values: np.ndarray  # x·f, of shape (flavours, x, q)


def split_member(text: str) -> tuple[str, str]:
    """A member's file as its own settings and its subgrids."""
    settings, *subgrids = _SEPARATOR.split(text, maxsplit=1)
    return settings, "".join(subgrids)


def read_grid(subgrids: str, owner: str) -> Grid:
    try:
        *blocks, rest = _SEPARATOR.split(_COMMENT.sub("", subgrids + "\n") if "#" in subgrids else subgrids)
        if rest.strip() or not blocks:
            raise ValueError("it does not end with the line ---")
        return _joined([_read_subgrid(block) for block in blocks])
    except ValueError as error:
        fault = str(error).partition(";")[0]  # NumPy adds advice for programmers
        raise PdfError(f"the grid of {owner} is damaged: {fault:.120}; install the set again") from error


def write_grid(grid: Grid) -> str:
    """The subgrids' text, which `read_grid` turns into the same numbers."""
    lines = []
    for knots in np.split(np.arange(len(grid.q)), np.flatnonzero(np.diff(grid.q) == 0) + 1):
        rows = grid.values[:, :, knots].reshape(len(grid.flavours), -1).T.tolist()
        for row in (grid.x.tolist(), grid.q[knots].tolist(), grid.flavours, *rows):
            lines.append(" ".join(map(repr, row)))
        lines.append("---")
    return "\n".join([*lines, ""])


def _read_subgrid(block: str) -> Grid:
    lines = block.strip().splitlines()
    if len(lines) < 4:
        raise ValueError("a subgrid has no values")
    x, q, flavours = (np.array(line.split(), float) for line in lines[:3])
    # Two numbers run together in the rows of zeros at x = 1 of some published sets, such as CT14qed.
    rows, zeros = lines[3:], " 0" * len(flavours)
    rows[-len(q) :] = [row if row.strip("0.eE+- \t") else zeros for row in rows[-len(q) :]]
    values = np.loadtxt(rows, ndmin=2)
    if values.shape != (len(x) * len(q), len(flavours)):
        raise ValueError(
            f"a subgrid has {values.size} values for {len(x)} × {len(q)} × {len(flavours)} knots"
        )
    if not all(np.isfinite(numbers).all() for numbers in (x, q, flavours, values)):
        raise ValueError("a number is not finite")
    # Published sets do repeat a knot, which then acts as the edge of a subgrid.
    if any(
        not 0 < knots[0] < knots[-1] or (np.diff(knots) < 0).any() or knots[-2] == knots[-1]
        for knots in (x, q)
    ):
        raise ValueError("a subgrid needs at least two positive, rising knots in x and in Q")
    return Grid(x, q, tuple(int(pdg) or GLUON for pdg in flavours), values.T.reshape(-1, len(x), len(q)))


def _joined(subgrids: list[Grid]) -> Grid:
    first = subgrids[0]
    if any(each.flavours != first.flavours or not np.array_equal(each.x, first.x) for each in subgrids):
        raise ValueError("its subgrids differ in their flavours or in their knots in x")
    q = np.concatenate([each.q for each in subgrids])
    if (np.diff(q) < 0).any():
        raise ValueError("its subgrids overlap in Q")
    return first._replace(q=q, values=np.concatenate([each.values for each in subgrids], axis=2))
