"""A toy proton for tests and demonstrations. It is fitted to nothing, so its results are not physics.

Each density is A x^a (1 − x)^b, with exponents that drift with ln ln Q. The valence and momentum sum rules
fix the normalisations.
"""

import math
from pathlib import Path

import numpy as np

from sigmakin.beams.grid import GLUON, Grid, write_grid

NAME = "toy"
MEMBERS = 5  # the central one, and two pairs that tilt the gluon and the sea
_PHOTON = 22
_FLAVOURS = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, GLUON, _PHOTON)
_LOWEST, _CHARM, _BOTTOM, _HIGHEST, _LAMBDA = 1.0, 1.4, 4.75, 1e5, 0.09  # GeV
_TILT = 0.02
_X = np.concatenate([np.geomspace(1e-7, 0.1, 40, endpoint=False), np.linspace(0.1, 1, 31)]).round(14)
_Q = np.concatenate(
    [np.geomspace(_LOWEST, _CHARM, 3), np.geomspace(_CHARM, _BOTTOM, 5), np.geomspace(_BOTTOM, _HIGHEST, 20)]
).round(6)


def toy_settings() -> dict[str, str]:
    one_loop = 6 * math.pi / (23 * np.log(_Q / _LAMBDA))
    return {
        "SetDesc": "A toy proton from sigmakin, for tests and demonstrations only",
        "Format": "lhagrid1",
        "DataVersion": "1",
        "NumMembers": str(MEMBERS),
        "Particle": "2212",
        "Flavors": str(list(_FLAVOURS)),
        "ErrorType": "hessian",
        "AlphaS_Type": "ipol",
        "AlphaS_Qs": str(_Q.tolist()),
        "AlphaS_Vals": str(_rounded(one_loop).tolist()),
    }


def toy_grid(member: int) -> Grid:
    gluon_tilt, sea_tilt = _TILT * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[member]
    values = np.stack([_densities(q, gluon_tilt, sea_tilt) for q in _Q], axis=-1)
    return Grid(_X, _Q, _FLAVOURS, _rounded(values))


def write_toy(folder: Path) -> None:
    """As an LHAPDF set that is named after the new `folder`, for other programs to read."""
    folder.mkdir()
    settings = "".join(f"{key}: {value}\n" for key, value in toy_settings().items())
    (folder / f"{folder.name}.info").write_text(settings)
    for member in range(MEMBERS):
        opening = f"PdfType: {'error' if member else 'central'}\nFormat: lhagrid1\n---\n"
        (folder / f"{folder.name}_{member:04d}.dat").write_text(opening + write_grid(toy_grid(member)))


def _densities(q: float, gluon_tilt: float, sea_tilt: float) -> np.ndarray:
    """x·f of each flavour, at all knots in x."""

    def evolution(start: float) -> float:
        return max(math.log(math.log(q / _LAMBDA) / math.log(start / _LAMBDA)), 0.0)

    def shape(a: float, b: float) -> np.ndarray:
        """It carries a momentum fraction of 1."""
        return _X**a * (1 - _X) ** b * math.gamma(a + b + 2) / (math.gamma(a + 1) * math.gamma(b + 1))

    s = evolution(_LOWEST)
    rise, falls = 0.7 - 0.15 * s, {2: 3.0 + 0.9 * s, 1: 4.0 + 0.9 * s}
    valence = {pdg: pdg * rise / (rise + fall + 1) for pdg, fall in falls.items()}  # two u and one d
    light = 0.02 + 0.014 * s
    sea = {
        1: 1.2 * light,
        2: light,
        3: 0.7 * light,
        4: 0.02 * evolution(_CHARM),
        5: 0.02 * evolution(_BOTTOM),
    }
    photon = 0.002 + 0.002 * s
    gluon = 1 - sum(valence.values()) - 2 * sum(sea.values()) - photon
    sea_shape = shape(-0.15 - 0.17 * s + sea_tilt, 7 + s)
    densities = {sign * pdg: share * sea_shape for pdg, share in sea.items() for sign in (1, -1)}
    for pdg, share in valence.items():
        densities[pdg] += share * shape(rise, falls[pdg])
    densities[GLUON] = gluon * shape(-0.1 - 0.27 * s + gluon_tilt, 5 + 1.5 * s)
    densities[_PHOTON] = photon * shape(-0.1 - 0.1 * s, 4 + s)
    return np.array([densities[pdg] for pdg in _FLAVOURS])


def _rounded(values: np.ndarray) -> np.ndarray:
    """So that the last bits of one machine's `pow` do not make its toy differ from another's."""
    return values.astype(np.float32).astype(np.float64)
