"""`log` and `exp` for vectors of floats, as LLVM assembly. The C library would take one lane at a time.

Both are good to about 1e-6 of their result. Subnormal numbers count as zero, and `exp` overflows from 2¹²⁷.
"""

import math
import struct
from collections.abc import Sequence

import numpy as np

NAMES = ("log", "exp")
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_SMALLEST = float(np.finfo(np.float32).tiny)


def definition(name: str, lanes: int) -> tuple[str, str]:
    """The function's symbol and its text."""
    writer, symbol = _Writer(lanes), f"{name}.{lanes}.floats"
    result = _log(writer, "%x") if name == "log" else _exp(writer, "%x")
    head = f"define internal {writer.reals} @{symbol}({writer.reals} %x) #0 {{"
    return symbol, "\n".join([head, *writer.lines, f"ret {writer.reals} {result}", "}"])


def real_literal(number: float) -> str:
    """LLVM spells even a float with the bits of a double."""
    return "0x" + struct.pack(">d", number).hex()


class _Writer:
    """An operand is the name of a value, or a number for all lanes."""

    def __init__(self, lanes: int) -> None:
        self.reals, self.integers, self._lanes = f"<{lanes} x float>", f"<{lanes} x i32>", lanes
        self.lines: list[str] = []

    def binary(self, operation: str, first: str | float, second: str | float) -> str:
        kind = self.reals if operation.startswith("f") else self.integers
        return self._let(f"{operation} {kind} {self._operand(first)}, {self._operand(second)}")

    def convert(self, operation: str, value: str, to_real: bool) -> str:
        given, wanted = (self.integers, self.reals) if to_real else (self.reals, self.integers)
        return self._let(f"{operation} {given} {value} to {wanted}")

    def select(self, condition: str, if_true: str | float, if_false: str | float) -> str:
        choices = ", ".join(f"{self.reals} {self._operand(each)}" for each in (if_true, if_false))
        return self._let(f"select <{self._lanes} x i1> {condition}, {choices}")

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """From the constant term up."""
        total = self._operand(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.binary("fadd", self.binary("fmul", total, x), coefficient)
        return total

    def _let(self, expression: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {expression}")
        return f"%v{len(self.lines) - 1}"

    def _operand(self, value: str | float) -> str:
        if isinstance(value, str):
            return value
        element = (
            f"i32 {value}" if isinstance(value, int) else f"float {real_literal(float(np.float32(value)))}"
        )
        return f"<{', '.join([element] * self._lanes)}>"


def _log(writer: _Writer, x: str) -> str:
    """With x = 2ⁿ m and m within a factor √2 of 1, log m = 2 artanh((m − 1)/(m + 1)) has a short series."""
    binary, bits = writer.binary, writer.convert("bitcast", x, to_real=False)
    power = binary("ashr", binary("sub", bits, int(np.float32(0.5**0.5).view(np.int32))), _MANTISSA_BITS)
    mantissa = writer.convert("bitcast", binary("sub", bits, binary("shl", power, _MANTISSA_BITS)), True)
    ratio = binary("fdiv", binary("fsub", mantissa, 1.0), binary("fadd", mantissa, 1.0))
    series = writer.polynomial(binary("fmul", ratio, ratio), [2 / n for n in (1, 3, 5, 7)])
    whole = binary("fmul", writer.convert("sitofp", power, to_real=True), math.log(2))
    result = binary("fadd", whole, binary("fmul", ratio, series))
    result = writer.select(binary("fcmp olt", x, math.inf), result, x)
    result = writer.select(binary("fcmp olt", x, _SMALLEST), -math.inf, result)
    return writer.select(binary("fcmp olt", x, 0.0), math.nan, result)


def _exp(writer: _Writer, x: str) -> str:
    """exp x = 2ⁿ exp r, where n is the whole number nearest to x / log 2."""
    binary, lowest, highest = writer.binary, math.log(_SMALLEST), _EXPONENT_BIAS * math.log(2)
    is_inside = binary("fcmp olt", x, highest)
    is_zero = binary("fcmp olt", x, lowest)
    inside = writer.select(is_zero, 0.0, writer.select(is_inside, x, 0.0))
    biased = binary("fadd", binary("fmul", inside, 1 / math.log(2)), _EXPONENT_BIAS + 0.5)
    exponent = writer.convert("fptosi", biased, to_real=False)
    power = writer.convert("sitofp", binary("sub", exponent, _EXPONENT_BIAS), to_real=True)
    rest = inside
    for part in (355 / 512, math.log(2) - 355 / 512):  # the first product is exact
        rest = binary("fsub", rest, binary("fmul", power, part))
    series = writer.polynomial(rest, [1 / math.factorial(n) for n in range(7)])
    result = binary("fmul", series, writer.convert("bitcast", binary("shl", exponent, _MANTISSA_BITS), True))
    return writer.select(is_zero, 0.0, writer.select(is_inside, result, binary("fmul", x, math.inf)))
