"""Renders IR as CUDA C++ that needs no header."""

import math
import struct

from sigmakin.kernel.ir import (
    FUNCTIONS,
    GROUP,
    REAL_BYTES,
    STAGED,
    BufferSpec,
    Function,
    Module,
    Routine,
    Type,
)

WARP, STRAIGHT_LINE_THREADS = 32, 128
LINE_BYTES = 128  # one access to all banks of shared memory
HEADER_WORDS, CHUNK_WORDS = 2, 8  # a record is 16-bit words, read 8 at a time
LAST_RECORD = 0xFFFF  # in place of a routine's number
_MOST_NUMBERS = 8000  # constant memory holds 64 KiB

_TYPES = {"f32": "float", "f64": "double", "int": "i64", "bool": "bool", "i32": "int", "i64": "i64"}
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
    "current": "{0}",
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
    """From one cell of a value to the next.

    In shared memory a value keeps to one bank; elsewhere to few sectors.
    """
    return 1 if overflows else LINE_BYTES // (2 * REAL_BYTES[real])


def render(module: Module, registers: int) -> str:
    kernels = [_kernel(kernel) for kernel in module.kernels]
    return "\n".join([_PRELUDE, *kernels, *([_staged(module, registers)] if module.routines else [])])


def _signature(parameters: dict[str, BufferSpec]) -> tuple[str, str]:
    """The parameters' declarations, and the statements that promise their alignment."""
    declarations, promises = "", ""
    for name, (storage, writable, aligned, _) in parameters.items():
        type = f"{_TYPES[storage]}*" if writable else f"const {_TYPES[storage]}*"
        declarations += f", {type} {'' if writable else '__restrict__ '}b_{name}"
        promises += f"b_{name} = ({type})__builtin_assume_aligned(b_{name}, 16);\n" * aligned
    return declarations, promises


def _kernel(function: Function) -> str:
    declarations, promises = _signature(function.parameters)
    threads = STRAIGHT_LINE_THREADS if function.lanes else GROUP
    return f"""
extern "C" __global__ void __launch_bounds__({threads})
{function.name}_kernel(const i64* count_at{declarations}) {{
{promises}const i64 count = *count_at;
#pragma unroll 1
for (i64 index = blockIdx.x * {threads} + threadIdx.x; index < count; index += gridDim.x * {threads}) {{
{_body(function)}
}}
}}"""


def _staged(module: Module, registers: int) -> str:
    """Each warp follows its own list of records. A record holds one task for every `events` lanes.

    Its header is the routine, then the barriers to wait at, with the top bit set if the lane has a task.
    """
    declarations, promises = _signature(module.routine_parameters)
    real, numbers = _TYPES[module.real], {0.0: 0}
    cases = "\n".join(_case(number, routine, numbers) for number, routine in enumerate(module.routines))
    memory = "(overflow + (i64)blockIdx.x * scratch_bytes)" if module.overflows else "shared"
    return f"""
typedef {real}2 Cell;
const int COLUMNS = {line_cells(module.real, module.overflows)};
__constant__ double numbers[] = {{{", ".join(map(repr, numbers))}}};
// One instruction takes a word out of its pair, scales it and adds the event's place.
#define LOW(pair) ((Cell*)({memory} + __dp2a_lo(pair, (unsigned)sizeof(Cell), origin)))
#define HIGH(pair) ((Cell*)({memory} + __dp2a_lo(pair, (unsigned)sizeof(Cell) << 8, origin)))
extern __shared__ __align__({LINE_BYTES}) char shared[];
extern "C" __global__ void __maxnreg__({registers}) {STAGED}_kernel(const i64* count_at,
    const uint4* __restrict__ table, int events, int scratch_bytes, char* overflow{declarations}) {{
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


def _case(number: int, routine: Routine, numbers: dict[float, int]) -> str:
    """The next record's header is loaded first, so that it has arrived when this task ends."""
    chunks = math.ceil((HEADER_WORDS + routine.ports + routine.immediates) / CHUNK_WORDS)
    loads = "".join(f"const uint4 chunk{n} = record[{n * WARP}];\n" for n in range(1, chunks))
    offsets = {"index": "0", "upcoming": "gridDim.x * events"}
    indices = [
        f"const i64 {name} = min(first + event + (int)({offset}), count - 1);"
        for name, offset in offsets.items()
    ]
    return f"""case {number}: {{
const uint4 ahead = record[{chunks * WARP}];
if (has_task) {{
{loads}{"".join(indices)}
{_body(routine.function, routine.ports, numbers)}
}}
__syncwarp();
record += {chunks * WARP}; chunk0 = ahead;
break; }}"""


def _word(column: int) -> tuple[str, bool]:
    """The pair of words that holds a column of the record, and whether it is the upper one."""
    chunk, place = divmod(HEADER_WORDS + column, CHUNK_WORDS)
    return f"chunk{chunk}.{'xyzw'[place // 2]}", bool(place % 2)


def _body(function: Function, first_immediate: int = 0, numbers: dict[float, int] | None = None) -> str:
    """`numbers` collects the doubles that are too long for an instruction to hold."""
    lines, cells = [], set()
    for position, (operation, type, arguments, detail) in enumerate(function.instructions):
        operands, name = [f"v{argument}" for argument in arguments], f"v{position}"
        if operation in _STATEMENTS:
            detail = ("#pragma unroll 16\n" if detail else "") if operation == "loop" else detail
            lines.append(
                _STATEMENTS[operation].format(*operands, name=name, type=_TYPES.get(type), detail=detail)
            )
            continue
        if operation in ("read", "write"):
            port, (cell, half), (pair, upper) = detail[0], divmod(detail[1], 2), _word(detail[0])
            place = f"{'HIGH' if upper else 'LOW'}({pair})[{cell} * COLUMNS]"
            if operation == "write":
                lines.append(
                    f"{place} = Cell{{{', '.join(operands)}}};"
                    if operands[1:]
                    else f"{place}.x = {operands[0]};"
                )
                continue
            if (port, cell) not in cells:
                cells.add((port, cell))
                lines.append(f"const Cell c{port}_{cell} = {place};")
            expression = f"c{port}_{cell}.{'xy'[half]}"
        elif operation == "immediate":
            pair, upper = _word(first_immediate + detail)
            expression = f"{pair} >> 16" if upper else f"{pair} & 0xffff"
        elif operation == "constant":
            is_long = type == "f64" and math.isfinite(detail) and any(struct.pack("<d", detail)[:4])
            is_listed = (
                numbers is not None and is_long and (detail in numbers or len(numbers) < _MOST_NUMBERS)
            )
            expression = (
                f"numbers[{numbers.setdefault(detail, len(numbers))}]"
                if numbers and is_listed
                else _literal(detail)
            )
        else:
            template = _UNSIGNED.get(operation) if type == "int" else None
            expression = (template or _TEMPLATES[operation]).format(*operands, detail=detail)
        lines.append(f"const {_TYPES[type]} {name} = {expression};")
    return "\n".join(lines)


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"{number}ull"
    return (
        repr(number)
        if math.isfinite(number)
        else f"__longlong_as_double(0x7ff{'8' if math.isnan(number) else '0'}ll << 48)"
    )
