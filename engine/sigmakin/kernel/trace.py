"""Turns Python arithmetic into IR, folding zeros, signs and common subexpressions on the way.

A formula is written once over `Real`, which is a traced `Value` or a plain number. Calling it on values
records its instructions in their `Tracer`, and `Tracer.finish` gives the function.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from sigmakin.errors import CompilerError
from sigmakin.kernel.ir import EFFECTS, BufferSpec, Function, Instruction, Scan, Storage, Type, verify


class Value:
    """The result of an instruction. The sign is kept apart, so that negation is free."""

    __slots__ = ("negated", "position", "tracer", "type")

    def __init__(self, tracer: Tracer, position: int, type: Type, negated: bool = False) -> None:
        self.tracer, self.position, self.type, self.negated = tracer, position, type, negated

    def __bool__(self) -> bool:
        raise CompilerError("a traced value has no truth value; use `select` or `Tracer.when`")

    def _signed(self, negated: bool) -> Value:
        return Value(self.tracer, self.position, self.type, negated)

    def __neg__(self) -> Value:
        return self._signed(not self.negated)

    def __add__(self, other: Real) -> Value:
        if not isinstance(other, Value):
            if other == 0:
                return self
            other = self.tracer.constant(other, self.type)
        first, second = (self, other) if self.position <= other.position else (other, self)
        operation = "add" if first.negated == second.negated else "sub"
        return self.tracer.combine(operation, first, second, first.negated)

    def __mul__(self, other: Real) -> Any:
        if not isinstance(other, Value):
            if other == 0:
                return 0
            if abs(other) == 1:
                return self if other == 1 else -self
            other = self.tracer.constant(other, self.type)
        first, second = (self, other) if self.position <= other.position else (other, self)
        return self.tracer.combine("mul", first, second, self.negated != other.negated)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Real) -> Value:
        return self + -other

    def __rsub__(self, other: Real) -> Value:
        return -self + other

    def __truediv__(self, other: Real) -> Any:
        return apply("div", self, other) if isinstance(other, Value) else self * (1 / other)

    def __rtruediv__(self, other: float) -> Any:
        return other and apply("div", other, self)

    def __floordiv__(self, other: Integer) -> Value:
        """Like `%`, this is only for integers that are not negative."""
        return apply("div", self, other)

    def __mod__(self, other: Integer) -> Value:
        return apply("mod", self, other)

    def __abs__(self) -> Value:
        return apply("abs", self._signed(False))

    def __and__(self, other: Integer) -> Value:
        return apply("and", self, other)

    def __or__(self, other: Integer) -> Value:
        return apply("or", self, other)

    def __xor__(self, other: Integer) -> Value:
        return apply("xor", self, other)

    def __invert__(self) -> Value:
        """Logical negation. Comparisons with NaN are false, so `~(x <= y)` also catches NaN."""
        return apply("not", self)

    def __lshift__(self, other: Integer) -> Value:
        return apply("shl", self, other)

    def __rshift__(self, other: Integer) -> Value:
        """A logical shift, which fills with zeros."""
        return apply("shr", self, other)

    def __lt__(self, other: Real) -> Value:
        return apply("lt", self, other, type="bool")

    def __le__(self, other: Real) -> Value:
        return apply("le", self, other, type="bool")

    def __gt__(self, other: Real) -> Value:
        return apply("lt", other, self, type="bool")

    def __ge__(self, other: Real) -> Value:
        return apply("le", other, self, type="bool")

    def equals(self, other: Real) -> Value:
        return apply("eq", self, other, type="bool")


Real: TypeAlias = Value | float
Integer: TypeAlias = Value | int


def apply(operation: str, *arguments: Real, type: Type | None = None) -> Value:
    """Any operation of `ir.OPERATIONS` whose arguments have one type, such as `apply("log", x)`."""
    first = next(argument for argument in arguments if isinstance(argument, Value))
    operands = [first.tracer.lift(argument, first.type) for argument in arguments]
    return first.tracer.emit(operation, type or first.type, *operands)


def select(condition: Value, if_true: Real, if_false: Real) -> Value:
    """`if_true` where the condition holds and `if_false` elsewhere. Both are computed."""
    tracer = condition.tracer
    choices = (if_true, if_false)
    plain: Type = "int" if all(isinstance(choice, int) for choice in choices) else "f64"
    type = next((choice.type for choice in choices if isinstance(choice, Value)), plain)
    return tracer.emit("select", type, condition, *(tracer.lift(choice, type) for choice in choices))


def cast(value: Real, type: Type) -> Any:
    """Convert to another type. A real becomes an integer by truncation, and a condition becomes 0 or 1."""
    if not isinstance(value, Value) or value.type == type:
        return value
    return value.tracer.emit("cast", type, value._signed(False))._signed(value.negated)


def flip(value: Value, negate: Integer) -> Value:
    """Negate `value` if `negate` is 1 and not if it is 0, without taking a floating-point unit's time."""
    if not isinstance(negate, Value):
        return -value if negate else value
    return value.tracer.emit("flip", value.type, value._signed(False), negate)._signed(value.negated)


def is_finite(value: Value) -> Value:
    return abs(value) < math.inf


class Buffer:
    """An array that the launch binds by name."""

    def __init__(self, tracer: Tracer, name: str, parameter: BufferSpec) -> None:
        self.tracer, self.name, self.parameter = tracer, name, parameter
        self.type: Type = (
            "f32" if parameter.storage == "f32" else "f64" if parameter.storage == "f64" else "int"
        )

    def _access(self, operation: str, type: Type, index: Integer, *values: Real) -> Value:
        operands = [self.tracer.lift(index, "int"), *(self.tracer.lift(value, self.type) for value in values)]
        return self.tracer.emit(
            operation, type, *operands, detail=self.name, shared=not self.parameter.writable
        )

    def __getitem__(self, index: Integer) -> Value:
        return self._access("load", self.type, index)

    def __setitem__(self, index: Integer, value: Real) -> None:
        self._access("store", "void", index, value)

    @property
    def present(self) -> Value:
        """Whether the launch bound this name at all."""
        return self.tracer.emit("present", "bool", detail=self.name)

    def get(self, index: Integer, default: Real) -> Value:
        """The element, or `default` if the buffer is not present."""
        return self._access("load_or", self.type, index, default)

    def prefetch(self, index: Integer) -> None:
        """Hint that this element will soon be loaded."""
        self._access("prefetch", "void", index)

    def lower(self, index: Integer, value: Integer) -> None:
        """Atomically replace a 64-bit element by `value`, if that is smaller."""
        self._access("lower", "void", index, value)

    def claim(self, index: Integer) -> Value:
        """Increment a 64-bit counter and return what it held. The order of the claims is not defined."""
        return self._access("claim", "int", index, 1)


class Variable:
    """Carries a value out of a region, or from one turn of a loop to the next."""

    def __init__(self, tracer: Tracer, initial: Real, type: Type) -> None:
        self._tracer = tracer
        self._cell = tracer.emit("variable", type, tracer.lift(initial, type), shared=False)

    @property
    def value(self) -> Value:
        return self._tracer.emit("recall", self._cell.type, self._cell, shared=False)

    @value.setter
    def value(self, value: Real) -> None:
        self._tracer.emit("assign", "void", self._cell, self._tracer.lift(value, self._cell.type))


class Tracer:
    """Records the instructions of one function."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.parameters: dict[str, BufferSpec] = {}
        self._known: dict[Instruction, int] = {}

    def emit(
        self, operation: str, type: Type, *operands: Value, detail: Any = None, shared: bool = True
    ) -> Value:
        """Record an instruction. If it is `shared` and has no effect, an equal earlier one may stand in."""
        arguments = tuple(
            self._record(Instruction("neg", v.type, (v.position,))) if v.negated else v.position
            for v in operands
        )
        instruction = Instruction(operation, type, arguments, detail)
        return Value(self, self._record(instruction, shared and operation not in EFFECTS), type)

    def combine(self, operation: str, first: Value, second: Value, negated: bool) -> Value:
        """Record a sum, difference or product of two values, ignoring their signs.

        The caller has worked out the sign of the result, and gives it as `negated`.
        """
        if first.type != second.type:
            raise CompilerError(f"{operation} of {first.type} and {second.type} needs a cast")
        instruction = Instruction(operation, first.type, (first.position, second.position))
        return Value(self, self._record(instruction), first.type, negated)

    def _record(self, instruction: Instruction, shared: bool = True) -> int:
        position = len(self.instructions)
        if shared and (known := self._known.setdefault(instruction, position)) != position:
            return known
        self.instructions.append(instruction)
        return position

    def constant(self, number: float, type: Type) -> Value:
        magnitude = abs(float(number)) if type in ("f32", "f64") else abs(int(number))
        return Value(self, self._record(Instruction("constant", type, (), magnitude)), type, number < 0)

    def lift(self, value: Real, type: Type) -> Value:
        """The value itself, or a constant of that type for a plain number."""
        if not isinstance(value, Value):
            return self.constant(value, type)
        if value.type != type:
            raise CompilerError(f"a value of type {value.type} stands where {type} is needed")
        return value

    @property
    def index(self) -> Value:
        """The index that the function is run for. It goes from 0 up to the launch's count."""
        return self.emit("index", "int")

    @property
    def upcoming(self) -> Value:
        """The index that this thread is likely to run next, for prefetching."""
        return self.emit("upcoming", "int")

    def buffer(
        self, name: str, storage: Storage = "f64", writable: bool = False, aligned: bool = False
    ) -> Buffer:
        parameter = BufferSpec(storage, writable, aligned)
        if self.parameters.setdefault(name, parameter) != parameter:
            raise CompilerError(f"buffer {name} is declared in two ways")
        return Buffer(self, name, parameter)

    def variable(self, initial: Real, type: Type = "f64") -> Variable:
        return Variable(self, initial, type)

    def scan(self, operation: Scan, value: Value) -> Value:
        """The running sum or maximum, from 0, up to and including this index within its GROUP.

        The launch's count must be a multiple of GROUP.
        """
        return self.emit("scan", value.type, value, detail=operation)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """The body runs only if the condition holds."""
        with self._region("when", "void", condition):
            yield

    @contextmanager
    def loop(self, count: Integer, unroll: bool = False) -> Iterator[Value]:
        """The body runs `count` times and is given the turn. `unroll` lets many turns' loads overlap."""
        with self._region("loop", "int", self.lift(count, "int"), unroll) as turn:
            yield turn

    @contextmanager
    def _region(self, operation: str, type: Type, operand: Value, detail: Any = None) -> Iterator[Value]:
        opening = self.emit(operation, type, operand, detail=detail)
        outside = dict(self._known)
        yield opening
        self._known = outside  # what was computed inside cannot stand in for anything after the region
        self.emit("end", "void")

    def finish(self, name: str, lanes: bool = False) -> Function:
        """The function, without the instructions that no effect depends on."""
        live = [instruction.operation in EFFECTS for instruction in self.instructions]
        for position in reversed(range(len(live))):
            if live[position]:
                for argument in self.instructions[position].arguments:
                    live[argument] = True
        moved: dict[int, int] = {}
        kept: list[Instruction] = []
        for position, (operation, type, arguments, detail) in enumerate(self.instructions):
            if live[position]:
                moved[position] = len(kept)
                kept.append(Instruction(operation, type, tuple(moved[a] for a in arguments), detail))
        optional = {each.detail for each in kept if each.operation in ("present", "load_or")}
        buffers = {key: spec._replace(optional=key in optional) for key, spec in self.parameters.items()}
        function = Function(name, kept, buffers, lanes)
        verify(function)
        return function
