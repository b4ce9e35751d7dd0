"""Real emission less its Catani-Seymour dipoles: e+ e- > j j j j, as part of three jets at NLO.

    python dipole_worker.py [--url http://127.0.0.1:8000]

The worker draws four-parton events and maps each to the three-parton events of its dipoles. The service gives
the real matrix elements, and the Borns with their colour and spin correlations. Equations are those of
S. Catani and M. H. Seymour, Nucl. Phys. B485 (1997) 291.
"""

import argparse
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import sigmakin
from sigmakin_service import Client

REAL, BORN = "e+ e- > j j j j", "e+ e- > j j j"
ENERGY, ALPHA_S = 91.188, 0.118
SMALLEST_C = 0.3  # of the C-parameter, which is 0 for two jets
C_F, C_A, T_R, GLUON = 4 / 3, 3.0, 1 / 2, 21
PARTONS, BATCH = range(2, 6), 20_000


class Dipole(NamedTuple):
    """The partons i and j of a real subprocess join into the emitter, and k takes the recoil."""

    i: int  # the quark, if the other is a gluon
    j: int
    k: int
    gluons: int  # among i and j
    subprocess: int  # of the Born
    legs: list[int]  # for each leg of the Born, the real one that it comes from; i stands for the emitter
    symmetry: float  # `me` holds the factor for identical particles, and the Born's must become the real's


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 0] - (first[..., 1:] * second[..., 1:]).sum(axis=-1)


def has_three_jets(momenta: np.ndarray) -> np.ndarray:
    """Any condition will do that no soft or collinear parton changes, and that two jets fail."""
    partons, energies = momenta[:, 2:], momenta[:, 2:, 0]
    terms = dot(partons[:, :, None], partons[:, None]) ** 2 / (energies[:, :, None] * energies[:, None])
    return 3 - 1.5 * terms.sum(axis=(1, 2)) / ENERGY**2 > SMALLEST_C


def identical(pdg_ids: list[int]) -> int:
    return math.prod(map(math.factorial, Counter(pdg_ids[2:]).values()))


def find_dipoles(real: list[int], borns: list[list[int]]) -> Iterator[Dipole]:
    for pair in itertools.combinations(PARTONS, 2):
        i, j = sorted(pair, key=lambda leg: real[leg] == GLUON)
        if real[j] != GLUON and real[i] != -real[j]:
            continue
        flavours = {leg: pdg for leg, pdg in enumerate(real) if leg != j}
        flavours[i] = real[i] if real[j] == GLUON else GLUON
        for subprocess, born in enumerate(borns):
            if sorted(born) == sorted(flavours.values()):  # no two legs of these Borns are alike
                legs = [next(leg for leg in flavours if flavours[leg] == pdg) for pdg in born]
                gluons, symmetry = [real[i], real[j]].count(GLUON), identical(born) / identical(real)
                for k in set(PARTONS) - {i, j}:
                    yield Dipole(i, j, k, gluons, subprocess, legs, symmetry)


def dipole_terms(dipole: Dipole, momenta: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The dipole as one or two Borns for each event, each with a factor for its ⟨T_k·T_ij⟩."""
    p_i, p_j, p_k = (momenta[:, leg] for leg in dipole[:3])
    ij, ik, jk = dot(p_i, p_j), dot(p_i, p_k), dot(p_j, p_k)
    y, z = ij / (ij + ik + jk), ik / (ik + jk)
    mapped = momenta.copy()  # (5.3)
    mapped[:, dipole.k] = p_k / (1 - y)[:, None]
    mapped[:, dipole.i] = p_i + p_j - p_k * (y / (1 - y))[:, None]
    mapped = mapped[:, dipole.legs]

    # The splitting functions (5.7) to (5.9), over 8π α_s T_ij², are plain × (−g^μν) + polarised × v^μ v^ν.
    vector = z[:, None] * p_i - (1 - z)[:, None] * p_j
    if dipole.gluons == 1:
        plain, polarised = 2 / (1 - z * (1 - y)) - (1 + z), None
    elif dipole.gluons == 0:
        plain, polarised = T_R / C_A, -2 * T_R / C_A / ij
    else:
        plain, polarised = 2 / (1 - z * (1 - y)) + 2 / (1 - (1 - z) * (1 - y)) - 4, 2 / ij
    emitter, spectator = dipole.legs.index(dipole.i), dipole.legs.index(dipole.k)
    first, second = sorted((emitter, spectator))
    common = -8 * np.pi * ALPHA_S / (2 * ij) * dipole.symmetry * has_three_jets(mapped)  # (5.2)
    return [
        {
            "momenta": mapped,
            "subprocess": np.full(len(y), dipole.subprocess),
            "spin_leg": np.full(len(y), spin_leg),
            "spin_vector": vector,
            "weight": common * factor,  # a Born of weight 0 is skipped
            "pair": np.full(len(y), first + second * (second - 1) // 2),
        }
        for factor, spin_leg in ((plain, -1), (polarised, emitter))
        if factor is not None
    ]


def sum_of_dipoles(
    born: sigmakin.BridgeLike, dipoles: list[list[Dipole]], momenta: np.ndarray, subprocess: np.ndarray
) -> np.ndarray:
    """All dipoles of all events go to the service in one request."""
    terms = []
    for number, own in enumerate(dipoles):
        events = np.flatnonzero(subprocess == number)
        terms += [term | {"event": events} for each in own for term in dipole_terms(each, momenta[events])]
    columns = {name: np.concatenate([term[name] for term in terms]) for name in terms[0]}
    event, pair = columns.pop("event"), columns.pop("pair")
    correlated = born.sequence(**columns, alpha_s=ALPHA_S, outputs=["color_correlated"]).color_correlated
    return np.bincount(event, columns["weight"] * correlated[np.arange(len(pair)), pair], len(momenta))


def closeness(momenta: np.ndarray) -> np.ndarray:
    """The smallest squared mass of two partons, over that of all."""
    products = [dot(momenta[:, i], momenta[:, j]) for i, j in itertools.combinations(PARTONS, 2)]
    return 2 * np.min(products, axis=0) / ENERGY**2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--url", help="a sigmakin service; without it, evaluate in this process")
    arguments = parser.parse_args()

    make = Client(arguments.url).bridge if arguments.url else sigmakin.Bridge
    real, born = make(REAL), make(BORN)
    borns = [own.pdg_ids for own in born.subprocesses]
    dipoles = [list(find_dipoles(own.pdg_ids, borns)) for own in real.subprocesses]
    random, batches = np.random.default_rng(arguments.seed), []
    for start in range(0, arguments.events, BATCH):
        size = min(BATCH, arguments.events - start)
        momenta, weight = real.flat_momenta(size, ENERGY, int(random.integers(1 << 53)))
        subprocess = random.integers(len(dipoles), size=size)
        columns = {"subprocess": subprocess, "alpha_s": ALPHA_S, "weight": 1.0 * has_three_jets(momenta)}
        emission = real.sequence(momenta, **columns).me
        subtracted = emission - sum_of_dipoles(born, dipoles, momenta, subprocess)
        batches.append([weight * len(dipoles), emission, subtracted, closeness(momenta)])
    weight, emission, subtracted, smallest = np.concatenate(batches, axis=1)

    print("smallest s_ij / s   events   median of |real - dipoles| / real")
    for power in range(1, 6):
        chosen = (emission > 0) & (10.0 ** -(power + 1) < smallest) & (smallest <= 10.0**-power)
        if chosen.any():
            rest = np.median(abs(subtracted[chosen]) / emission[chosen])
            print(f"1e-{power + 1} to 1e-{power}      {chosen.sum():8}   {rest:.4f}")
    terms = weight * subtracted
    print(f"real - dipoles, C > {SMALLEST_C}: {terms.mean():.0f} +- {terms.std() / len(terms) ** 0.5:.0f} pb")


if __name__ == "__main__":
    main()
