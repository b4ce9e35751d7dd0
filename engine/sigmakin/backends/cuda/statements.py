"""Writes each instruction of the IR as a statement of CUDA C++."""

import math
import struct

from sigmakin.kernel.ir import FUNCTIONS, Function, Type

HEADER_WORDS, CHUNK_WORDS = 2, 8  # a record is 16-bit words, read 8 at a time
_MOST_NUMBERS = 8000  # doubles in constant memory, which holds 64 KiB

_UNROLL = "#pragma unroll 16\n"  # more turns at once overlap more loads, but take more registers
TYPES = {"f32": "float", "f64": "double", "int": "i64", "bool": "bool", "i32": "int", "i64": "i64"}
_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "mod": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "eq": "==",
}
_TEMPLATES = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()},
    **{name: f"{name}({{0}})" for name in (*FUNCTIONS, "abs")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("atan2", "flip")},
    "min": "{1} < {0} ? {1} : {0}",
    "max": "{0} < {1} ? {1} : {0}",
    "shl": "(u64){0} << {1}",
    "shr": "(u64){0} >> {1}",
    "neg": "-{0}",
    "not": "!{0}",
    "cast": "{0}",
    "recall": "{0}",
    "fma": "fma({0}, {1}, {2})",
    "select": "{0} ? {1} : {2}",
    "index": "index",
    "upcoming": "upcoming",
    "present": "b_{detail} != nullptr",
    "load": "b_{detail}[{0}]",
    "load_or": "b_{detail} ? b_{detail}[{0}] : {1}",
    "claim": "claim(b_{detail}, {0})",
    "scan": "scan({0}, {detail}_of())",
}
_UNSIGNED = {name: f"(u64){{0}} {_INFIX[name]} (u64){{1}}" for name in ("add", "sub", "mul", "div", "mod")}
_STATEMENTS = {
    "store": "b_{detail}[{0}] = {1};",
    "lower": "atomicMin(b_{detail} + {0}, {1});",
    "prefetch": 'asm volatile("prefetch.global.L2 [%0];" :: "l"(b_{detail} + {0}));',
    "variable": "{type} {name} = {0};",
    "assign": "{0} = {1};",
    "when": "if ({0}) {{",
    "loop": "{detail}for (i64 {name} = 0; {name} < {0}; ++{name}) {{",
    "end": "}}",
}


def address_in(column: int) -> str:
    """The cell of the scratch that a column of the record names."""
    pair, upper = word_of(column)
    return f"{'HIGH' if upper else 'LOW'}({pair})"


def number_in(column: int) -> str:
    pair, upper = word_of(column)
    return f"{pair} >> 16" if upper else f"{pair} & 0xffff"


def word_of(column: int) -> tuple[str, bool]:
    """The pair of words that holds a column of the record, and whether it is the upper one."""
    chunk, place = divmod(HEADER_WORDS + column, CHUNK_WORDS)
    return f"chunk{chunk}.{'xyzw'[place // 2]}", bool(place % 2)


def statements(
    function: Function,
    first_immediate: int = 0,
    numbers: dict[float, int] | None = None,
    uppers: dict[int, int] | None = None,
) -> list[str]:
    """The C++ of each instruction. `numbers` collects the doubles that go into constant memory.

    `uppers` gives, for each parked port, the column that holds the upper half of its address.
    """
    lines = []
    cells = set()
    for position, (operation, type, arguments, detail) in enumerate(function.instructions):
        name, load = f"v{position}", ""
        operands = [f"v{argument}" for argument in arguments]
        if operation in _STATEMENTS:
            if operation == "loop":
                detail = _UNROLL if detail else ""
            lines.append(
                _STATEMENTS[operation].format(*operands, name=name, type=TYPES.get(type), detail=detail)
            )
            continue
        if operation in ("read", "write"):
            port, component = detail
            cell, half = divmod(component, 2)
            place = f"{address_in(port)}[{cell} * COLUMNS]"
            if uppers and port in uppers:  # a parked value is one cell
                place = f"PARKED({number_in(port)}, {number_in(uppers[port])})[0]"
            if operation == "write":
                is_whole = len(operands) > 1
                lines.append(
                    f"{place} = Cell{{{', '.join(operands)}}};" if is_whole else f"{place}.x = {operands[0]};"
                )
                continue
            if (port, cell) not in cells:
                cells.add((port, cell))
                load = f"const Cell c{port}_{cell} = {place};\n"
            expression = f"c{port}_{cell}.{'xy'[half]}"
        elif operation == "immediate":
            expression = number_in(first_immediate + detail)
        elif operation == "constant":
            expression = _constant(detail, type, numbers)
        else:
            template = _UNSIGNED.get(operation) if type == "int" else None
            expression = (template or _TEMPLATES[operation]).format(*operands, detail=detail)
        lines.append(f"{load}const {TYPES[type]} {name} = {expression};")
    return lines


def _constant(number: float, type: Type, numbers: dict[float, int] | None) -> str:
    """An instruction holds only the upper half of a double. Others go into `numbers`, while it has room."""
    is_long = type == "f64" and math.isfinite(number) and any(struct.pack("<d", number)[:4])
    if numbers and is_long and (number in numbers or len(numbers) < _MOST_NUMBERS):
        return f"numbers[{numbers.setdefault(number, len(numbers))}]"
    return _literal(number)


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"{number}ull"
    if math.isfinite(number):
        return repr(number)
    upper_bits = "0x7ff8" if math.isnan(number) else "0x7ff0"
    return f"__longlong_as_double({upper_bits}ll << 48)"
