"""Runs a `MatrixRoutine` on the tensor cores, which multiply doubles from the A100 on.

A warp takes MATRIX_TASKS inputs at once, which belong to as many tasks, or to fewer tasks of several events.
In each step it multiplies MATRIX_COLUMNS columns of weights by them. Lane 4n + k loads column k of input n,
and two of that column's weights (PTX ISA, "Matrix Fragments for mma.m16n8k4").
"""

import numpy as np

from sigmakin.kernel.schedule import MATRIX_COLUMNS, MATRIX_TASKS, TaskGroup

OLDEST_WITH_MATRIX_UNITS = 80

PRELUDE = """
struct Products { double upper0, upper1, lower0, lower1; };
INLINE void multiply(Products& c, double2 weights, double x) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(c.upper0), "+d"(c.upper1), "+d"(c.lower0), "+d"(c.lower1)
      : "d"(weights.x), "d"(weights.y), "d"(x));
#else
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(c.upper0), "+d"(c.upper1) : "d"(weights.x), "d"(x));
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(c.lower0), "+d"(c.lower1) : "d"(weights.y), "d"(x));
#endif
}
// Lane 4r + m holds rows r and r + 8 of the inputs 2m and 2m + 1. Lanes 4n to 4n + 3 get the sum of input n.
INLINE double sum_of_squares(const Products& re, const Products& im) {
  const double even = fma(re.upper0, re.upper0, fma(re.lower0, re.lower0,
                      fma(im.upper0, im.upper0, im.lower0 * im.lower0)));
  const double odd = fma(re.upper1, re.upper1, fma(re.lower1, re.lower1,
                     fma(im.upper1, im.upper1, im.lower1 * im.lower1)));
  const unsigned input = threadIdx.x % 32 / 4;
  double total = (input % 2 ? odd : even) + __shfl_xor_sync(~0u, input % 2 ? even : odd, 4);
  total += __shfl_xor_sync(~0u, total, 8);
  total += __shfl_xor_sync(~0u, total, 16);
  return __shfl_sync(~0u, total, input % 2 * 4 + input / 2);
}
"""


def by_lanes(bundle: TaskGroup, events: int) -> TaskGroup:
    """The bundle with a row for each lane. Lanes without a task of their own repeat the last one."""
    tasks = np.minimum(np.arange(MATRIX_TASKS) // events, len(bundle.inputs) - 1)
    steps = bundle.inputs[tasks].reshape(MATRIX_TASKS, -1, MATRIX_COLUMNS)
    rows = tasks.repeat(MATRIX_COLUMNS)
    inputs = steps.transpose(0, 2, 1).reshape(len(rows), -1)
    return bundle._replace(inputs=inputs, outputs=bundle.outputs[rows], immediates=bundle.immediates[rows])


def writing_lanes(outputs: np.ndarray, events: int) -> np.ndarray:
    """Which lanes of `by_lanes` write a result: the first of each input that is no repetition."""
    lanes = np.arange(len(outputs))
    is_new = np.diff(outputs[:: MATRIX_COLUMNS * events, 0], prepend=-1) != 0
    return (lanes % MATRIX_COLUMNS == 0) & is_new.repeat(MATRIX_COLUMNS * events)
