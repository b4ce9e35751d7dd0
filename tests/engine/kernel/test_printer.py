from sigmakin.kernel.ir import Module, Routine
from sigmakin.kernel.printer import format_module
from sigmakin.kernel.trace import Tracer

EXPECTED = """\
kernel clip(x: f64?, out: writable f64)
  %0: int = index
  %1: f64 = constant 0.0
  %2: f64 = load_or x, %0, %1
  %3: bool = lt %1, %2
  when %3
    %5: f64 = mul %2, %2
    store out, %0, %5
  end

routine 0 Copy()
  %0: f32 = read (0, 1)
  write (1, 0), %0"""


def test_a_module_is_printed_with_its_buffers_regions_and_routines():
    kernel = Tracer()
    x = kernel.buffer("x").get(kernel.index, 0.0)
    with kernel.when(x > 0.0):
        kernel.buffer("out", writable=True)[kernel.index] = x * x
    routine = Tracer()
    routine.emit("write", "void", routine.emit("read", "f32", detail=(0, 1)), detail=(1, 0))
    module = Module([kernel.finish("clip")], [Routine(routine.finish("Copy"), ports=2, immediates=0)])
    assert format_module(module) == EXPECTED
