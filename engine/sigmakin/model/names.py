"""What particles and groups of particles are called in a process."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sigmakin.model.model import FERMION, Particle
from sigmakin.model.source import SourceParticle

_GLUON, _PHOTON, _BOTTOM = 21, 22, 5
_PARTONS = (_GLUON, 2, 4, 1, 3, -2, -4, -1, -3)
_LEPTON_LABELS = {"l+": (-11, -13), "l-": (11, 13), "vl": (12, 14, 16), "vl~": (-12, -14, -16)}


def _conventional_names() -> Iterator[tuple[int, str]]:
    """MadGraph renames the particles of the Standard Model and the MSSM by their PDG codes."""
    left, right = 1_000_000, 2_000_000
    yield from {21: "g", 22: "a", 23: "z", 35: "h2", 36: "h3", left + 21: "go"}.items()
    yield from ((left + code, f"n{number}") for number, code in enumerate((22, 23, 25, 35), 1))
    barred = dict(enumerate("duscbt", 1))
    negative = {11: "e", 13: "mu", 15: "ta"}
    for sfermions in (barred, negative):
        for pdg, name in list(sfermions.items()):
            mixed = name in ("b", "t", "ta")
            sfermions |= {
                left + pdg: name + ("1" if mixed else "l"),
                right + pdg: name + ("2" if mixed else "r"),
            }
    for pdg, name in {12: "ve", 14: "vm", 16: "vt"}.items():
        barred |= {pdg: name, left + pdg: "s" + name}
    positive = {24: "w", 37: "h", left + 24: "x1", left + 37: "x2"}
    for stems, suffix, anti_suffix in ((barred, "", "~"), (negative, "-", "+"), (positive, "+", "-")):
        for pdg, stem in stems.items():
            yield pdg, stem + suffix
            yield -pdg, stem + anti_suffix


def particle_names(particles: Sequence[SourceParticle]) -> dict[int, str]:
    """Lower-case names, except where only letter case tells two particles apart."""
    spellings = Counter(particle.name.lower() for particle in particles)
    names = {p.pdg: p.name if spellings[p.name.lower()] > 1 else p.name.lower() for p in particles}
    for pdg, name in _conventional_names():
        if pdg in names and name not in spellings:
            names[pdg] = name
    return names


def all_particles(particles: Mapping[int, Particle]) -> tuple[int, ...]:
    """The members of the label `all`, in MadGraph's order."""

    def rank(pdg: int) -> tuple[bool, int, bool, bool]:
        particle = particles[pdg]
        return particle.mass is not None, -abs(particle.color), particle.spin == FERMION, pdg < 0

    return tuple(sorted(particles, key=rank))


def default_labels(particles: Mapping[int, Particle], *, with_photon: bool) -> dict[str, tuple[int, ...]]:
    """MadGraph's multiparticles, each only if the model has all of its members."""
    partons: tuple[int, ...] = _PARTONS
    if _BOTTOM in particles and particles[_BOTTOM].mass is None:
        partons += (_BOTTOM, -_BOTTOM)
    if with_photon:
        partons += (_PHOTON,)
    jets = partons if with_photon else tuple(sorted(partons, key=lambda pdg: pdg < 0))  # MadGraph's order
    taken = {particle.name for particle in particles.values()}
    return {
        # MadGraph lists the massless members first.
        label: tuple(sorted(members, key=lambda pdg: particles[pdg].mass is not None))
        for label, members in ({"p": partons, "j": jets} | _LEPTON_LABELS).items()
        if label not in taken and all(pdg in particles for pdg in members)
    }
