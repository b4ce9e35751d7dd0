"""Renders a module of IR as CUDA C++ that needs no header.

A straight-line kernel has one thread for each event. In the staged kernel, a whole block of threads works on
a few events, whose values lie in shared memory; `cuda.records` writes the table that it follows.
"""

import math

from sigmakin.backends.cuda import matrix, ptx
from sigmakin.backends.cuda.statements import (
    CHUNK_WORDS,
    HEADER_WORDS,
    TYPES,
    address_in,
    number_in,
    statements,
    word_of,
)
from sigmakin.kernel.ir import (
    GROUP,
    REAL_BYTES,
    STAGED,
    BufferSpec,
    Function,
    Module,
    Routine,
    Type,
)
from sigmakin.kernel.schedule import MATRIX_COLUMNS, MatrixRoutine, ParkingRoutine

WARP = 32
STRAIGHT_LINE_THREADS = 128  # in a block; these kernels take many registers, and small blocks waste fewer
LINE_BYTES = 128  # one access to all banks of shared memory
LAST_RECORD = 0xFFFF  # in place of a routine's number

_PRELUDE = f"""
typedef long long i64;
typedef unsigned long long u64;
#define INLINE __device__ __forceinline__
// A product with ±1 is one instruction; flipping the bit of a loaded pair of registers takes two.
INLINE double flip(double x, i64 negate) {{
  return x * __hiloint2double((unsigned)negate << 31 | 0x3ff00000, 0);
}}
INLINE float flip(float x, i64 negate) {{ return x * __int_as_float((unsigned)negate << 31 | 0x3f800000); }}

// The library's own refinements, without its branches for zero, infinity and subnormal numbers.
INLINE double inverse(double x) {{
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y, 1.0);
  y = fma(y, fma(error, error, error), y);
  return fma(y, fma(-x, y, 1.0), y);
}}
INLINE double inverse_root(double x) {{
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y * y, 1.0);
  return fma(fma(error, 0.375, 0.5), y * error, y);
}}
INLINE float inverse(float x) {{ return __fdividef(1.0f, x); }}
INLINE float inverse_root(float x) {{ return rsqrtf(x); }}

// One atomic for all the threads of a warp that want the same counter.
INLINE i64 claim(i64* counters, i64 which) {{
  const unsigned peers = __match_any_sync(__activemask(), which);
  const unsigned lane = threadIdx.x % 32, leader = __ffs(peers) - 1;
  const u64 first = lane == leader ? atomicAdd((u64*)counters + which, (u64)__popc(peers)) : 0;
  return __shfl_sync(peers, first, leader) + __popc(peers & ((1u << lane) - 1));
}}

INLINE void write_time(i64* stamp) {{
  if (stamp && !blockIdx.x && !threadIdx.x) {{
    i64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    *stamp = now;
  }}
}}

struct add_of {{ template <class T> INLINE T operator()(T a, T b) {{ return a + b; }} }};
struct max_of {{ template <class T> INLINE T operator()(T a, T b) {{ return a < b ? b : a; }} }};
template <class T, class Join> INLINE T scan(T x, Join join) {{
  __shared__ T totals[{GROUP // 32}];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int step = 1; step < 32; step *= 2) {{
    const T earlier = __shfl_up_sync(~0u, x, step);
    if (lane >= step) x = join(earlier, x);
  }}
  if (lane == 31) totals[warp] = x;
  __syncthreads();
  T before = 0;
  for (int other = 0; other < warp; ++other) before = join(before, totals[other]);
  __syncthreads();
  return join(before, x);
}}
"""


def line_cells(real: Type, overflows: bool) -> int:
    """The distance, in cells, from one cell of a value to its next.

    In shared memory it is a whole line, so that a value keeps to one bank. In slower memory the cells are
    adjacent, so that a value takes few transactions.
    """
    return 1 if overflows else LINE_BYTES // (2 * REAL_BYTES[real])


def render(module: Module, registers: int) -> str:
    kernels = [_kernel(kernel) for kernel in module.kernels]
    return "\n".join([_PRELUDE, *kernels, *([_staged(module, registers)] if module.routines else [])])


def _signature(parameters: dict[str, BufferSpec]) -> tuple[str, str]:
    """The parameters' declarations, and the statements that promise their alignment."""
    declarations, promises = "", ""
    for name, (storage, writable, aligned, _) in parameters.items():
        type = f"{TYPES[storage]}*" if writable else f"const {TYPES[storage]}*"
        declarations += f", {type} {'' if writable else '__restrict__ '}b_{name}"
        promises += f"b_{name} = ({type})__builtin_assume_aligned(b_{name}, 16);\n" * aligned
    return declarations, promises


def _kernel(function: Function) -> str:
    declarations, promises = _signature(function.parameters)
    threads = STRAIGHT_LINE_THREADS if function.lanes else GROUP
    body = "\n".join(statements(function))
    return f"""
extern "C" __global__ void __launch_bounds__({threads})
{function.name}_kernel(const i64* count_at, i64* stamp{declarations}) {{
write_time(stamp);
{promises}const i64 count = *count_at;
#pragma unroll 1
for (i64 index = blockIdx.x * {threads} + threadIdx.x; index < count; index += gridDim.x * {threads}) {{
{body}
}}
}}"""


def _staged(module: Module, registers: int) -> str:
    """The staged kernel, in which each warp follows its own list of records.

    A record gives the warp tasks of one routine. Each task takes `events` lanes, one for each event of the
    block. The record's first word is the routine. Its second is the number of barriers to wait at first, with
    the top bit set if the lane has a task. The task's ports and immediates follow, and then the upper
    half of each parked port's address.

    Each block has `slow_bytes` of global memory: first for parked values, then for a scratch that overflows.
    """
    declarations, promises = _signature(module.routine_parameters)
    real = TYPES[module.real]
    numbers = {0.0: 0}
    cases = "\n".join(
        _matrix_case(number, routine)
        if isinstance(routine, MatrixRoutine)
        else _case(number, routine, numbers, module.overflows)
        for number, routine in enumerate(module.routines)
    )
    memory = "SLOW" if module.overflows else "shared"
    return f"""{matrix.PRELUDE * any(isinstance(routine, MatrixRoutine) for routine in module.routines)}
typedef {real}2 Cell;
const int COLUMNS = {line_cells(module.real, module.overflows)};
__constant__ double numbers[] = {{{", ".join(map(repr, numbers))}}};
#define SLOW (slow_memory + (i64)blockIdx.x * slow_bytes)
#define PARKED(lower, upper) ((Cell*)SLOW + event + ((lower) | (upper) << 16))
// One instruction takes a word out of its pair, scales it and adds the event's place.
#define LOW(pair) ((Cell*)({memory} + __dp2a_lo(pair, (unsigned)sizeof(Cell), origin)))
#define HIGH(pair) ((Cell*)({memory} + __dp2a_lo(pair, (unsigned)sizeof(Cell) << 8, origin)))
extern __shared__ __align__({LINE_BYTES}) char shared[];
extern "C" __global__ void __maxnreg__({registers}) {STAGED}_kernel(const i64* count_at, i64* stamp,
    const uint4* __restrict__ table, int events, int slow_bytes, char* slow_memory{declarations}) {{
write_time(stamp);
{promises}const uint4 lane = table[threadIdx.x % 32];
const int count = *count_at, event = lane.x;
const unsigned origin = lane.z, first_record = table[threadIdx.x / 32].w + lane.y;
#pragma unroll 1
for (int first = blockIdx.x * events; first < count; first += gridDim.x * events) {{
const uint4* record = table + first_record;
uint4 chunk0 = *record;
while (true) {{
const unsigned routine = chunk0.x & 0xffff;
#pragma unroll 1
for (unsigned barriers = chunk0.x & 0x7fff0000; barriers; barriers -= 0x10000) __syncthreads();
if (routine == {LAST_RECORD}) break;
const bool has_task = (int)chunk0.x < 0;
switch (routine) {{
{cases}
default: __builtin_unreachable();
}}
}}
}}
}}"""


def _case(number: int, routine: Routine, numbers: dict[float, int], overflows: bool) -> str:
    """The code of one routine. It first loads the next record's header, which arrives while it runs."""
    parked = routine.parked if isinstance(routine, ParkingRoutine) else ()
    uppers = {port: routine.ports + routine.immediates + n for n, port in enumerate(parked)}
    chunks = math.ceil((HEADER_WORDS + routine.ports + routine.immediates + len(parked)) / CHUNK_WORDS)
    loads = "".join(f"const uint4 chunk{n} = record[{n * WARP}];\n" for n in range(1, chunks))
    offsets = {"index": "0", "upcoming": "gridDim.x * events"}
    indices = [
        f"const i64 {name} = min(first + event + (int)({offset}), count - 1);"
        for name, offset in offsets.items()
    ]
    in_cpp = statements(routine.function, routine.ports, numbers, uppers)
    record = ptx.Record(word_of, routine.ports, range(routine.ports) if overflows else parked, LINE_BYTES)
    return f"""case {number}: {{
const uint4 ahead = record[{chunks * WARP}];
if (has_task) {{
{loads}{"".join(indices)}
{ptx.with_blocks(routine.function, record, in_cpp)}
}}
__syncwarp();
record += {chunks * WARP}; chunk0 = ahead;
break; }}"""


def _matrix_case(number: int, routine: MatrixRoutine) -> str:
    """The code of a routine for the tensor cores; see `cuda.matrix`.

    Its record has a row for each lane, whatever the number of events. The first chunk holds only the
    immediate. The lane's inputs follow, then its output, and whether it is to write that.
    """
    steps = (routine.ports - 1) // MATRIX_COLUMNS
    first = CHUNK_WORDS - HEADER_WORDS
    chunks = 1 + math.ceil((steps + 2) / CHUNK_WORDS)
    lines = [f"const uint4 chunk{n} = own[{n * WARP}];" for n in range(1, chunks)]
    for step in range(steps):
        products = ["multiply(re, w, x.x);", "multiply(im, w, x.y);"][: routine.parts]
        loads = f"const double2 w = weights[{step * WARP}], x = *{address_in(first + step)};"
        lines.append(f"{{ {loads} {' '.join(products)} }}")
    body = "\n".join(lines)
    return f"""case {number}: {{
const uint4 ahead = record[{chunks * WARP}];
const uint4* own = record + (threadIdx.x % 32 - lane.y);
const unsigned origin = __shfl_sync(~0u, lane.z, threadIdx.x % 32 / {MATRIX_COLUMNS});
const double2* weights = (const double2*)b_numbers + 2 * ({number_in(0)}) + threadIdx.x % 32;
Products re = {{}}, im = {{}};
{body}
const double total = sum_of_squares(re, im);
if ({number_in(first + steps + 1)}) {address_in(first + steps)}->x = total;
__syncwarp();
record += {chunks * WARP}; chunk0 = ahead;
break; }}"""
