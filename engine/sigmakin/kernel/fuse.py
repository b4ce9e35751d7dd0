"""Rewrites sums of products as chains of multiply-adds.

Vendors' compilers may not reassociate sums. Doing it here fixes the rounding once, for every back end.
"""

from collections import Counter

from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, Value, apply

_AT_FIRST_USE = ("constant", "immediate", "read", "flip", "mul", "neg")


def fuse(function: Function) -> Function:
    """Takes a branch-free function. Each link stays where its term was traced, to keep few values alive."""
    instructions = function.instructions
    is_sum = [i.operation in ("add", "sub") and i.type != "int" for i in instructions]
    uses = Counter(argument for instruction in instructions for argument in instruction.arguments)

    # A sum that feeds only another sum joins that one's chain, with a sign.
    chain_of: dict[int, tuple[int, bool]] = {}
    for position in reversed(range(len(instructions))):
        if is_sum[position]:
            root, negated = chain_of.setdefault(position, (position, False))
            for side, argument in enumerate(instructions[position].arguments):
                if is_sum[argument] and uses[argument] == 1:
                    chain_of[argument] = (
                        root,
                        negated != (side == 1 and instructions[position].operation == "sub"),
                    )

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

    def link(total: Value | None, term: int, negated: bool) -> Value:
        if total is not None and instructions[term].operation == "mul":
            first, second = map(value, instructions[term].arguments)
            return apply("fma", -first if negated else first, second, total)
        addend = -value(term) if negated else value(term)
        return addend if total is None else total + addend

    totals: dict[int, Value] = {}
    for position, (operation, _, arguments, _) in enumerate(instructions):
        if is_sum[position]:
            root, negated = chain_of[position]
            terms = [
                (argument, negated != (side == 1 and operation == "sub"))
                for side, argument in enumerate(arguments)
                if not (is_sum[argument] and uses[argument] == 1)
            ]
            for term, sign in sorted(terms, key=lambda term: instructions[term[0]].operation == "mul"):
                totals[root] = link(totals.get(root), term, sign)
            if root == position:
                values[position] = totals.pop(root)
        elif operation not in _AT_FIRST_USE:
            value(position)
    return tracer.finish(function.name, function.lanes)
