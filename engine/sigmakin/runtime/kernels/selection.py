"""Sorts rows by family, and chooses a helicity, a colour flow and a diagram by cumulative share."""

from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, Value, select
from sigmakin.runtime.kernels.control import Control, Header, Segment
from sigmakin.runtime.kernels.random import SELECTION, uniform_pair

NONE = -1  # the choice for a row that is skipped or has no finite result
HELICITIES, FLOWS, MENUS = range(3)  # each subprocess has these menus


def _row(tracer: Tracer) -> tuple[Value, Value]:
    """The index's row, among the accepted ones if those are given, and its family."""
    row = tracer.buffer("chosen", "i32").get(tracer.index, tracer.index)
    return row, tracer.buffer("family", "i32")[row]


def enlist() -> Function:
    """A row's result does not depend on its place in the list, so the order of the claims is free."""
    tracer = Tracer()
    row, family = _row(tracer)
    with tracer.when(family >= 0):
        place = tracer.buffer("counts", "i64", writable=True).claim(family)
        tracer.buffer("lists", "i32", writable=True)[
            family * Control(tracer).integers[Header.STRIDE] + place
        ] = row
    return tracer.finish("enlist")


class _Menu:
    """A list of (kernel output, choice) pairs in table order. A table of menus starts with their bounds."""

    def __init__(self, control: Control, table: str, number: Value, row: Value) -> None:
        self._tracer, self._row, self._stride = control.tracer, row, control.integers[Header.STRIDE]
        self._table = self._tracer.buffer(table, "i32")
        self._start = self._table[number]
        self.length = (self._table[number + 1] - self._start) >> 1

    def choice(self, item: Value | int) -> Value:
        return self._table[self._start + item * 2 + 1]

    def share(self, item: Value) -> Value:
        return self._tracer.buffer("shares")[self._table[self._start + item * 2] * self._stride + self._row]

    def share_of(self, choice: Value) -> Value:
        """0 for a choice that the menu lacks."""
        found = self._tracer.variable(0.0)
        with self._tracer.loop(self.length) as item, self._tracer.when(self.choice(item).equals(choice)):
            found.value = self.share(item)
        return found.value

    def totals(self) -> tuple[Value, Value]:
        """With and without signs, which differ only for an interference."""
        signed, unsigned = self._tracer.variable(0.0), self._tracer.variable(0.0)
        with self._tracer.loop(self.length, unroll=True) as item:
            share = self.share(item)
            signed.value += share
            unsigned.value += abs(share)
        return signed.value, unsigned.value

    def pick(self, chance: Value, total: Value) -> Value:
        """Never an item without a share, whatever the rounding, unless none has one."""
        picked, passed = self._tracer.variable(0, "int"), self._tracer.variable(0.0)
        with self._tracer.loop(self.length, unroll=True) as item:
            share = abs(self.share(item))
            picked.value = select((share > 0.0) & (passed.value <= chance * total), item, picked.value)
            passed.value += share
        return select(total >= 0.0, select(self.length > 0, self.choice(picked.value), 0), NONE)


def choose() -> Function:
    tracer = Tracer()
    control, (row, family) = Control(tracer), _row(tracer)
    helicity, color = tracer.variable(NONE, "int"), tracer.variable(NONE, "int")
    with tracer.when(family >= 0):
        given = tracer.buffer("rndhel"), tracer.buffer("rndcol")
        chances = [tracer.variable(column.get(row, 0.0)) for column in given]
        with tracer.when(tracer.buffer("chosen", "i32").present):
            segment = control.segment_of(row)
            for chance, column, drawn in zip(
                chances,
                given,
                uniform_pair(segment[Segment.SEED], segment.event(row), SELECTION),
                strict=True,
            ):
                chance.value = column.get(row, drawn)
        subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
        menu = _Menu(control, "menus", subprocess * MENUS + HELICITIES, row)
        me, total = menu.totals()
        helicity.value = menu.pick(chances[0].value, total)
        summed = tracer.buffer("summed", writable=True)
        with tracer.when(summed.present):
            summed[row] = me
            with tracer.when((wanted := tracer.buffer("helicity", "i32").get(row, NONE)) >= 0):
                summed[row] = menu.share_of(wanted)
                helicity.value = select(total >= 0.0, wanted, NONE)

        channel = tracer.buffer("color_channel", "i32").get(
            row, tracer.buffer("channel", "i32").get(row, NONE)
        )
        restricted = tracer.variable(0.0)
        with tracer.when(channel >= 0):
            menu = _Menu(
                control,
                "channel_menus",
                subprocess * (control.integers[Header.CHANNELS] + 1) + channel + 1,
                row,
            )
            restricted.value = total = menu.totals()[1]
            color.value = menu.pick(chances[1].value, total)
        with tracer.when(
            restricted.value.equals(0.0)
        ):  # as in MadEvent, also if the channel's flows all vanish
            menu = _Menu(control, "menus", subprocess * MENUS + FLOWS, row)
            color.value = menu.pick(chances[1].value, menu.totals()[1])
    tracer.buffer("helicity_index", "i32", writable=True)[row] = helicity.value
    tracer.buffer("color_index", "i32", writable=True)[row] = color.value
    return tracer.finish("choose")


def enhance() -> Function:
    """Uses the diagrams' squares.

    In `channel_menus`, a subprocess's menu of channels precedes each channel's flows.
    """
    tracer = Tracer()
    control, (row, family) = Control(tracer), _row(tracer)
    width, amp2 = control.integers[Header.CHANNELS], tracer.buffer("amp2", writable=True)
    with tracer.when(amp2.present), tracer.loop(width) as channel:
        amp2[row * width + channel] = 0.0
    diagram = tracer.variable(NONE, "int")
    with tracer.when(family >= 0):
        subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
        menu = _Menu(control, "channel_menus", subprocess * (width + 1), row)
        total, _ = menu.totals()
        with tracer.when(amp2.present), tracer.loop(menu.length) as item:
            amp2[row * width + menu.choice(item)] = menu.share(item)
        with tracer.when((chances := tracer.buffer("rnddiagram")).present):
            diagram.value = menu.pick(chances[row], total)
        with tracer.when((channels := tracer.buffer("channel", "i32")).present):
            output = tracer.buffer("diagram_of", "i32")[subprocess * width + channels[row]]
            own, me = (
                tracer.buffer("shares")[output * control.integers[Header.STRIDE] + row],
                tracer.buffer("me", writable=True),
            )
            me[row] = me[row] * select(total.equals(0.0), 0.0, own / total)
    tracer.buffer("diagram_index", "i32", writable=True)[row] = diagram.value
    return tracer.finish("enhance")
