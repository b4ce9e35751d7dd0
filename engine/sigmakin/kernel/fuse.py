"""Fusing: rewrites the sums of products in a function as chains of multiply-adds.

It takes a function and gives one with the same results, up to rounding, in fewer instructions. Vendors'
compilers may not reorder sums. Doing it here fixes the rounding once, for every back end.
"""

from collections import Counter, defaultdict
from contextlib import ExitStack

from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, Value, apply

# These are emitted only when something needs them. A product that has become part of a multiply-add then
# disappears, and the others take a register for a shorter time.
_AT_FIRST_USE = ("constant", "immediate", "read", "flip", "mul", "neg")


def fuse(function: Function) -> Function:
    """Each term is added where it was traced, to keep few values alive.

    The function may have `when` regions, but none within another, and no loop.
    """
    instructions = function.instructions
    is_sum = [each.operation in ("add", "sub") and each.type != "int" for each in instructions]
    uses = Counter(argument for instruction in instructions for argument in instruction.arguments)
    is_inner = [is_sum[position] and uses[position] == 1 for position in range(len(instructions))]

    def signed_terms(position: int, negated: bool) -> list[tuple[int, bool]]:
        """The two arguments of a sum, and whether each is subtracted from the chain's total."""
        operation, _, (first, second), _ = instructions[position]
        return [(first, negated), (second, negated != (operation == "sub"))]

    # A sum that feeds only another sum joins that one's chain. A chain is named by its last sum, the root.
    chain_of: dict[int, tuple[int, bool]] = {}
    for position in reversed(range(len(instructions))):
        if is_sum[position]:
            root, negated = chain_of.setdefault(position, (position, False))
            for term, sign in signed_terms(position, negated):
                if is_inner[term]:
                    chain_of[term] = root, sign

    # A variable's value is there from the start, so the chain that adds to it can begin with it.
    first_sums = {root: position for position, (root, _) in sorted(chain_of.items(), reverse=True)}
    seeds = {
        root: (term, sign)
        for position, (root, negated) in chain_of.items()
        for term, sign in signed_terms(position, negated)
        if instructions[term].operation == "recall" and uses[term] == 1 and term < first_sums[root]
    }

    tracer = Tracer()
    tracer.parameters = function.parameters
    values: dict[int, Value] = {}

    def value(position: int) -> Value:
        if position not in values:
            operation, type, arguments, detail = instructions[position]
            values[position] = tracer.emit(
                operation, type, *map(value, arguments), detail=detail, shared=False
            )
        return values[position]

    def add_term(total: Value | None, term: int, negated: bool) -> Value:
        if total is not None and instructions[term].operation == "mul":
            first, second = map(value, instructions[term].arguments)
            return apply("fma", -first if negated else first, second, total)
        addend = -value(term) if negated else value(term)
        return addend if total is None else total + addend

    overwritten = _reads_in_place(function)
    totals: dict[int, Value] = {}
    region, outside = ExitStack(), 0
    for position, instruction in enumerate(instructions):
        if instruction.operation == "when":
            region.enter_context(tracer.when(value(instruction.arguments[0])))
            outside = len(values)
        elif instruction.operation == "end":
            region.close()
            while len(values) > outside:  # what was first used in the region is emitted anew after it
                values.popitem()
        elif is_sum[position]:
            root, negated = chain_of[position]
            terms = [(term, sign) for term, sign in signed_terms(position, negated) if not is_inner[term]]
            if root in seeds:
                if root not in totals:
                    totals[root] = add_term(None, *seeds[root])
                terms = [signed for signed in terms if signed != seeds[root]]
            # A product goes last, so that there is a total to fuse it with.
            terms.sort(key=lambda signed: instructions[signed[0]].operation == "mul")
            for term, sign in terms:
                totals[root] = add_term(totals.get(root), term, sign)
            if root == position:
                values[position] = totals.pop(root)
        elif instruction.operation == "write":
            for earlier in (*instruction.arguments, *overwritten[instruction.detail[0]], position):
                value(earlier)
        elif instruction.operation not in _AT_FIRST_USE:
            value(position)
    return tracer.finish(function.name, function.lanes)


def _reads_in_place(function: Function) -> dict[int, list[int]]:
    """For each output port, the reads of the input that it may overwrite; see `kernel.memory.in_place`."""
    outputs = {each.detail[0] for each in function.instructions if each.operation == "write"}
    reads = defaultdict(list)
    if min(outputs, default=0) == len(outputs):  # as many inputs as outputs
        for position, (operation, _, _, detail) in enumerate(function.instructions):
            if operation == "read":
                reads[detail[0] + len(outputs)].append(position)
    return reads
