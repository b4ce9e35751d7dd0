"""The sum of the squared diagrams, and a draw among them, by a recursion that lists none.

A current's *density matrix* is Σ J J†, summed over its subdiagrams and its legs' helicities. It follows from
those of a join's parts, so the cost grows with the number of joins and not with that of the diagrams.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

from sigmakin.fields.algebra import ZERO, Complex, Field, bar, dot, unit_vector
from sigmakin.fields.contraction import contraction
from sigmakin.fields.spins import COMPONENTS
from sigmakin.fields.wavefunctions import polarizations, pole, propagate, spinors
from sigmakin.generation.clustering.event import ClusteredEvent
from sigmakin.generation.clustering.graph import AMPLITUDE, CurrentRow
from sigmakin.generation.clustering.memory import Words
from sigmakin.generation.clustering.vertices import HELICITIES, LineRow, TermRow, VertexKind
from sigmakin.generation.kinematics import Vector, summed
from sigmakin.kernel.trace import Integer, Real, Value, Variable, select
from sigmakin.model.model import FERMION, SCALAR, VECTOR

_SIDE = 4
MATRIX_WORDS = _SIDE * _SIDE  # a Hermitian matrix has its imaginary parts below the diagonal

Matrix = list[list[Complex]]


class DensityMatrices:
    """Of one event's currents. `momenta` are all outgoing."""

    def __init__(self, event: ClusteredEvent, momenta: list[Vector], kinds: Sequence[VertexKind]) -> None:
        self._event, self._tracer, self._momenta, self._kinds = event, event.tracer, momenta, kinds
        buffer = event.tracer.buffer("density_matrices", writable=True)
        self._words = Words(buffer, event.most_currents * MATRIX_WORDS)

    def start(self, incoming: int) -> None:
        """Fills those of the external legs."""
        event, tracer = self._event, self._tracer
        for is_incoming, first, count in ((True, 0, incoming), (False, incoming, event.legs - incoming)):
            with tracer.loop(count) as turn:
                leg = turn + first
                momentum, mass, spin = event.momentum(leg), self._line(leg).mass, event.current(leg).spin
                start = (event.subprocess * event.legs + leg) * len(HELICITIES)
                shares = [tracer.buffer("leg_helicities")[start + n] for n in range(len(HELICITIES))]
                self._words[leg * MATRIX_WORDS] = 1.0
                with tracer.when(spin.equals(FERMION)):
                    self._store(leg, _mixture(spinors(momentum, mass, is_incoming, (-1, 1)), shares[::2]))
                with tracer.when(spin.equals(VECTOR)):
                    some_mass = select(abs(mass) > 0, abs(mass), 1.0)
                    states = polarizations(momentum, some_mass, is_incoming, HELICITIES)
                    self._store(leg, _mixture(states, shares))

    def add_up(self, is_left_out: Callable[[CurrentRow], Value]) -> Value:
        """The sum of all squared diagrams but those with a current that is left out."""
        event, total = self._event, self._tracer.variable(0.0)
        with event.composite_currents() as number, self._tracer.when(number < event.currents - 1):
            current = event.current(number)
            self._update(number, current.first_join, select(is_left_out(current), 0, current.joins))
            total.value += select(current.pdg.equals(0), self._square(number), 0.0)
        return total.value

    def draw_diagram(self, diagram: Words, target: Real) -> None:
        """After `add_up`, the diagram at which the running sum of the squares passes `target`.

        From the amplitude down, each current is narrowed to one join after another, until that happens.
        """
        event, tracer, chosen = self._event, self._tracer, self._event.memory.diagram
        left, count = tracer.variable(target), tracer.variable(AMPLITUDE + 1, "int")
        diagram[0] = event.currents - 1
        whole = event.current(diagram[0])
        amplitude = self._passing_join(whole, left, lambda join: self._square(event.parts(join)[0]))
        diagram[AMPLITUDE] = event.parts(amplitude)[0]
        with tracer.loop(event.legs - 2) as turn:
            place = turn + AMPLITUDE
            current = event.current(diagram[place])

            def square_with(join: Value) -> Value:
                chosen[place] = join
                with tracer.loop(place) as step:
                    number = diagram[place - step]
                    with tracer.when((event.current(number).legs & current.legs).equals(current.legs)):
                        self._update(number, chosen[place - step], 1)
                return self._square(diagram[AMPLITUDE])

            for part in event.parts(self._passing_join(current, left, square_with)):
                with tracer.when(part > event.legs):
                    diagram[count.value] = part
                    count.value += 1

    def _passing_join(self, current: CurrentRow, left: Variable, share: Callable[[Value], Value]) -> Value:
        """`share` is called for it last. If rounding lets no join pass, it is the last that has a share."""
        tracer = self._tracer
        found, is_open = tracer.variable(current.first_join, "int"), tracer.variable(1, "int")
        with tracer.loop(current.joins + 1) as turn, tracer.when(is_open.value > 0):
            join = select(turn < current.joins, current.first_join + turn, found.value)
            own = share(join)
            found.value = select(own > 0, join, found.value)
            passes = (left.value < own) | (turn >= current.joins)
            is_open.value, left.value = select(passes, 0, 1), left.value - select(passes, 0.0, own)
        return found.value

    def _update(self, number: Value, first_join: Value, joins: Integer) -> None:
        """Sets a current's matrix from some of its joins."""
        event, tracer = self._event, self._tracer
        sums = [tracer.variable(0.0) for _ in range(MATRIX_WORDS)]
        sets = tracer.buffer("vertex_sets", "i32")
        with tracer.loop(joins) as turn:
            join = first_join + turn
            own = tracer.buffer("first_vertex_sets", "i32")[event.subprocess] + event.vertex_set(join)
            with tracer.loop(sets[2 * own + 1]) as offset:
                row = (sets[2 * own] + offset) * len(TermRow._fields)
                term = TermRow(*(tracer.buffer("vertex_terms", "i32")[row + n] for n in range(3)))
                for place, kind in enumerate(self._kinds):
                    with tracer.when(term.kind.equals(place)):
                        self._add_vertex(sums, kind, term, event.parts(join))
        current, line = event.current(number), self._line(number)
        with tracer.when(current.pdg.equals(0)):
            self._words[number * MATRIX_WORDS] = sums[0].value
        with tracer.when(~current.pdg.equals(0)):
            momentum = summed(self._momenta, current.legs)
            arguments = (
                [Complex(part) for part in momentum],
                pole(momentum, line.mass, line.width),
                Complex(line.real_term, line.imaginary_term),
            )
            for spin in sorted({kind.spins[0] for kind in self._kinds}):
                with tracer.when(current.spin.equals(spin)):
                    matrix = _unpacked(lambda word: sums[word].value, spin)
                    for _ in range(2):  # from the left, and then from the right
                        matrix = [propagate(spin, _conjugates(row), *arguments) for row in matrix]
                        matrix = list(map(list, zip(*matrix, strict=True)))
                    self._store(number, matrix)

    def _add_vertex(self, sums: list[Variable], kind: VertexKind, term: TermRow, parts: list[Value]) -> None:
        event, tracer, (spin, *spins) = self._event, self._tracer, kind.spins
        operands = [select(term.is_swapped > 0, parts[1 - n], parts[n]) for n in range(2)]
        momenta = {
            leg: [Complex(part) for part in summed(self._momenta, event.current(operand).legs)]
            for leg, operand in enumerate(operands, 1)
        }
        table, first = tracer.buffer("vertex_coefficients"), 2 * term.first_coefficient
        couplings = [
            Complex(table[first + 2 * n], table[first + 2 * n + 1]) for n in range(len(kind.monomials))
        ]
        matrix = _joined(kind, couplings, momenta, *map(self._load, operands, spins))
        with tracer.when(parts[2].equals(event.legs)):  # the unit
            for word, value in _packed(matrix):
                sums[word].value += value
        with tracer.when(~parts[2].equals(event.legs)):
            sums[0].value += _closed(spin, matrix, self._load(parts[2], spin))

    def _square(self, amplitude: Value) -> Value:
        return self._words[amplitude * MATRIX_WORDS]

    def _line(self, number: Value) -> LineRow:
        first = self._event.row_of(number) * len(LineRow._fields)
        return LineRow(*(self._tracer.buffer("lines")[first + n] for n in range(len(LineRow._fields))))

    def _load(self, number: Value, spin: int) -> Matrix:
        return _unpacked(lambda word: self._words[number * MATRIX_WORDS + word], spin)

    def _store(self, number: Value, matrix: Matrix) -> None:
        for word, value in _packed(matrix):
            self._words[number * MATRIX_WORDS + word] = value


def _packed(matrix: Matrix) -> list[tuple[int, Real]]:
    places = itertools.product(range(len(matrix)), repeat=2)
    return [(_SIDE * i + j, matrix[i][j].re if i <= j else matrix[j][i].im) for i, j in places]


def _unpacked(load: Callable[[int], Value], spin: int) -> Matrix:
    side = range(COMPONENTS[spin])
    words = [[load(_SIDE * i + j) for j in side] for i in side]

    def entry(i: int, j: int) -> Complex:
        return Complex(words[min(i, j)][max(i, j)], words[max(i, j)][min(i, j)] * ((i < j) - (i > j)))

    return [[entry(i, j) for j in side] for i in side]


def _conjugates(field: Field) -> Field:
    return [Complex(part.re, -part.im) for part in field]


def _products(first: Iterable[Complex], second: Iterable[Complex]) -> Complex:
    return sum((one * other for one, other in zip(first, second, strict=True)), ZERO)


def _basis(spin: int) -> list[Field]:
    return [[Complex(1)]] if spin == SCALAR else [unit_vector(axis) for axis in range(_SIDE)]


def _mixture(states: Sequence[Field], shares: Sequence[Value]) -> Matrix:
    """Σ share × state × state†."""
    rows = [[state[n] for state in states] for n in range(_SIDE)]
    weighted = [[part * share for part, share in zip(row, shares, strict=True)] for row in rows]
    return [[_products(one, _conjugates(other)) for other in rows] for one in weighted]


def _joined(
    kind: VertexKind, couplings: Sequence[Complex], momenta: dict[int, Field], first: Matrix, second: Matrix
) -> Matrix:
    """V (first ⊗ second) V†, one index at a time. What the vertex V lacks is folded away."""
    vertex = contraction(kind.spins, tuple(((monomial, 1 + 0j),) for monomial in kind.monomials))
    opened, ones, others = (range(COMPONENTS[spin]) for spin in kind.spins)

    def applied(*fields: Field) -> Field:
        none = [ZERO] * len(opened)
        terms = [vertex.accumulate(none, number, fields, momenta) for number in range(len(couplings))]
        return [_products(couplings, own) for own in zip(*terms, strict=True)]

    tensor = [[applied(one, other) for other in _basis(kind.spins[2])] for one in _basis(kind.spins[1])]
    matrix = []
    for i in opened:
        half = [
            [_products((tensor[b][c][i] for b in ones), (first[b][d] for b in ones)) for c in others]
            for d in ones
        ]
        whole = [_products(half[d], (second[c][e] for c in others)) for d in ones for e in others]
        rows = ([tensor[d][e][j] for d in ones for e in others] for j in opened)
        matrix.append([_products(whole, _conjugates(row)) for row in rows])
    return matrix


def _closed(spin: int, first: Matrix, second: Matrix) -> Real:
    """Of two currents that are contracted into an amplitude."""
    product = {SCALAR: _products, FERMION: bar, VECTOR: dot}[spin]
    fields = list(enumerate(_basis(spin)))
    metric = [(i, k, sign) for i, one in fields for k, other in fields if (sign := product(one, other).re)]
    return sum(
        (first[i][j] * second[k][m]).re * (sign * other * (1 + (i < j)))
        for (i, k, sign), (j, m, other) in itertools.combinations_with_replacement(metric, 2)
    )
