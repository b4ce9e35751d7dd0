"""Fusing keeps a function's values. They are compared in exact arithmetic, where no rounding differs."""

import operator
import random
from fractions import Fraction

import pytest

from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.trace import Tracer

OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "fma": lambda a, b, c: a * b + c,
}
INPUTS = 8


def interpret(function, inputs):
    values, outputs = [], {}
    for operation, _, arguments, detail in function.instructions:
        operands = [values[argument] for argument in arguments]
        if operation == "constant":
            values.append(Fraction(detail))
        elif operation == "load":
            values.append(inputs[int(operands[0])])
        elif operation == "store":
            outputs[int(operands[0])] = operands[1]
            values.append(None)
        else:
            values.append(OPERATIONS[operation](*operands))
    return [outputs[index] for index in range(len(outputs))]


def traced(formula):
    tracer = Tracer()
    inputs, outputs = tracer.buffer("inputs"), tracer.buffer("outputs", writable=True)
    for index, result in enumerate(formula([inputs[n] for n in range(INPUTS)])):
        outputs[index] = result
    return tracer.finish("formula", lanes=True)


def random_formula(seed):
    """Sums, differences and products with random signs, some of whose results are used several times."""

    def formula(inputs):
        generator, values = random.Random(seed), list(inputs)
        for _ in range(40):
            operation = generator.choice([operator.add, operator.sub, operator.mul, lambda a, b: abs(a) - b])
            first = generator.choice(values[-3:]) * generator.choice([1, -1, 1, 3])
            second = generator.choice(inputs if operation is operator.mul else values)
            values.append(operation(first, second) if generator.random() < 0.5 else operation(second, first))
        return [values[-1], *generator.sample(values, 3)]

    return formula


def test_random_formulas_keep_their_values_in_fewer_operations():
    before = after = 0
    for seed in range(100):
        generator, formula = random.Random(-seed), random_formula(seed)
        inputs = [Fraction(generator.randint(-99, 99), 7) for _ in range(INPUTS)]
        function = traced(formula)
        fused = fuse(function)
        assert interpret(fused, inputs) == interpret(function, inputs) == formula(inputs)
        assert fused.arithmetic <= function.arithmetic
        before += function.arithmetic
        after += fused.arithmetic
    assert after < before


@pytest.mark.parametrize(
    ("formula", "before", "after"),
    [
        pytest.param(
            lambda x: [x[0] * x[1] - x[2] * x[3] - x[4] * x[5] - x[6] * x[7]], 7, 4, id="scalar product"
        ),
        pytest.param(
            lambda x: [(x[0] * x[1] + x[2] * x[3]) - (x[4] * x[5] - x[6] * x[7])], 7, 4, id="nested sums"
        ),
        pytest.param(lambda x: [x[0] * x[1] + x[2]], 2, 1, id="product first"),
        pytest.param(lambda x: [(x[0] + x[1]) * x[2]], 2, 2, id="nothing to fuse"),
        pytest.param(
            lambda x: [(s := x[0] * x[1] + x[2]) + x[3], s - x[4]], 4, 3, id="a sum that is used twice"
        ),
    ],
)
def test_a_sum_of_products_takes_one_operation_for_each_term(formula, before, after):
    function, inputs = traced(formula), [2, 3, 5, 7, 11, 13, 17, 19]
    fused = fuse(function)
    assert (function.arithmetic, fused.arithmetic) == (before, after)
    assert interpret(fused, inputs) == formula(inputs)


def test_integer_arithmetic_is_not_fused():
    tracer = Tracer()
    tracer.buffer("outputs", writable=True)[tracer.index * 4 + 1] = 1.0
    assert not fuse(tracer.finish("address")).uses("fma")


def test_an_input_is_read_before_the_output_in_its_place_is_written():
    tracer = Tracer()
    first, second = (tracer.emit("read", "f64", detail=(port, 0)) for port in (0, 1))
    for port, value in ((2, second), (3, first)):
        tracer.emit("write", "void", value, detail=(port, 0))
    ports = [each.detail[0] for each in fuse(tracer.finish("swap")).instructions]
    assert ports.index(0) < ports.index(2)
