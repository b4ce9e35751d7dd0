"""Renders IR as CUDA C++ that needs no header."""

import math

from sigmakin.kernel.ir import FUNCTIONS, GROUP, STAGED, Function, Module, Parameter, Routine

STRAIGHT_LINE_THREADS = 128
LINE_BYTES = 128  # one access to all banks of shared memory
HEADER_WORDS, CHUNK_WORDS = 2, 8  # a record is 16-bit words, read 8 at a time
LAST_RECORD, IDLE = 0xFFFF, 0xFFFE  # in place of a routine's number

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
    **{name: f"{name}({{0}}, {{1}})" for name in ("pow", "atan2", "flip")},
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
    "variable": "{type} {name} = {0};",
    "assign": "{0} = {1};",
    "when": "if ({0}) {{",
    "loop": "for (i64 {name} = 0; {name} < {0}; ++{name}) {{",
    "end": "}}",
}

_PRELUDE = f"""
typedef long long i64;
typedef unsigned long long u64;
#define INLINE __device__ __forceinline__
INLINE double flip(double x, i64 negate) {{
  return __hiloint2double(__double2hiint(x) ^ ((unsigned)negate << 31), __double2loint(x));
}}
INLINE float flip(float x, i64 negate) {{ return __int_as_float(__float_as_int(x) ^ ((unsigned)negate << 31)); }}

// One atomic for all the threads of a warp that want the same counter.
INLINE i64 claim(i64* counters, i64 which) {{
  const unsigned peers = __match_any_sync(__activemask(), which), lane = threadIdx.x % 32, leader = __ffs(peers) - 1;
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


def render(module: Module, registers: int, shared_scratch: bool) -> str:
    kernels = [_kernel(kernel) for kernel in module.kernels]
    return "\n".join(
        [_PRELUDE, *kernels, *([_staged(module, registers, shared_scratch)] if module.routines else [])]
    )


def _signature(parameters: dict[str, Parameter]) -> tuple[str, str]:
    """The parameters' declarations, and the statements that promise their alignment."""
    declarations, promises = "", ""
    for name, (storage, writable, aligned) in parameters.items():
        type = f"{_TYPES[storage]}*" if writable else f"const {_TYPES[storage]}*"
        declarations += f", {type} {'' if writable else '__restrict__ '}b_{name}"
        promises += f"b_{name} = ({type})__builtin_assume_aligned(b_{name}, 16);\n" * aligned
    return declarations, promises


def _kernel(function: Function) -> str:
    declarations, promises = _signature(function.parameters)
    threads = STRAIGHT_LINE_THREADS if function.lanes else GROUP
    return f"""
extern "C" __global__ void __launch_bounds__({threads}) {function.name}_kernel(const i64* count_at{declarations}) {{
{promises}const i64 count = *count_at;
#pragma unroll 1
for (i64 index = blockIdx.x * {threads} + threadIdx.x; index < count; index += gridDim.x * {threads}) {{
{_body(function)}
}}
}}"""


def _staged(module: Module, registers: int, shared_scratch: bool) -> str:
    """Each warp follows its own list of records. A record holds one task for every `events` lanes."""
    declarations, promises = _signature(module.routine_parameters)
    real = _TYPES[module.real]
    cases = "\n".join(
        f"case {number}: {{\n{_case(routine, real)}\nbreak; }}"
        for number, routine in enumerate(module.routines)
    )
    memory = "shared" if shared_scratch else "overflow + (i64)blockIdx.x * scratch_bytes"
    return f"""
typedef {real}2 Cell;
const int COLUMNS = {LINE_BYTES} / sizeof(Cell);
extern "C" __global__ void __maxnreg__({registers}) {STAGED}_kernel(const i64* count_at,
    const uint4* __restrict__ table, int events, int scratch_bytes, char* overflow{declarations}) {{
extern __shared__ __align__({LINE_BYTES}) char shared[];
{promises}const int count = *count_at, lane = threadIdx.x % 32, event = lane % events, tasks = 32 / events;
Cell* const scratch = (Cell*)({memory} + event / COLUMNS * (scratch_bytes / max(events / COLUMNS, 1))) + event % COLUMNS;
const unsigned first_record = ((const unsigned*)table)[threadIdx.x / 32] + lane / events;
for (int first = blockIdx.x * events; first < count; first += gridDim.x * events) {{
const i64 index = min(first + event, count - 1);
unsigned cursor = first_record;
uint4 ahead = table[cursor];
while (true) {{
const uint4 chunk0 = ahead, *record = table + cursor;
const unsigned routine = chunk0.x & 0xffff;
cursor += (chunk0.x >> 24) * tasks;
ahead = table[cursor];
for (int barriers = chunk0.x >> 16 & 0xff; barriers; --barriers) __barrier_sync(0);
if (routine == {LAST_RECORD}) break;
switch (routine) {{
{cases}
}}
__syncwarp();
}}
}}
}}"""


def _case(routine: Routine, real: str) -> str:
    chunks = math.ceil((HEADER_WORDS + routine.ports + routine.words) / CHUNK_WORDS)
    loads = "".join(f"const uint4 chunk{n} = record[{n} * tasks];\n" for n in range(1, chunks))
    return loads + _body(routine.function, routine.ports)


def _word(column: int) -> str:
    chunk, place = divmod(HEADER_WORDS + column, CHUNK_WORDS)
    return f"(chunk{chunk}.{'xyzw'[place // 2]} {'>> 16' if place % 2 else '& 0xffff'})"


def _body(function: Function, first_word: int = 0) -> str:
    lines, cells = [], set()
    for position, (operation, type, arguments, detail) in enumerate(function.instructions):
        operands, name = [f"v{argument}" for argument in arguments], f"v{position}"
        if operation in _STATEMENTS:
            lines.append(
                _STATEMENTS[operation].format(*operands, name=name, type=_TYPES.get(type), detail=detail)
            )
            continue
        if operation in ("read", "write"):
            port, (cell, half) = detail[0], divmod(detail[1], 2)
            place = f"(scratch + {_word(port)})[{cell} * COLUMNS]"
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
        elif operation == "word":
            expression = _word(first_word + detail)
        elif operation == "constant":
            expression = _literal(detail)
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
