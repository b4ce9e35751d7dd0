"""Tables of text for the terminal."""

from collections.abc import Sequence
from itertools import zip_longest

_GAP = "  "


def format_table(rows: Sequence[Sequence[str]], align: str = "<>", widths: Sequence[int] = ()) -> str:
    """One line for each row, with every column as wide as its widest cell.

    `align` has < (left) or > (right) for each column, and its last character serves all further columns.
    `widths` are the least widths. They keep a table straight that is printed a row at a time.
    """
    needed = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    formats = [
        f"{align[min(column, len(align) - 1)]}{max(pair)}"
        for column, pair in enumerate(zip_longest(needed, widths, fillvalue=0))
    ]
    return "\n".join(_GAP.join(map(format, row, formats)).rstrip() for row in rows)
