"""The option `scales`, and the kernel that gives each event its renormalisation and factorisation scales."""

from dataclasses import dataclass

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.collider.options import checked_number, checked_object
from sigmakin.generation.collision import ENERGY_RANGE
from sigmakin.generation.kinematics import load, root
from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, select

CLUSTERED = -1
# With the numbers of MadGraph's dynamical_scale_choice.
DYNAMICAL = {
    "clustered": CLUSTERED,
    "transverse_energy": 1,
    "transverse_mass": 2,
    "half_transverse_mass": 3,
    "partonic_energy": 4,
}


@dataclass(frozen=True)
class Scales:
    dynamical: int = DYNAMICAL["half_transverse_mass"]
    factor: float = 1.0  # on dynamical scales only
    fixed: tuple[float, ...] = (0.0, 0.0, 0.0)  # μ_R and each beam's μ_F, in GeV; 0 where it is dynamical

    @classmethod
    def parse(cls, given: object) -> "Scales":
        settings = checked_object(
            "scales", given, ("dynamical", "factor", "renormalization", "factorization")
        )
        choice = settings.get("dynamical", cls.dynamical)
        choice = DYNAMICAL.get(choice, choice) if isinstance(choice, str) else choice
        if type(choice) is not int or choice not in DYNAMICAL.values():
            raise InputError(f"the dynamical scale is {choice!r:.40}; choose from {', '.join(DYNAMICAL)}")
        of_beams = settings.get("factorization")
        of_beams = of_beams if isinstance(of_beams, list | tuple) and len(of_beams) == 2 else [of_beams] * 2
        names = "renormalization", "factorization", "factorization"
        fixed = tuple(
            0.0 if scale is None else checked_number(f"the {name} scale", scale, *ENERGY_RANGE)
            for name, scale in zip(names, [settings.get("renormalization"), *of_beams], strict=True)
        )
        return cls(choice, checked_number("the scales' factor", settings.get("factor", 1), 1e-3, 1e3), fixed)

    @property
    def is_clustered(self) -> bool:
        return self.dynamical == CLUSTERED and not all(self.fixed)

    def table(self) -> np.ndarray:
        return np.array([self.dynamical, self.factor, *self.fixed], float)


def trace_scales(incoming: int, outgoing: int) -> Function:
    """A scale that the clustering will set is left at 0. A decay's dynamical scale is its mass."""
    tracer = Tracer()
    row, table = tracer.index, tracer.buffer("scales")
    with tracer.when(tracer.buffer("weight")[row] > 0):
        momenta = [
            load(tracer.buffer("momenta"), row * (incoming + outgoing) + leg)
            for leg in range(incoming + outgoing)
        ]
        dynamical = sum((momentum[0] for momentum in momenta[1:incoming]), momenta[0][0])
        if incoming == 2:
            energies, masses = [], []
            for e, px, py, pz in momenta[2:]:
                square = px * px + py * py
                energies.append(select(square > 0, e * root(square / (square + pz * pz)), 0.0))
                masses.append(root((e + pz) * (e - pz)))
            choices = {CLUSTERED: 0.0, 1: sum(energies), 2: sum(masses), 3: sum(masses) / 2}
            for choice, scale in choices.items():
                dynamical = select(table[0].equals(choice), scale, dynamical)
            dynamical *= table[1]
        mu_r, *mu_f = (select(table[2 + n] > 0, table[2 + n], dynamical) for n in range(3))
        tracer.buffer("mu_r", writable=True)[row] = mu_r
        tracer.buffer("scale", writable=True)[row] = select(mu_f[0] > mu_f[1], *mu_f)
        subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
        *partons, power = (tracer.buffer("partons_and_powers", "i32")[3 * subprocess + n] for n in range(3))
        for beam in (0, 1):
            tracer.buffer("mu_f", writable=True)[2 * row + beam] = mu_f[beam]
            tracer.buffer("partons", "i32", writable=True)[2 * row + beam] = partons[beam]
        tracer.buffer("strong_power", "i32", writable=True)[row] = power
    return tracer.finish("scales")
