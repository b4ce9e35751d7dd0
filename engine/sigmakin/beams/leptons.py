"""What a lepton beam holds, as MadEvent has it: the lepton after it has radiated, or a photon."""

import math

from sigmakin.kernel.trace import Real, Tracer, Value, apply, select

ELECTRON_MASS = 0.511e-3  # GeV
FLUX_MASSES = {11: ELECTRON_MASS, 13: 0.105658}  # by PDG code
# Neither follows the param card. The first is that of the G_μ scheme.
_ALPHA_OF_RADIATION, _ALPHA_OF_FLUX = 0.007562397, 0.0072992701


def radiation_exponent(q: Real) -> Real:
    """β at the scale `q` in GeV. The structure function has the pole (1 − x)^(β − 1)."""
    log = apply("log", q / ELECTRON_MASS) if isinstance(q, Value) else math.log(q / ELECTRON_MASS)
    return _ALPHA_OF_RADIATION / math.pi * (2 * log - 1)


def structure_function(tracer: Tracer, x: Value, one_minus_x: Value, q: Real) -> Value:
    """The density f(x) of an electron in an electron: MadGraph's `isronlyll` (arXiv:2108.10261).

    The leading logarithms of soft photons are summed to all orders, and the others are kept to the second.
    Most of the probability lies where x rounds to 1, so 1 − x is given apart.
    """
    beta, log_rest = tracer.lift(radiation_exponent(q), "f64"), apply("log", one_minus_x)
    log_x = select(x < 0.5, apply("log", x), apply("log1p", -one_minus_x))
    virtual = 1 + beta * (3 / 4 + beta * (9 / 32 - math.pi**2 / 12))
    soft = virtual * beta * apply("exp", (beta - 1) * log_rest)
    second = (1 + 3 * x * x) * log_x / one_minus_x + 4 * (1 + x) * log_rest + 5 + x
    is_defined = (x > 0.0) & (one_minus_x > 0.0) & (beta > 0.0)
    return select(is_defined, soft - beta * ((1 + x) / 2 + beta / 8 * second), 0.0)


def photon_flux(x: Value, q: Real, mass: Real) -> Value:
    """The density f(x) of photons with virtualities up to `q`²: MadGraph's `iww` (hep-ph/9310350)."""
    least, most = mass * mass * x * x / (1 - x), q * q
    collinear = (2 - 2 * x + x * x) / x * apply("log", most / least)
    flux = _ALPHA_OF_FLUX / (2 * math.pi) * (collinear + 2 * mass * mass * x * (1 / most - 1 / least))
    return select((x > 0.0) & (x < 1.0) & (least < most) & (flux > 0.0), flux, 0.0)
