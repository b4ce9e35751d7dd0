"""Formats whole arrays of numbers by table look-up, over ten times as fast as one `%e` at a time."""

import numpy as np

# " +1.2345678901e+02 ": MadEvent's eleven digits. The last byte is for a three-digit exponent.
REAL = np.dtype([("lead", "S4"), ("high", "S5"), ("low", "S5"), ("exponent", "S5")])

_LARGEST_EXPONENT = 308
_EXPONENTS = range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_POWERS = np.array([float(f"1e{exponent}") for exponent in _EXPONENTS])
_EXPONENT_TEXT = np.array([f"e{exponent:+03d}".ljust(5) for exponent in _EXPONENTS], "S5")
_LEAD_TEXT = np.array([f" {sign}{digit}." for sign in "+-" for digit in range(10)], "S4")
_FIVE_DIGITS = (np.indices((10,) * 5, np.uint8).reshape(5, -1).T + ord("0")).copy().view("S5").ravel()


def format_reals(values: np.ndarray, out: np.ndarray) -> None:
    """Writes finite `values` to `out`, an array of dtype REAL and the same shape."""
    size = np.abs(values, dtype=np.float64)
    exponent = np.floor(np.log10(np.where(size > 0, size, 1.0))).astype(np.intp)
    place = np.maximum(exponent + _LARGEST_EXPONENT, 0)
    digits = np.rint(size / _POWERS[place] * 1e10).astype(np.int64)
    rounded_up = digits >= 10**11
    digits[rounded_up] = 10**10
    upper = digits // 10**5
    lead = upper // 10**5
    out["lead"] = _LEAD_TEXT[lead + 10 * (values < 0)]
    out["high"] = _FIVE_DIGITS[upper - lead * 10**5]
    out["low"] = _FIVE_DIGITS[digits - upper * 10**5]
    out["exponent"] = _EXPONENT_TEXT[place + rounded_up]


def format_integers(values: np.ndarray, width: int) -> np.ndarray:
    """Each value after a space, in at least `width` characters. Few of the values may be distinct."""
    distinct = np.unique(values)
    texts = np.array([f" {value:>{width}}" for value in distinct.tolist()], "S")
    return np.strings.rjust(texts, texts.itemsize)[np.searchsorted(distinct, values)]
