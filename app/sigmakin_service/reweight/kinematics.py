"""Turns printed momenta, which have lost digits, back into exact ones. Arrays are (events, particles, 4)."""

import numpy as np

# Of the incoming energy. Six printed digits can be off by half of this.
TOLERANCE = 2e-5
_FLOOR = 1e-12  # lets a component that is zero in every particle move too


def shell_distance(momenta: np.ndarray, masses: np.ndarray) -> np.ndarray:
    return np.abs(momenta[..., 0] - _energies(momenta[..., 1:], masses))


def imbalance(momenta: np.ndarray, incoming: int) -> np.ndarray:
    return np.abs(_signs(momenta, incoming) @ momenta).max(axis=1)


def restore(momenta: np.ndarray, masses: np.ndarray, incoming: int) -> np.ndarray:
    """Nearby momenta that are on shell and conserved. A particle at rest stays so.

    Each Newton step is the least-squares change of the three-momenta, with every component's freedom in
    proportion to its size, as its rounding error is. Beams thus stay on their axis.
    """
    signs = _signs(momenta, incoming)
    p = momenta[..., 1:].copy()
    freedom = p**2 + _FLOOR * momenta[..., :1] ** 2
    for _ in range(2):
        energies = _energies(p, masses)
        velocity = p / energies[..., None]
        normal = np.zeros((len(p), 4, 4))
        normal[:, 0, 0] = np.einsum("eik,eik,eik->e", freedom, velocity, velocity)
        normal[:, 0, 1:] = normal[:, 1:, 0] = np.einsum("eik,eik->ek", freedom, velocity)
        normal[:, [1, 2, 3], [1, 2, 3]] = np.einsum("eik->ek", freedom)
        normal[:, 0, 0] += _FLOOR**2 * energies[:, 0] ** 2  # every particle may be at rest
        excess = np.column_stack([energies @ signs, signs @ p])
        pull = np.linalg.solve(normal, excess[..., None]).transpose(0, 2, 1)
        p -= signs[:, None] * freedom * (pull[..., :1] * velocity + pull[..., 1:])
    p[~momenta[..., 1:].any(axis=2)] = 0  # exactly, or rounding would choose its spin axis
    return _on_shell(p, masses)


def is_moving(momenta: np.ndarray, incoming: int) -> np.ndarray:
    """Whether the incoming particles have more total momentum than rounding explains."""
    total = momenta[:, :incoming].sum(axis=1)
    return np.abs(total[:, 1:]).max(axis=1) > TOLERANCE * total[:, 0]


def to_rest_frame(momenta: np.ndarray, masses: np.ndarray, incoming: int) -> np.ndarray:
    """That of the incoming particles. Helicities and the small gauge dependence of widths notice a boost."""
    energies, p = momenta[..., 0], momenta[..., 1:]
    total_energy = energies[:, :incoming].sum(axis=1, keepdims=True)
    total = p[:, :incoming].sum(axis=1, keepdims=True)
    mass = np.sqrt(total_energy**2 - np.einsum("eik,eik->ei", total, total))
    along = np.einsum("eik,eik->ei", p, total)
    p = p + total * ((along / (total_energy + mass) - energies) / mass)[..., None]
    if incoming == 1:
        p[:, 0] = 0  # exactly, or rounding would choose the parent's spin axis
    return _on_shell(p, masses)


def _on_shell(p: np.ndarray, masses: np.ndarray) -> np.ndarray:
    return np.concatenate([_energies(p, masses)[..., None], p], axis=2)


def _energies(p: np.ndarray, masses: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("eik,eik->ei", p, p) + masses**2)


def _signs(momenta: np.ndarray, incoming: int) -> np.ndarray:
    return np.where(np.arange(momenta.shape[1]) < incoming, -1.0, 1.0)
