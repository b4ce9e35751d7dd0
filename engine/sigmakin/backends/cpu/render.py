"""Renders the body of a function as LLVM assembly.

A value that depends on the index is a SIMD vector, with one index in each lane. All others stay scalars.
With `spin_lanes`, all lanes have the same index, and the vectors are the values that depend on the lane.
"""

import numpy as np

from sigmakin.backends.cpu import vector_functions
from sigmakin.kernel.ir import GROUP, VARYING, Function, Instruction, Type

SCALARS = {"f32": "float", "f64": "double", "int": "i64", "bool": "i1", "i32": "i32", "i64": "i64"}
_REAL = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
}
_INTEGER = {
    **{name: name for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{"div": "udiv", "mod": "urem", "shr": "lshr", "lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq"},
}
_INTRINSICS = {
    "abs": "fabs",
    **{name: name for name in ("sqrt", "fma", "exp", "log", "sin", "cos")},
}
_CASTS = {
    ("f32", "f64"): "fpext", ("f64", "f32"): "fptrunc", ("int", "f64"): "sitofp", ("int", "f32"): "sitofp",
    ("bool", "int"): "zext", ("bool", "f64"): "uitofp", ("f64", "int"): "fptosi", ("f32", "int"): "fptosi",
}  # fmt: skip


class Body:
    """The lines of assembly for one function.

    They expect %index and %buffer.NAME to be defined. A routine also expects %scratch, and %row for its row
    of the table.
    """

    def __init__(
        self, function: Function, lanes: int, has_fma: bool, spin_lanes: bool, first_immediate: int = 0
    ) -> None:
        self.lines: list[str] = []
        self.allocations: list[str] = []  # for the entry block
        self.declarations: set[str] = set()
        self._function, self._lanes, self._has_fma = function, lanes, has_fma
        self._first_immediate = first_immediate  # its column in a row of the table
        self._names: list[str] = []  # of each instruction's result
        self._varies: list[bool] = []  # whether that result is a vector
        self._splats: dict[int, str] = {}  # the scalars that have been copied into all lanes
        self._ports: dict[int, str] = {}  # the scratch addresses that have been loaded
        self._open_regions: list[list[str]] = []  # the lines that will close each
        varying = {*VARYING, "lane"} - {"index", "upcoming"} if spin_lanes else VARYING
        for instruction in function.instructions:
            inherited = any(self._varies[argument] for argument in instruction.arguments)
            self._is_vector = lanes > 1 and (inherited or instruction.operation in varying)
            self._names.append(self._render(instruction))
            self._varies.append(self._is_vector and instruction.operation != "lane_sum")

    def _let(self, expression: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def _type(self, type: str) -> str:
        return f"<{self._lanes} x {SCALARS[type]}>" if self._is_vector else SCALARS[type]

    def _splat(self, name: str, type: str) -> str:
        if not self._is_vector:
            return name
        vector = self._type(type)
        first = self._let(f"insertelement {vector} poison, {SCALARS[type]} {name}, i32 0")
        return self._let(
            f"shufflevector {vector} {first}, {vector} poison, <{self._lanes} x i32> zeroinitializer"
        )

    def _operand(self, position: int) -> str:
        if self._varies[position] or not self._is_vector:
            return self._names[position]
        if position not in self._splats:
            self._splats[position] = self._splat(
                self._names[position], self._function.instructions[position].type
            )
        return self._splats[position]

    def _lane(self, position: int, lane: int) -> str:
        if not self._varies[position]:
            return self._names[position]
        vector = self._type(self._function.instructions[position].type)
        return self._let(f"extractelement {vector} {self._names[position]}, i32 {lane}")

    def _call(self, name: str, type: Type, *operands: str) -> str:
        rendered = self._type(type)
        if name.startswith("llvm."):
            name += f".v{self._lanes}{type}" if self._is_vector else f".{type}"
        self.declarations.add(f"declare {rendered} @{name}({', '.join([rendered] * len(operands))})")
        return self._let(f"call {rendered} @{name}({', '.join(f'{rendered} {x}' for x in operands)})")

    def _render(self, instruction: Instruction) -> str:
        """Emit the lines of one instruction, and return the name of its result."""
        operation, type, arguments, detail = instruction
        if operation == "constant":
            return _literal(detail, type)
        if operation in ("index", "upcoming"):
            return "%index"
        if operation == "lane":
            return f"<{', '.join(f'i64 {lane}' for lane in range(self._lanes))}>"
        if operation == "lane_sum":
            terms = [self._lane(arguments[0], lane) for lane in range(self._lanes)]
            while len(terms) > 1:  # in pairs, so that the additions overlap
                terms = [*terms[2:], self._let(f"fadd {SCALARS[type]} {terms[0]}, {terms[1]}")]
            return terms[0]
        if operation == "prefetch":  # the processor does it unasked
            return ""
        if operation in ("load", "load_or", "store", "lower", "claim", "present"):
            return self._access(instruction)
        if operation in ("immediate", "read", "write"):
            return self._scratch(instruction)
        if operation in ("when", "loop", "end", "variable", "recall", "assign", "scan"):
            return self._control(instruction)
        if operation == "flip":
            integer, top = ("i64", 63) if type == "f64" else ("i32", 31)
            mask = self._let(f"shl i64 {self._names[arguments[1]]}, {top}")
            mask = self._splat(mask if integer == "i64" else self._let(f"trunc i64 {mask} to i32"), integer)
            bits = self._let(
                f"bitcast {self._type(type)} {self._operand(arguments[0])} to {self._type(integer)}"
            )
            flipped = self._let(f"xor {self._type(integer)} {bits}, {mask}")
            return self._let(f"bitcast {self._type(integer)} {flipped} to {self._type(type)}")
        given = self._function.instructions[arguments[-1]].type
        return self._arithmetic(operation, type, given, *map(self._operand, arguments))

    def _arithmetic(self, operation: str, type: Type, given: Type, *operands: str) -> str:
        """An operation without effects, whose result has `type` and whose operands have the type `given`."""
        rendered = self._type(given)
        is_real = given in ("f32", "f64")
        first = operands[0]
        binary = _REAL if is_real else _INTEGER
        if operation in binary:
            return self._let(f"{binary[operation]} {rendered} {first}, {operands[1]}")
        match operation:
            case "neg":
                return self._let(
                    f"fneg {rendered} {first}" if is_real else f"sub {rendered} zeroinitializer, {first}"
                )
            case "not":
                return self._let(f"xor {rendered} {first}, {self._splat('true', 'bool')}")
            case "cast":
                return self._let(f"{_CASTS[given, type]} {rendered} {first} to {self._type(type)}")
            case "select":
                return self._let(
                    f"select {self._type('bool')} {first}, {rendered} {operands[1]}, {rendered} {operands[2]}"
                )
            case "min" | "max":
                less = self._arithmetic(
                    "lt", "bool", given, *(operands if operation == "max" else operands[::-1])
                )
                return self._arithmetic("select", type, given, less, operands[1], first)
            case "abs" if not is_real:
                return self._arithmetic(
                    "max", type, given, first, self._arithmetic("neg", type, given, first)
                )
            case "inverse":
                return self._let(f"fdiv {rendered} {self._splat('1.0', type)}, {first}")
            case "inverse_root":
                return self._let(
                    f"fdiv {rendered} {self._splat('1.0', type)}, {self._call('llvm.sqrt', type, first)}"
                )
            case "fma" if not self._has_fma:
                return self._call("llvm.fmuladd", type, *operands)
        if operation in vector_functions.NAMES and type == "f32" and self._is_vector:
            symbol, text = vector_functions.definition(operation, self._lanes)
            self.declarations.add(text)
            return self._let(f"call {rendered} @{symbol}({rendered} {first})")
        if operation in _INTRINSICS:
            return self._call(f"llvm.{_INTRINSICS[operation]}", type, *operands)
        return self._each_lane(operation + "f" * (type == "f32"), type, operands)

    def _each_lane(self, name: str, type: Type, operands: tuple[str, ...]) -> str:
        """Call a function of the C library, which takes no vectors, once for each lane."""
        if not self._is_vector:
            return self._call(name, type, *operands)
        vector = self._type(type)
        self._is_vector = False
        results = [
            self._call(name, type, *(self._let(f"extractelement {vector} {x}, i32 {lane}") for x in operands))
            for lane in range(self._lanes)
        ]
        self._is_vector = True
        return self._gather(results, type)

    def _gather(self, elements: list[str], type: Type) -> str:
        if not self._is_vector:
            return elements[0]
        vector = "poison"
        for lane, element in enumerate(elements):
            vector = self._let(
                f"insertelement {self._type(type)} {vector}, {SCALARS[type]} {element}, i32 {lane}"
            )
        return vector

    def _access(self, instruction: Instruction) -> str:
        """An operation on a buffer. Each lane has an address of its own."""
        operation, type, arguments, name = instruction
        if operation in ("present", "load_or"):
            present = self._let(f"icmp ne ptr %buffer.{name}, null")
            if operation == "present":
                return present
        stored = SCALARS[self._function.parameters[name].storage]
        elements = []
        for lane in range(self._lanes if self._is_vector else 1):
            pointer = self._element(name, stored, arguments[0], lane)
            if operation == "load_or":  # an absent buffer reads a harmless word instead, without a branch
                pointer = self._let(f"select i1 {present}, ptr {pointer}, ptr @nothing")
            if operation == "store":
                value = self._lane(arguments[1], lane)
                value = self._let(f"trunc i64 {value} to i32") if stored == "i32" else value
                self.lines.append(f"store {stored} {value}, ptr {pointer}")
            elif operation == "lower":
                self._let(f"atomicrmw min ptr {pointer}, i64 {self._names[arguments[1]]} monotonic")
            else:
                loaded = self._let(f"load {stored}, ptr {pointer}")
                elements.append(self._let(f"sext i32 {loaded} to i64") if stored == "i32" else loaded)
            if operation == "claim":  # such kernels run on one thread
                self.lines.append(f"store i64 {self._let(f'add i64 {loaded}, 1')}, ptr {pointer}")
        if not elements:
            return ""
        result = self._gather(elements, type)
        if operation == "load_or":
            rendered = self._type(type)
            return self._let(
                f"select i1 {present}, {rendered} {result}, {rendered} {self._operand(arguments[1])}"
            )
        return result

    def _element(self, name: str, stored: str, index: int, lane: int) -> str:
        """The address of a buffer's element, for one lane.

        A part of the index that is the same in all lanes is added last, so that an event's loads have one
        base.
        """
        operation, _, arguments, _ = self._function.instructions[index]
        if operation == "add" and self._varies[arguments[0]] != self._varies[arguments[1]]:
            uniform, varying = sorted(arguments, key=self._varies.__getitem__)
            base = self._element(name, stored, varying, lane)
            return self._let(f"getelementptr {stored}, ptr {base}, i64 {self._names[uniform]}")
        return self._let(f"getelementptr {stored}, ptr %buffer.{name}, i64 {self._lane(index, lane)}")

    def _table(self, column: int) -> str:
        pointer = self._let(f"getelementptr i32, ptr %row, i64 {column}")
        return self._let(f"zext i32 {self._let(f'load i32, ptr {pointer}')} to i64")

    def _scratch(self, instruction: Instruction) -> str:
        """A routine's access to its row of the table, or to the scratch memory that the row points to."""
        operation, type, arguments, detail = instruction
        if operation == "immediate":
            return self._table(self._first_immediate + detail)
        port, component = detail
        if port not in self._ports:
            self._ports[port] = self._let(f"getelementptr i8, ptr %scratch, i64 {self._table(port)}")
        if operation == "read":
            pointer = self._let(f"getelementptr {self._type(type)}, ptr {self._ports[port]}, i64 {component}")
            return self._let(f"load {self._type(type)}, ptr {pointer}")
        for offset, argument in enumerate(arguments):
            rendered = self._type(self._function.instructions[argument].type)
            pointer = self._let(
                f"getelementptr {rendered}, ptr {self._ports[port]}, i64 {component + offset}"
            )
            self.lines.append(f"store {rendered} {self._operand(argument)}, ptr {pointer}")
        return ""

    def _control(self, instruction: Instruction) -> str:
        """A branch, a loop, a variable or a scan. Lanes share a loop, and each has its own variables."""
        operation, type, arguments, detail = instruction
        here = f"at{len(self._names)}"
        operands = [self._names[argument] for argument in arguments]
        rendered = self._type(type) if type in SCALARS else ""
        if operation in ("loop", "variable", "scan"):
            self.allocations.append(f"%{here} = alloca {rendered}")
        match operation:
            case "when":
                self.lines += [f"br i1 {operands[0]}, label %{here}.body, label %{here}.end", f"{here}.body:"]
                self._open_regions.append([f"br label %{here}.end", f"{here}.end:"])
            case "loop":
                self.lines += [f"store i64 0, ptr %{here}", f"br label %{here}.test", f"{here}.test:"]
                turn = self._let(f"load i64, ptr %{here}")
                self.lines.append(f"store i64 {self._let(f'add i64 {turn}, 1')}, ptr %{here}")
                more = self._let(f"icmp slt i64 {turn}, {operands[0]}")
                self.lines += [f"br i1 {more}, label %{here}.body, label %{here}.end", f"{here}.body:"]
                self._open_regions.append([f"br label %{here}.test", f"{here}.end:"])
                return turn
            case "end":
                self.lines += self._open_regions.pop()
                self._splats, self._ports = {}, {}  # those made inside the region are not defined after it
            case "variable":
                self.lines.append(f"store {rendered} {self._operand(arguments[0])}, ptr %{here}")
            case "recall":
                return self._let(f"load {rendered}, ptr {operands[0]}")
            case "assign":
                given = self._type(self._function.instructions[arguments[0]].type)
                self.lines.append(f"store {given} {self._operand(arguments[1])}, ptr {operands[0]}")
            case "scan":  # a thread runs whole groups in order
                opens_group = self._let(f"icmp eq i64 {self._let(f'urem i64 %index, {GROUP}')}, 0")
                carried = self._let(f"load {rendered}, ptr %{here}")
                before = self._arithmetic("select", type, type, opens_group, "zeroinitializer", carried)
                total = self._arithmetic(detail, type, type, before, operands[0])
                self.lines.append(f"store {rendered} {total}, ptr %{here}")
                return total
        return f"%{here}"


def _literal(number: float, type: Type) -> str:
    if type in ("int", "bool"):
        return str(int(number) - (1 << 64 if number >= 1 << 63 else 0))
    return vector_functions.real_literal(float(np.float32(number)) if type == "f32" else number)
