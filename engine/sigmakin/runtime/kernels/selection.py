"""Sorts rows by family, and turns an observable's terms into outputs and into random choices."""

from sigmakin.kernel.ir import Function, Module
from sigmakin.kernel.trace import Tracer, Value, apply, select
from sigmakin.runtime.kernels.control import Control, Header, Segment
from sigmakin.runtime.kernels.lookup import EntryList, SlotTable, term
from sigmakin.runtime.kernels.random import SELECTION, uniform_pair
from sigmakin.tasks.choice import NONE

_ROWS_TOGETHER = 32  # in `gather`; a GPU's warp


def _row(tracer: Tracer) -> tuple[Value, Value]:
    """The index's row, which counts among the accepted ones once those are known, and the row's family."""
    row = tracer.buffer("accepted_rows", "i32").get(tracer.index, tracer.index)
    return row, tracer.buffer("family", "i32")[row]


def _subprocess(tracer: Tracer, row: Value) -> Value:
    return tracer.buffer("subprocess", "i32").get(row, 0)


def sort_by_family() -> Function:
    """A row's result does not depend on its place in its family's list, so the order there is free."""
    tracer = Tracer()
    row, family = _row(tracer)
    with tracer.when(family >= 0):
        place = tracer.buffer("counts", "i64", writable=True).claim(family)
        stride = tracer.buffer("stride", "i64")[0]
        tracer.buffer("family_rows", "i32", writable=True)[family * stride + place] = row
    return tracer.finish("sort_by_family")


def choose(weighs_helicities: bool = False) -> Function:
    """Chooses a helicity and a colour flow. `total`, if present, gets the sum over helicities.

    For polarised beams, `helicity_weights` has a factor for each subprocess and each of its helicities.
    """
    tracer = Tracer()
    control, (row, family) = Control(tracer), _row(tracer)
    helicity, color = tracer.variable(NONE, "int"), tracer.variable(NONE, "int")
    with tracer.when(family >= 0):
        helicity_chance, color_chance = _chances(control, row)
        subprocess = _subprocess(tracer, row)

        def factor(index: Value) -> Value:
            return tracer.buffer("helicity_weights")[subprocess * control.integers[Header.HELICITIES] + index]

        helicities = EntryList(
            tracer, "helicity_lists", subprocess, row, factor if weighs_helicities else None
        )
        me, size = helicities.totals()
        helicity.value = helicities.pick(helicity_chance, size)
        total = tracer.buffer("total", writable=True)
        with tracer.when(total.present):
            total[row] = me
            with tracer.when((wanted := tracer.buffer("helicity", "i32").get(row, NONE)) >= 0):
                total[row] = helicities.term_at(wanted)
                helicity.value = select(size >= 0.0, wanted, NONE)

        in_channel = tracer.variable(0.0)
        with tracer.when(tracer.buffer("channel_flow_lists", "i32").present):
            channel = tracer.buffer("color_channel", "i32").get(
                row, tracer.buffer("channel", "i32").get(row, 0)
            )
            number = subprocess * control.integers[Header.CHANNELS] + channel
            flows = EntryList(tracer, "channel_flow_lists", number, row)
            in_channel.value = size = flows.totals()[1]
            color.value = flows.pick(color_chance, size)
        # As in MadEvent, all flows are candidates if those of the channel vanish.
        with tracer.when(in_channel.value.equals(0.0)):
            flows = EntryList(tracer, "flow_lists", subprocess, row)
            color.value = flows.pick(color_chance, flows.totals()[1])
    tracer.buffer("helicity_index", "i32", writable=True)[row] = helicity.value
    tracer.buffer("color_index", "i32", writable=True)[row] = color.value
    return tracer.finish("choose")


def choose_none() -> Function:
    """Gives the skipped rows their choice, where the kernels of the terms have chosen for all others."""
    tracer = Tracer()
    row, family = _row(tracer)
    with tracer.when(family < 0):
        for name in ("helicity_index", "color_index"):
            tracer.buffer(name, "i32", writable=True)[row] = NONE
    return tracer.finish("choose_none")


def polarised_choice() -> Module:
    return Module([choose(weighs_helicities=True)])


def _chances(control: Control, row: Value) -> list[Value]:
    """The caller's random numbers for helicity and colour. In `unweight`, a row that lacks one draws it."""
    tracer = control.tracer
    columns = tracer.buffer("rndhel"), tracer.buffer("rndcol")
    chances = [tracer.variable(column.get(row, 0.0)) for column in columns]
    is_screened = tracer.buffer("evaluation_probability").present
    with tracer.when(tracer.buffer("accepted_rows", "i32").present | is_screened):
        segment = control.segment_of(row)
        drawn = uniform_pair(segment[Segment.SEED], segment.event(row), SELECTION)
        for chance, column, own in zip(chances, columns, drawn, strict=True):
            chance.value = column.get(row, own)
    return [chance.value for chance in chances]


def weigh_channels() -> Function:
    """From the diagrams' squares, chooses a channel, and multiplies `me` by the share of the row's own."""
    tracer = Tracer()
    row, family = _row(tracer)
    diagram = tracer.variable(NONE, "int")
    with tracer.when(family >= 0):
        subprocess = _subprocess(tracer, row)
        channels = EntryList(tracer, "lists", subprocess, row)
        total, _ = channels.totals()
        with tracer.when((chances := tracer.buffer("rnddiagram")).present):
            diagram.value = channels.pick(chances[row], total)
        with tracer.when((channel := tracer.buffer("channel", "i32")).present):
            own = term(tracer, SlotTable(tracer, "slots", subprocess)[channel[row]], row)
            me = tracer.buffer("me", writable=True)
            me[row] = me[row] * select(total.equals(0.0), 0.0, own / total)
    tracer.buffer("diagram_index", "i32", writable=True)[row] = diagram.value
    return tracer.finish("weigh_channels")


def gather() -> Function:
    """Writes one output in the order of the caller's table. A row that is skipped gets zeros.

    Neighbouring indices share the entries of their rows out in turn, so that they write neighbouring places.
    A GPU is slow to write less than a whole line of its memory.
    """
    tracer = Tracer()
    turn = tracer.index % _ROWS_TOGETHER
    first = tracer.index - turn
    together = apply("min", Control(tracer).integers[Header.ROWS] - first, _ROWS_TOGETHER)
    width = SlotTable(tracer, "slots", 0).width
    divisor = apply("max", width, 1)  # an output may have no entries
    row, index = tracer.variable(first + turn // divisor, "int"), tracer.variable(turn % divisor, "int")
    whole_rows, rest = together // divisor, together % divisor
    with tracer.loop(width, unroll=True):
        own_row, own_index = row.value, index.value
        is_evaluated = tracer.buffer("family", "i32")[own_row] >= 0
        slot = SlotTable(tracer, "slots", select(is_evaluated, _subprocess(tracer, own_row), 0))[own_index]
        value = select(is_evaluated & (slot >= 0), term(tracer, apply("max", slot, 0), own_row), 0.0)
        tracer.buffer("output", writable=True)[own_row * width + own_index] = value
        wraps = own_index + rest >= width
        row.value = own_row + whole_rows + select(wraps, 1, 0)
        index.value = own_index + rest - select(wraps, width, 0)
    return tracer.finish("gather")
