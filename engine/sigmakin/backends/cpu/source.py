"""Renders a module as LLVM assembly, by wrapping the bodies from `render` in the loops that threads run.

Every kernel is `void (i64* frame, i8* scratch)`. The frame is one array for all threads of a launch, with the
fields below. The threads claim stretches of indices from it until none is left.
"""

from sigmakin.backends.cpu.render import Body
from sigmakin.kernel.ir import STAGED, Module, Routine

NEXT, STRETCH, COUNT, TABLE, BUFFERS = range(5)  # the frame's fields


def render(module: Module, lanes: int, has_fma: bool, spin_lanes: bool) -> str:
    indices = 1 if spin_lanes else lanes  # that run together
    parts = ["@nothing = private global i64 0"]  # what is read in place of an absent buffer
    bodies = []
    for kernel in module.kernels:
        body = Body(kernel, lanes if kernel.lanes else 1, has_fma, spin_lanes)
        bodies.append(body)
        together = indices if kernel.lanes else 1
        parts.append(_kernel(kernel.name, list(kernel.parameters), together, body.allocations, body.lines))
    if module.routines:
        names = list(module.routine_parameters)
        for number, routine in enumerate(module.routines):
            body = Body(routine.function, lanes, has_fma, spin_lanes, first_immediate=routine.ports)
            bodies.append(body)
            parts.append(_routine(number, routine, names, indices, body))
        parts.append(_kernel(STAGED, [], indices, [], _dispatch(len(module.routines), indices)))
    parts += sorted(set().union(*(body.declarations for body in bodies)))
    parts.append(
        'attributes #0 = { noinline nounwind "prefer-vector-width"="512" "min-legal-vector-width"="1024" }'
    )
    return "\n".join(parts)


def _index_type(lanes: int) -> str:
    return f"<{lanes} x i64>" if lanes > 1 else "i64"


def _field(name: str, type: str, position: int) -> str:
    pointer = f"%{name}.field = getelementptr i64, ptr %frame, i64 {position}"
    return f"{pointer}\n%{name} = load {type}, ptr %{name}.field"


def _indices(lanes: int) -> str:
    """Sets %index for each lane. Lanes past the end repeat the last index, so they store what it stores."""
    if lanes == 1:
        return "%index = add i64 %first, 0"
    vector = _index_type(lanes)
    everywhere = f"poison, <{lanes} x i32> zeroinitializer"
    return f"""%last = sub i64 %stop, 1
%last.one = insertelement {vector} poison, i64 %last, i32 0
%last.all = shufflevector {vector} %last.one, {vector} {everywhere}
%first.one = insertelement {vector} poison, i64 %first, i32 0
%first.all = shufflevector {vector} %first.one, {vector} {everywhere}
%wanted = add {vector} %first.all, <{", ".join(f"i64 {lane}" for lane in range(lanes))}>
%inside = icmp slt {vector} %wanted, %last.all
%index = select <{lanes} x i1> %inside, {vector} %wanted, {vector} %last.all"""


def _kernel(name: str, buffers: list[str], lanes: int, allocations: list[str], lines: list[str]) -> str:
    """A function that claims stretches of indices, and runs `lines` for `lanes` of them at a time."""
    fields = [_field(f"buffer.{buffer}", "ptr", BUFFERS + n) for n, buffer in enumerate(buffers)]
    entry, body = "\n".join([*allocations, *fields]), "\n".join(lines)
    return f"""define void @{name}(ptr %frame, ptr %scratch) #0 {{
entry:
{entry}
{_field("stretch", "i64", STRETCH)}
{_field("count", "i64", COUNT)}
{_field("table", "ptr", TABLE)}
br label %claim
claim:
%start = atomicrmw add ptr %frame, i64 %stretch monotonic
%unclaimed = add i64 %start, %stretch
%short = icmp slt i64 %count, %unclaimed
%stop = select i1 %short, i64 %count, i64 %unclaimed
%any = icmp slt i64 %start, %stop
br i1 %any, label %step, label %done
step:
%first = phi i64 [%start, %claim], [%following, %stepped]
{_indices(lanes)}
{body}
br label %stepped
stepped:
%following = add i64 %first, {lanes}
%more = icmp slt i64 %following, %stop
br i1 %more, label %step, label %claim
done:
ret void
}}"""


def _routine(number: int, routine: Routine, names: list[str], lanes: int, body: Body) -> str:
    """A function that runs a routine for consecutive rows of the table, and returns where they end."""
    fields = [
        _field(f"buffer.{name}", "ptr", BUFFERS + names.index(name)) for name in routine.function.parameters
    ]
    entry, lines = "\n".join([*body.allocations, *fields]), "\n".join(body.lines)
    parameters = f"ptr %frame, ptr %scratch, ptr %rows, i32 %count, {_index_type(lanes)} %index"
    return f"""define internal fastcc ptr @routine{number}({parameters}) #0 {{
entry:
{entry}
br label %task
task:
%row = phi ptr [%rows, %entry], [%following, %finished]
%left = phi i32 [%count, %entry], [%fewer, %finished]
{lines}
br label %finished
finished:
%following = getelementptr i32, ptr %row, i64 {routine.ports + routine.immediates}
%fewer = sub i32 %left, 1
%more = icmp ne i32 %fewer, 0
br i1 %more, label %task, label %done
done:
ret ptr %following
}}"""


def _dispatch(routines: int, lanes: int) -> list[str]:
    """The body of the staged kernel, which calls the routines that the table lists.

    The table is a list of (routine, number of tasks, their rows). A routine that does not exist ends it.
    """
    arrivals = "".join(f", [%after{number}, %call{number}]" for number in range(routines))
    cases = " ".join(f"i32 {number}, label %call{number}" for number in range(routines))
    lines = [
        "br label %fetch",
        "fetch:",
        f"%cursor = phi ptr [%table, %step]{arrivals}",
        "%routine = load i32, ptr %cursor",
        "%tasks.field = getelementptr i32, ptr %cursor, i64 1",
        "%tasks = load i32, ptr %tasks.field",
        "%rows = getelementptr i32, ptr %cursor, i64 2",
        f"switch i32 %routine, label %finished [{cases}]",
    ]
    arguments = f"ptr %frame, ptr %scratch, ptr %rows, i32 %tasks, {_index_type(lanes)} %index"
    for number in range(routines):
        lines += [
            f"call{number}:",
            f"%after{number} = call fastcc ptr @routine{number}({arguments})",
            "br label %fetch",
        ]
    return [*lines, "finished:"]
