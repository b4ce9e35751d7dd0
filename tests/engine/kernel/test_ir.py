import pytest

from sigmakin.errors import CompilerError
from sigmakin.kernel.ir import Function, Instruction, verify
from sigmakin.runtime.kernels.module import batch_kernels

ONE = Instruction("constant", "f64", (), 1.0)
TRUE = Instruction("eq", "bool", (0, 0))
WHEN, END = Instruction("when", "void", (1,)), Instruction("end", "void", ())


@pytest.mark.parametrize(
    ("instructions", "lanes", "message"),
    [
        ([ONE, Instruction("cube", "f64", (0,))], False, "instruction 1 .cube.: unknown operation"),
        ([ONE, Instruction("add", "f64", (0,))], False, "wrong number of arguments"),
        ([ONE, Instruction("add", "f64", (0, 1))], False, "outside the region"),
        ([ONE, TRUE, WHEN, ONE, END, Instruction("neg", "f64", (3,))], False, "outside the region"),
        ([ONE, TRUE, WHEN, Instruction("scan", "f64", (0,), "add"), END], False, "must reach a scan"),
        ([Instruction("index", "int", ()), TRUE, WHEN, END], True, "cannot run in vector lanes"),
    ],
)
def test_a_malformed_function_is_refused(instructions, lanes, message):
    with pytest.raises(CompilerError, match=message):
        verify(Function("broken", instructions, {}, lanes))


def test_tracing_is_repeatable_and_well_formed():
    first, second = (batch_kernels(4, 2).kernels for _ in range(2))
    assert first == second
    for kernel in first:
        verify(kernel)
