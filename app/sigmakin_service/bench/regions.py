"""Events in the corners of phase space where rounding hurts most, made on the host."""

from collections.abc import Iterator, Sequence

import numpy as np

from sigmakin.backends.interface import Backend
from sigmakin.generation.collision import Collision
from sigmakin.generation.flat import flat_momenta

_HARD_SHARE = 0.3  # of the most energy that the particle near the beam could have


class Regions:
    """The last massless final particle is the soft or collinear one. The others are flat."""

    def __init__(
        self, backend: Backend, masses: Sequence[float], incoming: int, energy: float | None, events: int
    ) -> None:
        self._backend, self._events, self._incoming = backend, events, incoming
        self._collision, self._masses = Collision.of(masses[:incoming], energy), list(masses[incoming:])
        self._massless = [leg for leg, mass in enumerate(self._masses) if not mass]
        self._random = np.random.default_rng(0)

    def all(self, scales: Sequence[float]) -> Iterator[tuple[str, float | None, np.ndarray]]:
        """The name, scale and momenta of each region that the process has."""
        energy = self._collision.energy
        yield "flat", None, self._complete(self._flat(energy, self._masses))
        if len(self._masses) < 3 or not self._massless:
            return
        most = (energy**2 - sum(self._masses) ** 2) / (2 * energy)
        for scale in scales:
            yield "soft", scale, self._emit(scale * most, self._directions())
        for scale in scales if self._incoming == 2 else ():
            yield "near a beam", scale, self._emit(_HARD_SHARE * most, self._directions(scale))
        for scale in scales if len(self._massless) > 1 else ():
            yield "close pair", scale, self._split(scale * most)

    def _flat(self, energy: float, masses: Sequence[float]) -> np.ndarray:
        """The final particles, at rest together."""
        momenta, _ = flat_momenta(self._backend, [energy, *masses], 1, self._events, None)
        return self._backend.to_host(momenta)[:, 1:]

    def _directions(self, angle: float | None = None) -> np.ndarray:
        """Light-like vectors of unit energy, isotropic or at this angle to the z axis."""
        polar = np.arccos(self._random.uniform(-1, 1, self._events)) if angle is None else angle
        azimuth = self._random.uniform(0, 2 * np.pi, self._events)
        across = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth)
        return np.stack(np.broadcast_arrays(1.0, *across, np.cos(polar)), axis=-1)

    def _emit(self, size: float, directions: np.ndarray) -> np.ndarray:
        leg, energy = self._massless[-1], self._collision.energy
        emitted, mass = size * directions, (energy * (energy - 2 * size)) ** 0.5
        others = self._flat(mass, self._masses[:leg] + self._masses[leg + 1 :])
        others = _boost(others, np.array([energy, 0, 0, 0]) - emitted, mass)
        return self._complete(np.insert(others, leg, emitted, axis=1))

    def _split(self, mass: float) -> np.ndarray:
        """The last two massless particles have this invariant mass."""
        first, second = self._massless[-2:]
        masses = self._masses[:second] + self._masses[second + 1 :]
        masses[first] = mass
        final, half = self._flat(self._collision.energy, masses), mass / 2 * self._directions()
        pair = _boost(np.stack([half, half * [1, -1, -1, -1]], axis=1), final[:, first], mass)
        final[:, first] = pair[:, 0]
        return self._complete(np.insert(final, second, pair[:, 1], axis=1))

    def _complete(self, final: np.ndarray) -> np.ndarray:
        beams = np.broadcast_to(self._collision.beams, (self._events, self._incoming, 4))
        return np.concatenate([beams, final], axis=1)


def _boost(momenta: np.ndarray, frame: np.ndarray, mass: float) -> np.ndarray:
    """From the rest frame of `frame`, which has one row for each event."""
    frame = frame[:, None]
    energy = (momenta * frame).sum(axis=-1, keepdims=True) / mass
    along = (momenta[..., :1] + energy) / (frame[..., :1] + mass)
    return np.concatenate([energy, momenta[..., 1:] + along * frame[..., 1:]], axis=-1)
