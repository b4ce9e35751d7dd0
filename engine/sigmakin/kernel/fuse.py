"""Fusing: rewrites the sums of products in a function as chains of multiply-adds.

It takes a function and gives one with the same results, up to rounding, in fewer instructions. Vendors'
compilers may not reorder sums. Doing it here fixes the rounding once, for every back end.
"""

from collections import Counter

from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, Value, apply

# These are emitted only when something needs them. A product that has become part of a multiply-add then
# disappears, and the others take a register for a shorter time.
_AT_FIRST_USE = ("constant", "immediate", "read", "flip", "mul", "neg")


def fuse(function: Function) -> Function:
    """Fuse a branch-free function. Each term is added where it was traced, to keep few values alive."""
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

    totals: dict[int, Value] = {}
    for position, instruction in enumerate(instructions):
        if is_sum[position]:
            root, negated = chain_of[position]
            terms = [(term, sign) for term, sign in signed_terms(position, negated) if not is_inner[term]]
            # A product goes last, so that there is a total to fuse it with.
            terms.sort(key=lambda signed: instructions[signed[0]].operation == "mul")
            for term, sign in terms:
                totals[root] = add_term(totals.get(root), term, sign)
            if root == position:
                values[position] = totals.pop(root)
        elif instruction.operation not in _AT_FIRST_USE:
            value(position)
    return tracer.finish(function.name, function.lanes)
