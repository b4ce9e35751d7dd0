"""Reads a clustering as MadEvent does: which legs are radiated jets, and where each beam's radiation ends.

A parton is no jet if it comes from a decay, or from the hard process itself, as in weak-boson fusion. A leg's
*code* is 0 if it is no jet and 1 if it surely is one. A quark that leaves an exchanged line beyond the end of
a beam's radiation gets a higher code, which counts the changes between QCD and other vertices before it. It
stays a jet only if the line runs on into the radiation of the other beam.
"""

from typing import NamedTuple

from sigmakin.generation.clustering.distances import pt_squared
from sigmakin.generation.clustering.event import ClusteredEvent, all_of, any_of
from sigmakin.generation.clustering.memory import NOTHING
from sigmakin.kernel.trace import Integer, Value, cast, select
from sigmakin.model.standard_model import GLUON

_TRIPLET, _OCTET = 3, 8


class Branching(NamedTuple):
    """The lines of a clustering step other than the last."""

    first: Value
    second: Value
    joined: Value

    @classmethod
    def of(cls, event: ClusteredEvent, number: Value) -> "Branching":
        return cls(event.memory.first[number], event.memory.second[number], number + event.legs)


def is_strong(event: ClusteredEvent, step: Branching) -> Value:
    return all_of([event.is_coloured(line) for line in step])


def emits_jet(event: ClusteredEvent, step: Branching) -> Value:
    pdg = event.memory.pdg
    first, second = (
        event.is_jet(emitted) & (event.is_jet(step.joined) | pdg[step.joined].equals(pdg[other]))
        for emitted, other in (step[:2], step[1::-1])
    )
    from_beam = event.holds_beam(step.first)
    return is_strong(event, step) & (from_beam & event.is_jet(step.second) | ~from_beam & (first | second))


class Jets:
    """Fills the jet codes, the steps of each beam, and the legs that stand for each line."""

    def __init__(self, event: ClusteredEvent) -> None:
        self._event, self._memory, self._tracer = event, event.memory, event.tracer
        self._code, self._was_other = (self._tracer.variable(n, "int") for n in (1, 0))
        # Bit b says whether beam b's line is still a radiating parton, or still coloured.
        coloured = cast(event.is_coloured(0), "int") + 2 * cast(event.is_coloured(1), "int")
        self._radiating, self._coloured = (self._tracer.variable(coloured, "int") for _ in range(2))

    def count(self) -> Value:
        event, memory, tracer = self._event, self._memory, self._tracer
        with tracer.loop(event.legs) as leg:
            memory.jet_codes[leg], memory.is_radiation[leg] = 0, cast(event.is_jet(leg), "int")
            memory.leading[leg], memory.partner[leg] = leg, NOTHING
            for steps in (memory.first_step, memory.last_parton_step, memory.central_step):
                steps[leg] = NOTHING
        if event.last_step:
            with tracer.loop(event.last_step) as number:
                step = Branching.of(event, number)
                with tracer.when(event.holds_beam(step.first)):
                    self._emission(number, (memory.legs[step.first] & 2) >> 1, step)
                with tracer.when(~event.holds_beam(step.first)):
                    self._inherit_legs(step)
                    self._splitting(step)
            with tracer.loop(2) as beam:
                lines = memory.line_at[beam], memory.outgoing_line[0], memory.line_at[1 - beam]
                self._emission(event.last_step, beam, Branching(*lines))
        radiating, jets = self._radiating.value, tracer.variable(0, "int")
        highest = select(radiating.equals(3), 1, self._code.value - cast(radiating > 0, "int"))
        with tracer.loop(event.legs) as leg:
            code = memory.jet_codes[leg]
            memory.jet_codes[leg] = select((code > 1) & (code <= highest), 0, code)
            jets.value += cast(memory.jet_codes[leg] > 0, "int")
        return jets.value

    def _emission(self, number: Integer, beam: Value, step: Branching) -> None:
        """A vertex on a beam's line: `first` comes in, `second` leaves, and `joined` goes on."""
        event, memory, tracer = self._event, self._memory, self._tracer
        is_radiation, bit = memory.is_radiation[step.second] > 0, beam + 1
        memory.first_step[beam] = select(memory.first_step[beam] < 0, number, memory.first_step[beam])
        for state, end, goes_on in (
            (self._radiating, memory.last_parton_step, is_radiation & event.is_jet(step.joined)),
            (self._coloured, memory.central_step, event.is_coloured(step.joined)),
        ):
            with tracer.when((state.value & bit) > 0):
                end[beam] = number
                state.value ^= select(goes_on, 0, bit)
        is_other = cast(~(is_radiation & event.is_jet(step.first) & event.is_jet(step.joined)), "int")
        self._code.value += is_other | self._was_other.value
        self._was_other.value = is_other
        with tracer.when(is_radiation):
            # A gluon is always a jet, since nothing else would stop its soft singularity.
            is_sure = ((self._radiating.value & bit) > 0) | memory.pdg[step.second].equals(GLUON)
            memory.jet_codes[memory.leading[step.second]] = select(is_sure, 1, self._code.value)

    def _inherit_legs(self, step: Branching) -> None:
        """A quark line keeps its quark, a gluon takes the harder daughter, and a pair keeps both legs."""
        event, memory = self._event, self._memory
        color, pdg, daughters = memory.color[step.joined], memory.pdg[step.joined], step[:2]
        ranks = [
            select(memory.pdg[line].equals(pdg) & ~pdg.equals(GLUON), _OCTET + 1, memory.color[line])
            for line in daughters
        ]
        hardness = [pt_squared(event.momentum(memory.leading[line])) for line in daughters]
        by_hardness = ranks[0].equals(ranks[1]) & (color > _TRIPLET)
        first_leads = color.equals(1) | by_hardness & (hardness[0] > hardness[1])
        first_leads |= ~by_hardness & (ranks[0] >= ranks[1])
        # Of two gluons, one that has split into heavy particles does not stand for a jet.
        octets = all_of([memory.color[line].equals(_OCTET) for line in step])
        pure = [memory.is_radiation[line] > 0 for line in daughters]
        is_mixed = octets & (pure[0] ^ pure[1]) & emits_jet(event, step)
        first_leads = is_mixed & pure[0] | ~is_mixed & first_leads
        lead, other = (select(first_leads, *lines) for lines in (daughters, daughters[::-1]))
        is_pair = color.equals(1) | by_hardness & ranks[0].equals(_TRIPLET)
        inherited = select(color.equals(_OCTET), memory.partner[lead], NOTHING)
        memory.leading[step.joined] = memory.leading[lead]
        memory.partner[step.joined] = select(is_pair, memory.leading[other], inherited)

    def _splitting(self, step: Branching) -> None:
        event, memory, tracer = self._event, self._memory, self._tracer
        codes, is_jet_vertex = memory.jet_codes, emits_jet(event, step)
        pure = [memory.is_radiation[line] > 0 for line in step[:2]]
        memory.is_radiation[step.joined] = cast(
            all_of([is_jet_vertex, event.is_jet(step.joined), *pure]), "int"
        )
        for line in step[:2]:
            with tracer.when(is_jet_vertex & (line < event.legs) & event.is_jet(line)):
                codes[line] = 1
        with tracer.when(~is_jet_vertex):
            # Quarks that lead up to another kind of vertex are no jets after all, and nor is a gluon that
            # has emitted a colourless particle. Of the two quarks from such a gluon, one stays.
            leading, partner = memory.leading[step.joined], memory.partner[step.joined]
            has_partner, is_octet = partner >= 0, memory.color[step.joined].equals(_OCTET)
            partner = select(has_partner, partner, leading)
            has_colour = any_of([event.is_coloured(line) for line in step])
            leads_octet = memory.color[leading].equals(_OCTET)
            is_dropped = leads_octet & is_octet | ~leads_octet & has_colour & (codes[partner] > 0)
            with tracer.when(is_dropped & ~is_strong(event, step)):
                codes[leading] = 0
            with tracer.when(has_partner & ~is_octet & ~memory.color[partner].equals(_OCTET)):
                codes[partner] = 0
