"""α_s at a particle's mass: two loops from its value at the Z mass, with MadGraph's flavour thresholds."""

import math

Z_MASS = 91.188
BOTTOM_MASS, CHARM_MASS = 4.7, 1.4
LOWEST_SCALE = 1.0  # GeV; α_s stays constant below, short of its Landau pole
_NEWTON_STEPS = 30  # far more than double precision needs


def running_alpha_s(at_z_mass: float, scale: float) -> float:
    """NaN if the coupling has its Landau pole above `scale`."""
    alpha_s, start = at_z_mass, Z_MASS
    for flavours, threshold in ((5, BOTTOM_MASS), (4, CHARM_MASS), (3, LOWEST_SCALE)):
        end = max(scale, threshold)
        alpha_s, start = _evolved(alpha_s, 2 * math.log(end / start), flavours), end
        if scale >= threshold:
            break
    return alpha_s


def _evolved(alpha_s: float, log_ratio: float, flavours: int) -> float:
    """Solves dα/d(ln μ²) = −b₀α²(1 + c₁α), whose integral is known in terms of x = 1/α."""
    b0 = (11 - 2 * flavours / 3) / (4 * math.pi)
    c1 = (102 - 38 * flavours / 3) / (16 * math.pi**2 * b0)

    def integral(x: float) -> float:
        return x - c1 * math.log1p(x / c1)

    x = 1 / alpha_s
    target = integral(x) + b0 * log_ratio
    if not target > 0:
        return math.nan
    for _ in range(_NEWTON_STEPS):
        x -= (integral(x) - target) * (x + c1) / x
    return 1 / x
