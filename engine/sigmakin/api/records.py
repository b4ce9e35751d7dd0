"""Four-vectors that are given as records, with the field names of `vector`, NanoAOD, Delphes and pylhe."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sigmakin.errors import BatchError

# The first that a record has is taken. The short names come last: beside px or pt, they are a vertex's place.
_TRANSVERSE = (("px", "py"), ("pt", "phi"), ("x", "y"), ("rho", "phi"))
_LONGITUDINAL = (("pz",), ("eta",), ("theta",), ("z",))
_TEMPORAL = (("e",), ("energy",), ("mass",), ("m",), ("t",), ("tau",))
_CHOICES = (_TRANSVERSE, _LONGITUDINAL, _TEMPORAL)
_KNOWN = frozenset(name for choices in _CHOICES for names in choices for name in names)
_ROLES = {"x": "px", "y": "py", "z": "pz", "rho": "pt", "energy": "e", "t": "e", "m": "mass", "tau": "mass"}
_CARTESIAN = ("e", "px", "py", "pz")
_BLOCK = 2048  # events that are converted together, so that their intermediate values stay in the cache


def has_components(fields: Iterable[object]) -> bool:
    return any(str(field).lower() in _KNOWN for field in fields)


def component_fields(name: str, fields: Iterable[object]) -> dict[str, str]:
    """The four fields that make the vector, by their roles. Others, such as a charge, are left alone."""
    spellings = {str(field).lower(): str(field) for field in fields}
    chosen: dict[str, str] = {}
    for choices in _CHOICES:
        names = next((names for names in choices if spellings.keys() >= set(names)), None)
        if names is None:
            raise BatchError(
                f"the records of {name} have the fields {', '.join(spellings.values()):.200}; give px and py "
                "or pt and phi, then pz, eta or theta, and E or mass"
            )
        chosen |= {_ROLES.get(each, each): spellings[each] for each in names}
    return chosen


def four_vectors(components: Mapping[str, np.ndarray], beams: int = 0) -> np.ndarray:
    """(E, px, py, pz) along a new last axis. The first `beams` particles of each event come in."""
    given = dict(zip(components, np.broadcast_arrays(*components.values()), strict=True))
    if given.keys() == set(_CARTESIAN):
        return np.stack([given[role] for role in _CARTESIAN], axis=-1)
    vectors = np.empty((*next(iter(given.values())).shape, 4))
    blocks: list[Any] = [slice(start, start + _BLOCK) for start in range(0, len(vectors), _BLOCK)]
    with np.errstate(all="ignore"):  # a row that is skipped may hold anything
        for block in blocks if vectors.ndim > 1 else [...]:
            own = {role: each[block].astype(np.float64) for role, each in given.items()}
            np.stack(_cartesian(own, beams), axis=-1, out=vectors[block])
    return vectors


def _cartesian(given: dict[str, np.ndarray], beams: int) -> list[np.ndarray]:
    if "pt" in given:
        pt = given["pt"]
        px, py = pt * np.cos(given["phi"]), pt * np.sin(given["phi"])
    else:
        px, py = given["px"], given["py"]
        pt = np.hypot(px, py)
    # As in `vector`, a negative mass stands for a negative square, which rounding gives a massless particle.
    mass_squared = given["mass"] * abs(given["mass"]) if "mass" in given else np.zeros_like(pt)
    slope = None if "pz" in given else np.sinh(given["eta"]) if "eta" in given else 1 / np.tan(given["theta"])
    pz = given["pz"] if slope is None else pt * slope

    def energy() -> np.ndarray:
        return given["e"] if "e" in given else np.sqrt(np.maximum(pt * pt + pz * pz + mass_squared, 0))

    if slope is not None and beams == 2:
        along_z = (pt[:, :2] == 0).all(axis=1) & (slope[:, 0] * slope[:, 1] < 0)
        if along_z.any():  # then η or θ gives no more than a direction, and the balance gives the rest
            totals = energy()[:, 2:].sum(axis=1), pz[:, 2:].sum(axis=1)
            balancing = _beam_momenta(*totals, mass_squared[:, :2], np.sign(slope[:, 0]))
            pz[along_z, :2] = balancing[along_z]
    return [energy(), px, py, pz]


def _beam_momenta(
    energy: np.ndarray, pz: np.ndarray, masses_squared: np.ndarray, sign: np.ndarray
) -> np.ndarray:
    """The pz of two particles along the z axis that have these totals. `sign` is the first's direction."""
    s, (first, second) = energy * energy - pz * pz, masses_squared.T
    root = np.sqrt((s - first - second) ** 2 - 4 * first * second)
    forward = (pz * (s + first - second) + sign * energy * root) / (2 * s)
    return np.column_stack([forward, pz - forward])
