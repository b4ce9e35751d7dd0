"""From external parameters to masses and couplings."""

import cmath
import math
from collections.abc import Container, Mapping
from types import MappingProxyType
from typing import NamedTuple

from sigmakin.model.expressions import evaluate, new_scope
from sigmakin.model.laurent import (
    Evaluated,
    Laurent,
    NotPolynomialError,
    numbers_in,
    terms_of,
    with_exact_g_s,
)
from sigmakin.model.source import ModelSource
from sigmakin.model.varied import DependenceError

_ALPHA_S_WITHOUT_QCD = 0.118  # no coupling of such a model depends on it
_ROUNDING = 1e-9  # an imaginary part below this share of a real parameter is not a fault


class FormulaFault(NamedTuple):
    """Why a quantity has no value."""

    origin: str  # the first quantity that could not be computed
    reason: str
    running: bool = False  # it has a value, but depends on the scale in a way that we do not follow


class Derivation:
    """The values at one point. A fault spoils only the quantities that depend on it."""

    def __init__(
        self,
        source: ModelSource,
        external: Mapping[str, float],
        *,
        running: bool = True,
        truncated: Container[str] | None = None,
        withheld: Mapping[str, FormulaFault] = MappingProxyType({}),
    ) -> None:
        """Computes the internal parameters, as polynomials in g_s if `running`.

        A real parameter that comes out complex is a fault, unless `truncated` has it or is None. The
        parameters in `withheld` get no value, so that all that depends on one reports its fault.
        """
        self._source = source
        self._faults = dict(withheld)
        self.not_real: set[str] = set()
        self.alpha_s = _ALPHA_S_WITHOUT_QCD
        self._scope = new_scope(source.functions)
        self._scope.update(external, ZERO=0.0)
        for name, power, factor in (("G", 1, 1.0), ("aS", 2, 1 / (4 * math.pi))):
            if name in external:
                self.alpha_s = external[name] if name == "aS" else external[name] ** 2 / (4 * math.pi)
                if running:
                    self._scope[name] = Laurent({power: factor})
        for name in withheld:
            self._scope.pop(name, None)
        for name, expression, real in source.internal:
            value = withheld.get(name) or self._evaluate(name, expression)
            if real and not isinstance(value, FormulaFault):
                if any(abs(part.imag) > _ROUNDING * abs(part) for part in numbers_in(value)):
                    self.not_real.add(name)
                allowed = truncated is None or name in truncated or name not in self.not_real
                value = value.real if allowed else FormulaFault(name, "is not real")
            if isinstance(value, FormulaFault):
                self._faults[name] = value
                self._scope.pop(name, None)
            else:
                self._scope[name] = with_exact_g_s(value)

    def mass(self, name: str) -> float | FormulaFault:
        """A mass or a width."""
        value = self._evaluate(name, name)
        if isinstance(value, Laurent):
            return FormulaFault(name, "depends on α_s", running=True)
        return value if isinstance(value, FormulaFault) else value.real

    def coupling(self, name: str) -> Mapping[int, complex] | FormulaFault:
        value = self._evaluate(name, self._source.couplings[name].expression)
        return value if isinstance(value, FormulaFault) else terms_of(value)

    def _evaluate(self, name: str, expression: str) -> Evaluated | FormulaFault:
        try:
            value = evaluate(expression, self._scope)
            finite = all(map(cmath.isfinite, numbers_in(value)))
        except NameError as error:
            return self._faults.get(error.name or "") or FormulaFault(
                name, f"uses the unknown name {error.name}"
            )
        except DependenceError as error:
            return FormulaFault(name, str(error))
        except NotPolynomialError:
            return FormulaFault(name, "is not a Laurent polynomial in g_s", running=True)
        except ZeroDivisionError:
            return FormulaFault(name, "divides by zero")
        except OverflowError:
            finite = False
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            return FormulaFault(name, f"cannot be computed ({error})")
        return value if finite else FormulaFault(name, "is not finite")

    def invalid_parameters(self) -> set[str]:
        """The parameters that have no value here, or a complex one although they are declared real."""
        return self.not_real | self._faults.keys()
