"""Evaluates the couplings and masses of a process as polynomials in some parameters, or with derivatives.

Whatever cannot be had exactly is refused here, by the name of the parameter.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

from sigmakin.errors import ParameterError
from sigmakin.model.derivation import Derivation, FormulaFault
from sigmakin.model.inputs import AUTO, listing
from sigmakin.model.model import ParameterPoint
from sigmakin.model.varied import Exact, FirstOrder, NameProduct, Varied, varied_terms
from sigmakin.parameters.auto_widths import moved_widths
from sigmakin.parameters.subject import STRONG_POWERS, Subject
from sigmakin.process.rules import Mass, Symbol

SymbolTerms = Mapping[Symbol | Mass, Mapping[NameProduct, complex]]
_ROUNDING = 1e-12  # relative: what is left of an imaginary part that is zero


def symbol_terms(subject: Subject, names: Sequence[str], first_order: bool) -> SymbolTerms:
    """Each symbol that the kernels read, as a polynomial in `names` or else as its value and derivatives.

    The strong coupling is not among the parameters of either, since kernels take it for each event.
    """
    formulas = _Formulas(subject, names, first_order)
    for name in names:
        if subject.settings[name] is None:
            raise formulas.refusal(
                f"{name} is {AUTO}, and so follows from the other parameters. Give it in GeV"
            )
        if name in STRONG_POWERS and not first_order:
            raise formulas.refusal(f"{name} is taken for each event. Give it in the column alpha_s")
    # Computing a width takes long, so it is first seen whether any that is Auto matters at all.
    auto = [name for name, value in subject.settings.items() if value is None]
    point = formulas.point(auto)
    if isinstance(point, FormulaFault) and point.origin in auto:
        point = formulas.point(moved_widths(subject, names, auto, first_order))
    if isinstance(point, FormulaFault) and point.origin in auto:
        causes = (name for name in names if moved_widths(subject, [name], [point.origin], first_order))
        cause = next(causes, listing(names))
        raise formulas.refusal(
            f"{point.origin} is {AUTO}, and can depend on {cause}. Give that width in GeV, or use scan"
        )
    if isinstance(point, FormulaFault):
        others = "scan" if first_order else "scan or gradient"
        raise formulas.refusal(f"the model's {point.origin} {point.reason}. Use {others}")
    formulas.check_masses(point)
    for symbol in subject.symbols:
        check_is_real(symbol, point)
    return {symbol: varied_terms(symbol.value(point)) for symbol in subject.symbols}


def check_is_real(symbol: Symbol | Mass, point: ParameterPoint) -> None:
    """Kernels take a coupling for real if it is at the bridge's point and near the model's defaults."""
    if isinstance(symbol, Mass) or not symbol.is_real:
        return
    size = sum(
        abs(x) for name, _ in symbol.form for x in varied_terms(point.couplings[name][symbol.power]).values()
    )
    whole = symbol._replace(is_real=False).value(point)
    if any(abs(number.imag) > _ROUNDING * size for number in varied_terms(whole).values()):
        raise ParameterError(
            f"the coupling {symbol.form[0][0]} changes its phase, which the kernels take to be fixed; "
            "make the bridge at a point where it is complex"
        )


class _Formulas:
    def __init__(self, subject: Subject, names: Sequence[str], first_order: bool) -> None:
        self._subject, self._first_order = subject, first_order
        own = subject.point.external
        varied = {
            name: FirstOrder.of(name, own[name]) if first_order else Exact.of(name)
            for name in names
            if name not in STRONG_POWERS
        }
        self._free = cast(dict[str, float], {**own, **varied})  # formulas take these numbers like any others

    def refusal(self, reason: str) -> ParameterError:
        lacking = "has no exact gradient" if self._first_order else "is not a polynomial"
        return ParameterError(f"{self._subject.resolved.process} {lacking} in these parameters: {reason}")

    def point(self, unknown: Sequence[str]) -> ParameterPoint | FormulaFault:
        """With what the kernels read, or the first fault among that. The `unknown` widths are faults."""
        inputs, symbols = self._subject.inputs, self._subject.symbols
        withheld = {name: FormulaFault(name, f"is {AUTO}") for name in unknown}
        derivation = Derivation(inputs.source, inputs.complete(self._free), withheld=withheld)
        masses: dict[str, float] = {}
        for name in (
            *self._subject.external_masses,
            *(each.name for each in symbols if isinstance(each, Mass)),
        ):
            if isinstance(mass := derivation.mass(name), FormulaFault):
                return mass
            masses[name] = mass
        couplings: dict[str, Mapping[int, complex]] = {}
        for name in dict.fromkeys(n for each in symbols if isinstance(each, Symbol) for n, _ in each.form):
            if isinstance(terms := derivation.coupling(name), FormulaFault):
                return terms
            couplings[name] = defaultdict(float, terms)
        return ParameterPoint(self._free, masses, couplings, derivation.alpha_s)

    def check_masses(self, point: ParameterPoint) -> None:
        for name, mass in point.masses.items():
            if not isinstance(mass, Varied):
                continue
            cause = name if mass.names == [name] else f"{name}, which depends on {listing(mass.names)},"
            if particle := self._subject.external_masses.get(name):
                raise self.refusal(
                    f"{cause} is the mass of the external {particle.name}, which the momenta fix"
                )
            if Mass(name, dimension=0) in self._subject.symbols:
                names = listing(mass.names)
                raise self.refusal(f"{names} stands in a form factor or a custom propagator. Use scan")
            if not self._first_order:
                raise self.refusal(f"{cause} stands in a propagator. Use scan or gradient")
