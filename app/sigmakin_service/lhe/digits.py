"""Formats whole arrays of numbers by table look-up, over ten times as fast as one `%e` at a time."""

from collections.abc import Iterable

import numpy as np

# " +1.2345678901e+02 ": MadEvent's eleven digits. The last byte is for a three-digit exponent.
# The pieces are typed as integers, which NumPy copies several times as fast as strings.
REAL = np.dtype(
    [("lead", "u4"), ("high", "u4"), ("middle", "u4"), ("low", "u2"), ("exponent", "u4"), ("last", "u1")]
)


def _pieces(texts: Iterable[str], field: str) -> np.ndarray:
    return np.frombuffer("".join(texts).encode(), REAL[field])


_LARGEST_EXPONENT = 308
_EXPONENTS = range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_POWERS = np.array([float(f"1e{exponent}") for exponent in _EXPONENTS])
_EXPONENT_TEXT = _pieces((f"e{exponent:+03d}"[:4] for exponent in _EXPONENTS), "exponent")
_LAST_TEXT = _pieces((f"e{exponent:+03d} "[4] for exponent in _EXPONENTS), "last")
_LEAD_TEXT = _pieces((f" {sign}{digit}." for sign in "+-" for digit in range(10)), "lead")
_FOUR_DIGITS = _pieces((f"{number:04d}" for number in range(10_000)), "high")
_TWO_DIGITS = _pieces((f"{number:02d}" for number in range(100)), "low")


def format_reals(values: np.ndarray, out: np.ndarray) -> None:
    """Writes finite `values` to `out`, an array of dtype REAL and the same shape."""
    size = np.abs(values, dtype=np.float64)
    exponent = np.floor(np.log10(np.where(size > 0, size, 1.0))).astype(np.intp)
    place = np.maximum(exponent + _LARGEST_EXPONENT, 0)
    digits = np.rint(size / _POWERS[place] * 1e10).astype(np.int64)
    rounded_up = digits >= 10**11
    digits[rounded_up] = 10**10
    place += rounded_up
    out["exponent"], out["last"] = _EXPONENT_TEXT.take(place), _LAST_TEXT.take(place)
    for field, table in (("low", _TWO_DIGITS), ("middle", _FOUR_DIGITS), ("high", _FOUR_DIGITS)):
        rest = digits // len(table)
        out[field], digits = table.take(digits - rest * len(table)), rest
    out["lead"] = _LEAD_TEXT.take(digits + 10 * (values < 0))


def format_integers(values: np.ndarray, width: int) -> np.ndarray:
    """Each value after a space, in at least `width` characters. Few of the values may be distinct."""
    distinct = np.unique(values)
    texts = np.array([f" {value:>{width}}" for value in distinct.tolist()], "S")
    return np.strings.rjust(texts, texts.itemsize)[np.searchsorted(distinct, values)]
