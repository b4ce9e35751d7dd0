"""The kernel of MLM merging. It weights an event as a shower would have, and notes what the shower must know.

Each emission gets α_s at its own scale. With `pdfwgt`, an incoming parton's density is taken at the scale of
its first emission, and ratios of densities then carry it up to the factorisation scale, step by step.
"""

from sigmakin.beams.coupling import alpha_s
from sigmakin.beams.density import DensityPoint
from sigmakin.generation.clustering.event import ClusteredEvent, lowest_leg
from sigmakin.generation.clustering.jets import Branching, emits_jet, is_strong
from sigmakin.generation.clustering.memory import NOTHING
from sigmakin.generation.kinematics import root
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Integer, Real, Value, apply, cast, select
from sigmakin.model.standard_model import GLUON

PARTONS = (*range(-6, 0), GLUON, *range(1, 7))  # the order of each beam's columns in its grid
STEP_COLUMNS = 5  # of MadEvent's <clus>: the scale, the two legs, the recoiling beam, and a resonance
_DISTINCT = 1 + 1e-9  # scales that are closer differ only by rounding
_LEAST_DENSITY = 1e-10  # below it, as for a heavy quark under its threshold, MadEvent drops the event


def emission_words(outgoing: int) -> int:
    return 3 + 7 * outgoing


class _Emissions:
    """The scales and partons of the weight, from which its variations follow, as in MadEvent's <mgrwt>.

    Three counts come first, then the scales of α_s, and then each beam's triples of PDG code, x and scale.
    """

    def __init__(self, event: ClusteredEvent) -> None:
        self._buffer, self._outgoing = event.tracer.buffer("emissions", writable=True), event.legs - 2
        self._start = event.row * emission_words(self._outgoing)
        with event.tracer.loop(emission_words(self._outgoing)) as word:
            self._buffer[self._start + word] = 0.0

    def add_coupling(self, scale: Value) -> None:
        self._append(0, 3, [scale])

    def add_density(self, beam: Value, pdg: Value, x: Value, scale: Value) -> None:
        self._append(beam + 1, (3 * beam + 1) * self._outgoing + 3, [cast(pdg, "f64"), x, scale])

    def _append(self, counter: Integer, first: Integer, values: list[Value]) -> None:
        count = self._buffer[self._start + counter]
        self._buffer[self._start + counter] = count + 1.0
        for column, value in enumerate(values):
            self._buffer[self._start + first + cast(count, "int") * len(values) + column] = value


def trace_mlm(legs: int) -> Module:
    event = ClusteredEvent(legs)
    tracer = event.tracer
    with tracer.when(event.weights[event.row] > 0):
        emissions = _Emissions(event)
        _note_steps(event)
        _note_jet_scales(event)
        _reweight_couplings(event, emissions)
        with tracer.loop(2) as beam:
            _reweight_densities(event, emissions, beam)
    return Module([tracer.finish("reweight_for_mlm")])


def _note_steps(event: ClusteredEvent) -> None:
    memory, out = event.memory, event.tracer.buffer("clustering_steps", writable=True)
    with event.tracer.loop(event.last_step + 1) as number:
        is_last = number.equals(event.last_step)
        lines = memory.first[number], select(is_last, memory.outgoing_line[0], memory.second[number])
        first, second = (lowest_leg(memory.legs[line], event.legs) + 1 for line in lines)
        legs = first, second, select(first <= 2, 3 - first, NOTHING)
        values: list[Real] = [
            root(memory.scale_squared[number]),
            *(cast(leg, "f64") for leg in legs),
            NOTHING,
        ]
        for column, value in enumerate(values):
            out[(event.row * (event.last_step + 1) + number) * STEP_COLUMNS + column] = value


def _note_jet_scales(event: ClusteredEvent) -> None:
    """A jet gets the scale of its hardest vertex. A leg that is not to be matched gets the collider's."""
    memory, tracer = event.memory, event.tracer
    out, start = tracer.buffer("clustering_scales", writable=True), event.row * (event.legs - 2) - 2
    for final in range(2, event.legs):
        out[start + final] = 0.0
    with tracer.loop(event.last_step) as number, tracer.loop(2) as side:
        step = Branching.of(event, number)
        line, scale = select(side.equals(0), step.first, step.second), root(memory.scale_squared[number])
        with tracer.when(~event.holds_beam(line)):
            is_jet = emits_jet(event, step) & (memory.is_radiation[line] > 0)
            for leg in (memory.leading[line], memory.partner[line]):
                is_jet &= memory.jet_codes[apply("max", leg, 0)] > 0
                with tracer.when(leg >= 0):
                    own = out[start + leg]
                    unmatched = select(own > 0, own, event.settings.energy)
                    out[start + leg] = select(is_jet, apply("max", own, scale), unmatched)
    for final in range(2, event.legs):
        out[start + final] = select(out[start + final] > 0, out[start + final], event.settings.energy)


def _reweight_couplings(event: ClusteredEvent, emissions: _Emissions) -> None:
    memory, tracer, row = event.memory, event.tracer, event.row
    coupling, powers = tracer.buffer("coupling"), tracer.buffer("strong_power", "i32", writable=True)
    # From here on, quarks that are too heavy for jets also count as radiation, up to `asrwgtflavor`.
    with tracer.loop(event.legs) as leg:
        is_other_parton = event.is_parton(leg) & ((leg < 2) | ~event.is_jet(leg))
        memory.is_radiation[leg] = cast(is_other_parton | (memory.jet_codes[leg] > 0), "int")
    with tracer.loop(event.last_step) as number:
        step = Branching.of(event, number)
        first, second = (memory.is_radiation[line] > 0 for line in step[:2])
        is_radiation, from_beam = first & second & event.is_parton(step.joined), event.holds_beam(step.first)
        memory.is_radiation[step.joined] = cast(is_radiation, "int")
        has_parton = event.is_parton(step.first) | event.is_parton(step.second)
        is_splitting = is_strong(event, step) & has_parton & (first | second)
        with tracer.when(from_beam & is_radiation | ~from_beam & is_splitting):
            scale = root(memory.scale_squared[number])
            own = alpha_s(coupling, event.settings.emission_factor * scale)
            event.weights[row] *= own / alpha_s(coupling, tracer.buffer("mu_r")[row])
            powers[row] -= 1
            emissions.add_coupling(scale)


def _reweight_densities(event: ClusteredEvent, emissions: _Emissions, beam: Value) -> None:
    memory, tracer, settings = event.memory, event.tracer, event.settings
    mu_f, place = tracer.buffer("mu_f", writable=True), 2 * event.row + beam
    central, x = mu_f[place], tracer.variable(tracer.buffer("fractions")[place])
    end, reweights = memory.last_parton_step[beam], settings.reweights_densities > 0
    is_fixed = select(beam.equals(0), settings.first_is_fixed, settings.second_is_fixed) > 0
    with tracer.when(reweights & ~is_fixed & (memory.central_step[0] >= 0) & (memory.central_step[1] >= 0)):
        first = root(memory.scale_squared[memory.first_step[beam]])
        mu_f[place] = settings.scale_factor * apply("min", first, central)
    emissions.add_density(beam, memory.pdg[beam], x.value, mu_f[place])
    line, reached = tracer.variable(beam, "int"), tracer.variable(0.0)
    with tracer.loop(select(reweights & event.is_parton(beam), end + 1, 0)) as number:
        is_own = memory.first[number].equals(line.value) | number.equals(event.last_step)
        with tracer.when(is_own):
            z, before = memory.fraction[number], x.value
            x.value *= select((z > 0) & (z < 1), z, 1.0)
            own = apply("min", root(memory.scale_squared[number]), central)
            scale = select(number.equals(end), central, own)
            with tracer.when((reached.value > 0) & (reached.value * _DISTINCT < scale)):
                pdg = memory.pdg[line.value]
                event.weights[event.row] *= _density_ratio(event, beam, pdg, x.value, reached.value, scale)
                emissions.add_density(beam, pdg, before, scale)
            reached.value = apply("max", reached.value, scale)
            line.value = number + event.legs


def _density_ratio(
    event: ClusteredEvent, beam: Value, pdg: Value, x: Value, low: Value, high: Value
) -> Value:
    """The table `density_columns` has, for each beam, the start of its grid and the columns of `PARTONS`."""
    tracer = event.tracer
    table, own = tracer.buffer("density_columns", "i32"), beam * (len(PARTONS) + 1)
    column = table[own + select(pdg.equals(GLUON), 0, pdg) + (1 + PARTONS.index(GLUON))]
    ratio = tracer.variable(1.0)
    with tracer.loop(select(table[own] < 0, 0, 2)) as turn:
        point = DensityPoint(tracer.buffer("densities"), x, select(turn.equals(0), high, low), table[own])
        xf = point.xf(column)
        ratio.value = select(turn.equals(0), xf, select(xf < _LEAST_DENSITY * x, 0.0, ratio.value / xf))
    return ratio.value
