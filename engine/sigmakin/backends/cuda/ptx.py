"""Writes the arithmetic of a routine, with its reads and writes of shared memory, as blocks of inline PTX.

The time that NVRTC takes to turn C++ into PTX grows with the square of a function's length, and the staged
kernel is one function. A block counts as one instruction there. The assembler, whose time is linear, still
schedules what is in it.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sigmakin.kernel.ir import REAL_BYTES, Function, Instruction, Type

_ARITHMETIC = {"add": "add.rn", "sub": "sub.rn", "mul": "mul.rn", "fma": "fma.rn", "neg": "neg"}
_C_TYPES = {"f32": ("float", "f"), "f64": ("double", "d")}  # each with its letter for an operand
_UPPER_WORD_OF_ONE = {"f32": 0x3F800000, "f64": 0x3FF00000}


class Record(NamedTuple):
    """Where a routine finds its ports and immediates."""

    word: Callable[[int], tuple[str, bool]]  # a column's pair of words, and whether it is the upper one
    ports: int
    parked: Collection[int]  # the ports that are not in shared memory
    line_bytes: int  # from one cell of a value to its next


def with_blocks(function: Function, record: Record, in_cpp: Sequence[str]) -> str:
    """The statements of a routine. `in_cpp` has the C++ of each instruction, for those that fit no block."""
    last_use = {
        argument: position
        for position, each in enumerate(function.instructions)
        for argument in each.arguments
    }
    cells: dict[tuple[int, int], dict[int, int]] = {}  # for each, the positions that read its halves
    for position, (operation, _, _, detail) in enumerate(function.instructions):
        if operation == "read":
            cells.setdefault((detail[0], detail[1] // 2), {})[detail[1] % 2] = position
    lines, block = [], _Block(function, record, cells)
    for position, instruction in enumerate(function.instructions):
        if _fits(instruction, record):
            block.add(position)
            continue
        # Constants and integers may be worked out before the block. All else keeps its place.
        is_early = instruction.operation == "constant" or instruction.type == "int"
        if not is_early or not block.types.keys().isdisjoint(instruction.arguments):
            lines.append(block.text([own for own in block.types if last_use.get(own, 0) >= position]))
            block = _Block(function, record, cells)
        lines.append(in_cpp[position])
    return "\n".join(filter(None, [*lines, block.text([])]))


def _fits(instruction: Instruction, record: Record) -> bool:
    if instruction.operation in ("read", "write"):
        return instruction.detail[0] not in record.parked
    return instruction.type in _C_TYPES and instruction.operation in (*_ARITHMETIC, "flip")


class _Block:
    """One `asm` statement. The register `xN` in it holds what C++ calls `vN`."""

    def __init__(
        self, function: Function, record: Record, cells: dict[tuple[int, int], dict[int, int]]
    ) -> None:
        self._instructions, self._record, self._unread = function.instructions, record, cells
        self.types: dict[int, str] = {}  # of the values that it defines, by their positions
        self._inputs: dict[str, str] = {}  # the name of each operand that it takes from C++
        self._registers: dict[str, str] = {}  # with their types
        self._lines: list[str] = []

    def add(self, position: int) -> None:
        operation, type, arguments, detail = self._instructions[position]
        if operation == "read":
            # A cell is loaded whole, when its first half is needed.
            if halves := self._unread.pop((detail[0], detail[1] // 2), None):
                self._access("ld", type, detail, {half: self._define(own) for half, own in halves.items()})
        elif operation == "write":
            real = self._instructions[arguments[0]].type
            self._access("st", real, detail, dict(enumerate(map(self._value, arguments))))
        elif operation == "flip":
            operands = self._value(arguments[0]), self._sign(arguments[1], type)
            self._lines.append(f"mul.rn.{type} {self._define(position)}, {', '.join(operands)};")
        else:
            own = ", ".join(map(self._value, arguments))
            self._lines.append(f"{_ARITHMETIC[operation]}.{type} {self._define(position)}, {own};")

    def text(self, outputs: list[int]) -> str:
        """The statement, which hands the values at the positions `outputs` on to C++."""
        if not self._lines:
            return ""
        numbers = {name: f"%{number}" for number, name in enumerate(self._inputs.values(), len(outputs))}
        lines = [f".reg .{type} {name};" for name, type in self._registers.items()]
        lines += [line.format_map(numbers) for line in self._lines]
        lines += [f"mov.{self.types[own]} %{number}, x{own};" for number, own in enumerate(outputs)]
        declarations = "".join(f"{_C_TYPES[self.types[own]][0]} v{own}; " for own in outputs)
        results = ", ".join(f'"={_C_TYPES[self.types[own]][1]}"(v{own})' for own in outputs)
        code, inputs = "\n".join(lines), ", ".join(self._inputs)
        return f'{declarations}asm volatile(R"({{\n{code}\n}})" : {results} : {inputs} : "memory");'

    def _define(self, position: int) -> str:
        self._registers[f"x{position}"] = self.types[position] = self._instructions[position].type
        return f"x{position}"

    def _input(self, letter: str, expression: str) -> str:
        name = self._inputs.setdefault(f'"{letter}"({expression})', f"input{len(self._inputs)}")
        return f"{{{name}}}"

    def _value(self, position: int) -> str:
        if position in self.types:
            return f"x{position}"
        return self._input(_C_TYPES[self._instructions[position].type][1], f"v{position}")

    def _access(self, verb: str, real: Type, detail: tuple[int, int], halves: dict[int, str]) -> None:
        """Load or store one half of a cell, or both."""
        port, component = detail
        if (address := f"port{port}") not in self._registers:
            self._registers[address] = "u32"
            pair, is_upper = self._record.word(port)
            scale = 2 * REAL_BYTES[real] << 8 * is_upper
            origin = self._input("r", "origin + (unsigned)__cvta_generic_to_shared(shared)")
            self._lines.append(f"dp2a.lo.u32.u32 {address}, {self._input('r', pair)}, {scale}, {origin};")
        offset = component // 2 * self._record.line_bytes + min(halves) * REAL_BYTES[real]
        values = ", ".join(halves[half] for half in sorted(halves))
        shape, values = (f"v2.{real}", f"{{{{{values}}}}}") if len(halves) == 2 else (real, values)
        place = f"[{address} + {offset}]"
        operands = f"{values}, {place}" if verb == "ld" else f"{place}, {values}"
        self._lines.append(f"{verb}.shared.{shape} {operands};")

    def _sign(self, position: int, real: str) -> str:
        """The register that holds -1 if the integer at `position` is odd, and else 1."""
        if (name := f"sign{position}_{real}") not in self._registers:
            self._registers |= {name: real, "bits": "b32"}
            operation, _, _, column = self._instructions[position]
            word, is_upper = f"(unsigned)v{position}", False
            if operation == "immediate":
                word, is_upper = self._record.word(self._record.ports + column)
            self._lines += [
                f"shl.b32 bits, {self._input('r', word)}, {15 if is_upper else 31};",
                *["and.b32 bits, bits, 0x80000000;"] * is_upper,
                f"or.b32 bits, bits, {_UPPER_WORD_OF_ONE[real]:#x};",
                f"mov.b64 {name}, {{{{0, bits}}}};" if real == "f64" else f"mov.b32 {name}, bits;",
            ]
        return name
