"""The step that gives each accepted event the ratios of its varied weights to its own.

The part of a weight that varies is that of MadGraph's `systematics`:

    α_s(μ_R)^n  Π α_s(emission)  Π over the beams of  f(x_last, μ_F)  Π f_i(x_i, q_i) / f_i(x_i+1, q_i)

The products over emissions and over i are there only in MLM merging. Where |M|² has several powers of α_s,
a `StrongSeries` takes the place of the first factor. The step reads these row buffers:

    momenta        in the laboratory frame
    partons        the PDG codes of the two incoming legs
    fractions      their x
    mu_r, mu_f     the renormalisation scale, and each beam's factorisation scale
    strong_power   n
    emissions      optional: the numbers of emissions and of each beam's densities; `outgoing` places for the
                   emissions' scales; and for each beam `outgoing` places for the densities' (PDG code, x, q)
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend
from sigmakin.backends.library import load_module
from sigmakin.beams.coupling import alpha_s
from sigmakin.beams.density import ABSENT, DensityPoint, layout
from sigmakin.beams.sets import PROTON, Pdf
from sigmakin.beams.strong_series import SERIES_BUFFERS, series_at, series_size
from sigmakin.beams.variations import VariationPlan
from sigmakin.errors import InputError
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, apply, cast, is_finite, select
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.pipeline import Pipeline, Role, Table

OUTPUT = "variation_ratios"
MOST_GRID_BYTES = 1 << 30
_PDG_CODES = range(-22, 23)  # of whatever a hadron may hold
_OPERATIONS_PER_VARIATION = 200


class _Block(NamedTuple):
    """Consecutive variations that differ only in the values of their grids, and so share all knot searches.

    Its fields are numbers on the host and traced values in the kernel.
    """

    mur: Any
    muf: Any
    alps: Any
    dyn: Any
    first: Any  # its place among the ratios
    size: Any
    member: Any  # its place among the starts of the grids
    coupling: Any  # the start of its α_s


class VariationStep:
    def __init__(
        self,
        plan: VariationPlan,
        backend: Backend,
        counters: Counters | None,
        beams: Sequence[int],
        coupling: np.ndarray,
    ) -> None:
        """`beams` are PDG codes, of which only hadrons vary. `coupling` serves where the plan has no PDF."""
        self._backend, self.count = backend, len(plan.variations)
        tables = host_tables(plan, beams, coupling)
        self._tables = {name: Table.upload(table, backend, counters) for name, table in tables.items()}

    def add_to(self, pipeline: Pipeline, incoming: int, outgoing: int) -> None:
        """After the steps that unweight."""
        pipeline.declare(OUTPUT, (np.float64, (self.count,)), Role.ACCEPTED)
        library = load_module(self._backend, trace_variations, incoming, outgoing)
        absent = {} if "emissions" in pipeline.buffers else {"emissions": None}
        absent |= {} if SERIES_BUFFERS[0] in pipeline.buffers else dict.fromkeys(SERIES_BUFFERS)
        kernel = library.kernel("vary", _OPERATIONS_PER_VARIATION * self.count)
        pipeline.add("copy_out", kernel, Header.ACCEPTED, {**absent, **self._tables})


def host_tables(plan: VariationPlan, beams: Sequence[int], coupling: np.ndarray) -> dict[str, np.ndarray]:
    """The nominal weight comes first. It is a block by itself, whose ratio the next overwrites."""
    variations = [plan.nominal, *plan.variations]
    pdfs = list(dict.fromkeys(each.pdf for each in variations if each.pdf))
    starts = _starts(pdfs)
    is_hadron = [bool(pdfs) and abs(beam) == PROTON for beam in [*beams, 0][:2]]
    couplings: dict[bytes, int] = {}

    def kind(place: int) -> tuple[object, ...]:
        *scales, pdf = variations[place]
        table = (pdf.coupling if pdf else coupling).tobytes()
        start = couplings.setdefault(table, sum(map(len, couplings)) // 8)
        return *scales, start, place == 0, pdf and (pdf.flavours, layout(pdf.table))

    blocks, columns = [], []
    for (*scales, start, _, _), places in itertools.groupby(range(len(variations)), kind):
        first, *others = places
        blocks.append([*scales, max(first - 1, 0), 1 + len(others), first, start])
        columns.append(_columns(variations[first].pdf, beams, is_hadron))
    return {
        "varied_sizes": np.array([len(blocks), len(variations) - 1, *is_hadron], np.int32),
        "varied_blocks": np.array(blocks, np.float64),
        "varied_columns": np.array(columns, np.int32),
        "varied_starts": np.array([starts[each.pdf] if each.pdf else 0 for each in variations], np.int64),
        "varied_grids": np.concatenate([pdf.table for pdf in pdfs] or [np.zeros(1)]),
        "varied_couplings": np.frombuffer(b"".join(couplings), np.float64).copy(),
    }


def _starts(pdfs: list[Pdf]) -> dict[Pdf, int]:
    """Of each member's table among those of all. It stops reading grids as soon as they are too many."""
    starts, size = {}, 0
    for pdf in pdfs:
        starts[pdf], size = size, size + len(pdf.table)
        if 8 * size > MOST_GRID_BYTES:
            raise InputError(
                f"the grids of the {len(pdfs)} varied members take over {MOST_GRID_BYTES >> 20} MiB; "
                "vary fewer sets"
            )
    return starts


def _columns(pdf: Pdf | None, beams: Sequence[int], is_hadron: list[bool]) -> list[list[int]]:
    return [
        [pdf.column(pdg, beams[side]) if pdf and is_hadron[side] else ABSENT for pdg in _PDG_CODES]
        for side in range(2)
    ]


def trace_variations(incoming: int, outgoing: int) -> Module:
    tracer = Tracer()
    event, nominal = _Event(tracer, incoming, outgoing), tracer.variable(1.0)
    sizes, table = tracer.buffer("varied_sizes", "i32"), tracer.buffer("varied_blocks")
    ratios = tracer.buffer(OUTPUT, writable=True)
    with tracer.loop(sizes[0]) as number:
        row = [table[number * len(_Block._fields) + field] for field in range(len(_Block._fields))]
        block = _Block._make([*row[:3], *(cast(value, "int") for value in row[3:])])
        first = tracer.index * sizes[1] + block.first
        strong = event.strong_factor(block, is_nominal=number.equals(0)) / nominal.value
        with tracer.loop(block.size) as member:
            ratios[first + member] = strong
        with tracer.loop(2) as side, tracer.when(sizes[2 + side] > 0), event.densities(block, side) as each:
            _multiply(tracer, block, number * 2 + side, first, each)
        with tracer.when(number.equals(0)):
            nominal.value = ratios[first]
        with tracer.loop(block.size) as member:
            ratio = ratios[first + member]
            ratios[first + member] = select(is_finite(ratio), ratio, 0.0)  # as MadEvent drops such an event
    return Module([tracer.finish("vary")])


class _Density(NamedTuple):
    pdg: Value
    x: Value
    q: Value
    divides: Value


def _multiply(tracer: Tracer, block: _Block, columns: Value, first: Value, density: _Density) -> None:
    """The block's ratios by one density. Their x is the same, so x·f serves for f."""
    starts, ratios = tracer.buffer("varied_starts", "i64"), tracer.buffer(OUTPUT, writable=True)
    code = apply("min", apply("max", density.pdg - _PDG_CODES.start, 0), len(_PDG_CODES) - 1)
    column = tracer.buffer("varied_columns", "i32")[columns * len(_PDG_CODES) + code]
    point = DensityPoint(tracer.buffer("varied_grids"), density.x, density.q, starts[block.member])
    with tracer.loop(block.size) as member:
        xf = point.xf(column, starts[block.member + member] - starts[block.member])
        ratios[first + member] *= select(density.divides, 1 / xf, xf)


class _Event:
    def __init__(self, tracer: Tracer, incoming: int, outgoing: int) -> None:
        self._tracer, self._outgoing = tracer, outgoing
        self._row = tracer.buffer("accepted_rows", "i32")[tracer.index]
        first, momenta = self._row * 4 * (incoming + outgoing), tracer.buffer("momenta")
        legs = [[momenta[first + 4 * leg + part] for part in range(4)] for leg in range(incoming + outgoing)]
        self._nominal_coupling = tracer.variable(1.0)
        self._dynamical = _dynamical_scales(legs[:incoming], legs[incoming:])

    def strong_factor(self, block: _Block, is_nominal: Value) -> Value:
        tracer, factor = self._tracer, self._tracer.variable(1.0)
        power = tracer.buffer("strong_power", "i32")[self._row]
        central = block.mur * self._scale(block, tracer.buffer("mu_r")[self._row])
        with tracer.loop(1 + cast(self._emission(0), "int")) as turn:
            q = select(turn > 0, block.alps * self._emission(2 + turn), central)
            coupling = alpha_s(tracer.buffer("varied_couplings"), q, block.coupling)
            with tracer.loop(select(turn > 0, 1, power)):
                factor.value *= coupling
            with tracer.when(turn.equals(0) & (series_size(tracer) > 0)):
                self._nominal_coupling.value = nominal = select(
                    is_nominal, coupling, self._nominal_coupling.value
                )
                factor.value = series_at(tracer, self._row, coupling / nominal, without=self._emission(0))
        return factor.value

    @contextmanager
    def densities(self, block: _Block, side: Value) -> Iterator[_Density]:
        """A loop over the factors of one beam: the pair for each emission, and then the last density."""
        tracer, own = self._tracer, self._row * 2 + side
        listed = cast(self._emission(1 + side), "int")
        last = apply("max", listed - 1, 0)

        def entry(number: Value, field: int, unlisted: Real) -> Value:
            place = 3 + self._outgoing + (side * self._outgoing + number) * 3 + field
            return select(listed > 0, self._emission(place), unlisted)

        mu_f = block.muf * self._scale(block, entry(last, 2, tracer.buffer("mu_f")[own]))
        with tracer.loop(2 * last + 1) as turn:
            number, divides = turn >> 1, turn & 1
            yield _Density(
                cast(entry(number, 0, cast(tracer.buffer("partons", "i32")[own], "f64")), "int"),
                entry(number + divides, 1, tracer.buffer("fractions")[own]),
                select(number < last, apply("min", block.alps * entry(number, 2, 0.0), mu_f), mu_f),
                divides.equals(1),
            )

    def _emission(self, place: Integer) -> Value:
        return self._tracer.buffer("emissions").get(self._row * (3 + 7 * self._outgoing) + place, 0.0)

    def _scale(self, block: _Block, own: Value) -> Value:
        for choice, scale in enumerate(self._dynamical, 1):
            own = select(block.dyn.equals(choice), scale, own)
        return own


def _dynamical_scales(initial: list[list[Value]], final: list[list[Value]]) -> list[Value]:
    """Choices 1 to 4: the sum of transverse energies, that of transverse masses, its half, and √ŝ."""
    energy: Any = 0.0
    mass: Any = 0.0
    for e, px, py, pz in final:
        pt2 = px * px + py * py
        energy += select(pt2 > 0.0, e * apply("sqrt", pt2 / (pt2 + pz * pz)), 0.0)
        mass += apply("sqrt", apply("max", (e - pz) * (e + pz), pt2))
    e, px, py, pz = (sum(parts[1:], parts[0]) for parts in zip(*initial, strict=True))
    return [energy, mass, mass * 0.5, apply("sqrt", (e - pz) * (e + pz) - px * px - py * py)]
