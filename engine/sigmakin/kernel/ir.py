"""The intermediate representation (IR): what a kernel does for one index, as a list of typed instructions.

The tracer produces it and the back ends render it. It has real numbers, integers and conditions, and knows
nothing of physics. `kernel.trace` describes each operation at the method that emits it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from sigmakin.errors import CompilerError

RealType = Literal["f32", "f64"]
Type = Literal["f32", "f64", "int", "bool", "void"]  # an int has 64 bits and wraps around
Storage = Literal["f32", "f64", "i32", "i64"]
Scan = Literal["add", "max"]

REAL_BYTES = {"f32": 4, "f64": 8}
GROUP = 256  # the consecutive indices that a `scan` runs over; on a GPU they are one block of threads

# `inverse` and `inverse_root` are quick: good to an ulp or two for normal numbers, and not finite at zero.
FUNCTIONS = ("sqrt", "inverse", "inverse_root", "exp", "log", "log1p", "expm1", "sin", "cos")
# Operations that are kept even if nothing uses their result, with their numbers of arguments (None for any).
EFFECTS = {
    "store": 2,
    "lower": 2,
    "claim": 2,
    "write": None,
    "assign": 2,
    "prefetch": 1,
    "when": 1,
    "loop": 1,
    "end": 0,
}
OPERATIONS: dict[str, int | None] = {  # name: number of arguments
    **dict.fromkeys(("constant", "index", "upcoming", "immediate", "read", "present"), 0),
    **dict.fromkeys(("neg", "abs", "not", "cast", "load", "scan", "variable", "recall", *FUNCTIONS), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "mod", "min", "max", "atan2"), 2),
    **dict.fromkeys(("and", "or", "xor", "shl", "shr", "lt", "le", "eq", "flip", "load_or"), 2),
    **dict.fromkeys(("fma", "select"), 3),
    # Only for a machine with `spin_lanes`: the number of a lane, and the sum of a real over all lanes.
    **{"lane": 0, "lane_sum": 1},
    **EFFECTS,
}
# Each index has its own result of these, and of whatever uses them.
VARYING = ("index", "upcoming", "read", "write", "variable")


def storage_of(dtype: DTypeLike) -> Storage:
    """The storage of a buffer whose elements, or rows of elements, have this NumPy type."""
    element = np.dtype(dtype).base
    return cast(Storage, f"{element.kind}{8 * element.itemsize}")


class Instruction(NamedTuple):
    """One operation. Its result is known by the instruction's position in the function."""

    operation: str
    type: Type
    arguments: tuple[int, ...]  # positions of earlier instructions
    detail: Any = None  # a constant, a buffer's name, a port, or the operation of a scan


class BufferSpec(NamedTuple):
    """How a kernel uses one of the arrays that a launch passes to it."""

    storage: Storage
    writable: bool
    aligned: bool  # to 16 bytes, so that neighbouring loads can merge
    optional: bool = False  # the kernel asks whether it is present, so a launch may leave it out


@dataclass
class Function:
    """A kernel, or a routine of the staged kernel. Only routines use `immediate`, `read` and `write`."""

    name: str
    instructions: list[Instruction]
    parameters: dict[str, BufferSpec]
    lanes: bool = False  # all indices take the same path, so a CPU may run several in one vector

    def uses(self, operation: str) -> bool:
        return any(instruction.operation == operation for instruction in self.instructions)

    @property
    def arithmetic(self) -> int:
        """The number of floating-point instructions. A multiply-add counts once."""
        counted = ("add", "sub", "mul", "div", "fma", *FUNCTIONS)
        return sum(i.operation in counted and i.type != "int" for i in self.instructions)


@dataclass
class Routine:
    """The code of one kind of task.

    A port is an input or an output. A task's row in the table holds the scratch address of each of its
    `ports`, and then its `immediates`.
    """

    function: Function
    ports: int
    immediates: int


@dataclass
class Module:
    """What is compiled together. The routines, if any, make up one more kernel, named STAGED."""

    kernels: list[Function] = field(default_factory=list)
    routines: list[Routine] = field(default_factory=list)
    real: Type = "f64"  # of the scratch memory
    largest_scratch: int = 0  # the most bytes that any of the staged kernel's tables needs
    overflows: bool = False  # whether the scratch lies in slower memory

    @property
    def routine_parameters(self) -> dict[str, BufferSpec]:
        return dict(sorted(item for each in self.routines for item in each.function.parameters.items()))


STAGED = "staged"


def verify(function: Function) -> None:
    """Catch a malformed function here, where the cause can be named, and not in a vendor's compiler."""
    regions: list[list[int]] = [[]]  # the instructions of the function, and of each open `when` or `loop`
    visible: set[int] = set()
    varying: set[int] = set()  # the results that may differ from index to index
    for position, (operation, _, arguments, _) in enumerate(function.instructions):
        where = f"{function.name}, instruction {position} ({operation})"
        if operation not in OPERATIONS or OPERATIONS[operation] not in (None, len(arguments)):
            raise CompilerError(f"{where}: unknown operation, or wrong number of arguments")
        if not visible.issuperset(arguments):
            raise CompilerError(f"{where}: uses a value outside the region that defines it")
        if operation == "scan" and len(regions) > 1:
            raise CompilerError(f"{where}: every index must reach a scan")
        if function.lanes:
            if operation in VARYING or not varying.isdisjoint(arguments):
                varying.add(position)
            diverges = operation in ("when", "loop") and position in varying
            if diverges or operation in ("scan", "claim", "lower"):
                raise CompilerError(f"{where}: cannot run in vector lanes")
        if operation in ("when", "loop"):
            regions.append([])
        regions[-1].append(position)
        visible.add(position)
        if operation == "end":
            visible.difference_update(regions.pop())
