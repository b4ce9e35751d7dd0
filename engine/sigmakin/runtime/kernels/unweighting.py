"""Accept or reject, sum, and compact in input order. Every sum is taken in a fixed order."""

import numpy as np
from numpy.typing import DTypeLike

from sigmakin.kernel.ir import GROUP, Function, Scan, storage_of
from sigmakin.kernel.trace import Tracer, Value, apply, cast, is_finite, select
from sigmakin.runtime.kernels.control import Control, Header, Segment, SegmentView, segment_field
from sigmakin.runtime.kernels.random import ACCEPTANCE, uniform_pair

DROPPED = -2  # the family of a row that a screen has rejected unevaluated; a skipped row has −1
SAMPLE_BUFFERS: dict[str, DTypeLike] = {
    "index": np.int64,
    "me": np.float64,
    "weight": np.float64,
    "subprocess": np.int32,
    "helicity_index": np.int32,
    "color_index": np.int32,
}
_COUNTS = Segment.ACCEPTED, Segment.OVERWEIGHT, Segment.ABNORMAL, Segment.EVALUATED
_SUMS: dict[Segment, Scan] = {Segment.SUM: "add", Segment.SUM_OF_SQUARES: "add", Segment.LARGEST: "max"}
GROUP_BUFFERS: dict[str, DTypeLike] = {
    "group_counts": np.int64,
    "group_sums": (np.float64, (len(_SUMS),)),
    "group_offsets": np.int64,
}
_BEYOND_ROUNDING = 1 + 1e-12  # a bound taken from another evaluation of the same event makes no overweight
_COUNT_BITS = 16  # a group's four counts share one integer, and so one scan


def full_weight(tracer: Tracer, row: Value) -> Value:
    return tracer.buffer("weight").get(row, 1.0) * tracer.buffer("me")[row]


def acceptance_number(tracer: Tracer, segment: SegmentView, row: Value) -> Value:
    """The caller's `rndacc`, or else one that is drawn."""
    given = tracer.buffer("rndacc")
    chance = tracer.variable(given.get(row, 0.0))
    with tracer.when(~given.present):
        chance.value = uniform_pair(segment[Segment.SEED], segment.event(row), ACCEPTANCE)[0]
    return chance.value


def _raised(tracer: Tracer, row: Value, weight: Value) -> Value:
    """After a screen, an evaluated row also stands for those like it that were dropped."""
    probability, raised = tracer.buffer("evaluation_probability"), tracer.variable(weight)
    with tracer.when(probability.present):
        raised.value = weight / probability[row]
    return raised.value


def accept() -> Function:
    """Ranks each accepted row within its group, and totals the group.

    After a screen, each row contributes its estimate to the sums, and an evaluated row adds what that was
    wrong by, over the probability of its evaluation. On average that is the row's weight.
    """
    tracer = Tracer()
    row, segment = tracer.index, Control(tracer).segment_of(tracer.index)
    family, contributions = tracer.buffer("family", "i32")[row], tracer.buffer("contribution", writable=True)
    weight, size, counts = tracer.variable(0.0), tracer.variable(0.0), tracer.variable(0, "int")
    with tracer.when(family.equals(DROPPED)):
        weight.value = contributions[row]
    with tracer.when(family >= 0):
        full, bound = full_weight(tracer, row), segment.real(Segment.MAX_WEIGHT)
        weight.value = finite = select(is_finite(full), full, 0.0)
        with tracer.when(contributions.present):
            estimate = contributions[row]
            weight.value = contributions[row] = estimate + _raised(tracer, row, finite - estimate)
        raised = _raised(tracer, row, abs(finite))
        is_accepted = acceptance_number(tracer, segment, row) * bound < abs(finite)
        is_overweight = bound * _BEYOND_ROUNDING < raised
        size.value = select(is_overweight, raised, abs(finite))
        flags = is_accepted, is_overweight, ~is_finite(full), family >= 0  # in the order of _COUNTS
        counts.value = sum(cast(flag, "int") << _COUNT_BITS * n for n, flag in enumerate(flags))
    own, value = counts.value, weight.value
    running = tracer.scan("add", own)
    sums = tracer.scan("add", value), tracer.scan("add", value * value), tracer.scan("max", size.value)
    tracer.buffer("rank", "i32", writable=True)[row] = select((own & 1).equals(1), _count(running, 0) - 1, -1)
    with tracer.when((row % GROUP).equals(GROUP - 1)):
        tracer.buffer("group_counts", "i64", writable=True)[row // GROUP] = running
        for number, total in enumerate(sums):
            tracer.buffer("group_sums", writable=True)[row // GROUP * len(sums) + number] = total
    return tracer.finish("accept")


def _count(packed: Value, number: int) -> Value:
    return (packed >> _COUNT_BITS * number) & ((1 << _COUNT_BITS) - 1)


def summarize() -> Function:
    """One GROUP of indices totals a segment's groups, and finds where each group's accepted rows go."""
    tracer = Tracer()
    segment, member = SegmentView(Control(tracer, writable=True), tracer.index // GROUP), tracer.index % GROUP
    groups = (segment[Segment.ROWS] + (GROUP - 1)) // GROUP
    share = (groups + (GROUP - 1)) // GROUP
    first, own = (
        segment[Segment.START] // GROUP + member * share,
        apply("min", share, groups - member * share),
    )
    packed, group_sums = tracer.buffer("group_counts", "i64"), tracer.buffer("group_sums")
    counts, sums = [tracer.variable(0, "int") for _ in _COUNTS], [tracer.variable(0.0) for _ in _SUMS]
    with tracer.loop(own) as turn:
        for number, count in enumerate(counts):
            count.value += _count(packed[first + turn], number)
        for number, (total, operation) in enumerate(zip(sums, _SUMS.values(), strict=True)):
            total.value = apply(operation, total.value, group_sums[(first + turn) * len(sums) + number])
    operations: dict[Segment, Scan] = {**dict.fromkeys(_COUNTS, "add"), **_SUMS}
    totals = {
        field: tracer.scan(operations[field], part.value)
        for field, part in zip(operations, counts + sums, strict=True)
    }
    offset = tracer.variable(totals[Segment.ACCEPTED] - counts[0].value, "int")
    with tracer.loop(own) as turn:
        tracer.buffer("group_offsets", "i64", writable=True)[first + turn] = offset.value
        offset.value += _count(packed[first + turn], 0)
    with tracer.when(member.equals(GROUP - 1)):
        for field, value in totals.items():
            segment[field] = value
        with tracer.when(segment.real(Segment.MAX_WEIGHT) < 0.0):
            segment[Segment.MAX_WEIGHT] = totals[Segment.LARGEST]
    return tracer.finish("summarize")


def compact() -> Function:
    """Lists the accepted rows of all segments, and counts them."""
    tracer = Tracer()
    control, row = Control(tracer, writable=True), tracer.index

    def accepted_before(segments: Value) -> Value:
        total = tracer.variable(0, "int")
        with tracer.loop(segments) as segment:
            total.value += control.integers[segment_field(segment, Segment.ACCEPTED)]
        return total.value

    with tracer.when((rank := tracer.buffer("rank", "i32")[row]) >= 0):
        start = (
            accepted_before(control.segment_of(row).number)
            + tracer.buffer("group_offsets", "i64")[row // GROUP]
        )
        tracer.buffer("accepted_rows", "i32", writable=True)[start + rank] = row
    with tracer.when(row.equals(0)):
        control.integers[Header.ACCEPTED] = accepted_before(control.integers[Header.SEGMENT_INDICES] // GROUP)
    return tracer.finish("compact")


def deliver() -> Function:
    """Writes the accepted rows."""
    tracer = Tracer()
    row = tracer.buffer("accepted_rows", "i32")[tracer.index]
    segment, full = Control(tracer).segment_of(row), full_weight(tracer, row)
    size = apply("max", _raised(tracer, row, abs(full)), segment.real(Segment.MAX_WEIGHT))
    values = {
        "index": row - segment[Segment.START] + segment[Segment.FIRST_INDEX],
        "me": tracer.buffer("me")[row],
        "weight": select(full < 0.0, -size, size),
        **{
            name: tracer.buffer(name, "i32").get(row, 0)
            for name in ("subprocess", "helicity_index", "color_index")
        },
    }
    for name, dtype in SAMPLE_BUFFERS.items():
        tracer.buffer(f"sample_{name}", storage_of(dtype), writable=True)[tracer.index] = values[name]
    return tracer.finish("deliver")


def deliver_momenta(legs: int) -> Function:
    """For events that the launch has made itself. A caller's momenta are taken from the caller's array."""
    tracer, components = Tracer(), 4 * legs
    row = tracer.buffer("accepted_rows", "i32")[tracer.index]
    momenta = tracer.buffer("momenta", aligned=True)
    accepted = tracer.buffer("sample_momenta", writable=True, aligned=True)
    for number, value in enumerate([momenta[row * components + n] for n in range(components)]):
        accepted[tracer.index * components + number] = value
    return tracer.finish("deliver_momenta")
