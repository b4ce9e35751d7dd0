"""What the compiler needs to know of a model. Conventions are those of UFO (arXiv:1108.2040)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.model.slha import Card
from sigmakin.model.source import FormFactor

SCALAR, FERMION, VECTOR, VECTOR_SPINOR, TENSOR = SPINS = (1, 2, 3, 4, 5)  # as 2s + 1
# MadGraph's names of the helicities, in its order. A fermion's are doubled.
HELICITIES = {
    SCALAR: (0,),
    FERMION: (-1, 1),
    VECTOR: (-1, 0, 1),
    VECTOR_SPINOR: (-3, -1, 1, 3),
    TENSOR: (-2, -1, 0, 1, 2),
}


def is_fermion(spin: int) -> bool:
    return spin % 2 == 0


@dataclass(frozen=True)
class Particle:
    """A particle or antiparticle; each has an entry of its own."""

    name: str  # in lower case
    pdg: int
    anti: int  # the antiparticle's code, which is `pdg` again for a self-conjugate particle
    spin: int
    color: int  # 1, ±3, ±6 or 8, unless `unsupported` says otherwise
    mass: str | None  # a parameter's name; None if the model or its restriction fixes it at zero
    width: str | None
    unsupported: str | None = None  # the feature to name when a process needs this particle

    @property
    def helicities(self) -> tuple[int, ...]:
        """Without a mass, only the outermost two."""
        every = HELICITIES.get(self.spin, (0,))
        return every if self.mass or len(every) == 1 else (every[0], every[-1])


class Factor(NamedTuple):
    """One tensor, such as Gamma(3, 2, -1). Positive indices count legs from 1; negative ones are summed."""

    name: str
    indices: tuple[int, ...]


class Product(NamedTuple):
    coefficient: complex
    factors: tuple[Factor, ...]


Structure = tuple[Product, ...]  # a colour or Lorentz structure, expanded into a sum of products


class VertexTerm(NamedTuple):
    color: Structure
    lorentz: Structure
    coupling: str


@dataclass(frozen=True)
class Vertex:
    """A sum of colour × Lorentz × coupling, all of the same coupling orders."""

    particles: tuple[int, ...]  # PDG codes, all outgoing
    terms: tuple[VertexTerm, ...]
    orders: tuple[tuple[str, int], ...]  # sorted by name
    unsupported: str | None = None  # the feature to name when a process needs this vertex


class CouplingOrder(NamedTuple):
    hierarchy: int  # weight in the sum that picks a process's default orders
    limit: int | None  # UFO's expansion_order


@dataclass(frozen=True)
class Interactions:
    """A restricted model in unitary gauge: no ghosts, no Goldstone bosons, no vanishing couplings."""

    particles: Mapping[int, Particle]
    vertices: tuple[Vertex, ...]
    orders: Mapping[str, CouplingOrder]
    antifermions: frozenset[int] = frozenset()  # by PDG code, which may be positive in some models
    form_factors: Mapping[str, FormFactor] = field(default_factory=dict)  # by the coupling that has one
    # Custom propagators as vertices of two legs, by the positive PDG code and by whether they keep the width.
    propagators: Mapping[tuple[int, bool], Vertex] = field(default_factory=dict)

    def propagator(self, particle: Particle, has_width: bool) -> Vertex | None:
        """The particle's custom propagator, if it has one."""
        return self.propagators.get((max(particle.pdg, particle.anti), has_width))


DecayTable = Mapping[tuple[int, ...], float]  # partial widths in GeV, by the products' PDG codes


@dataclass(frozen=True)
class ParameterPoint:
    """The numbers of one param card."""

    external: Mapping[str, float]  # the free parameters; they determine all the rest
    # Every mass and width that a particle names, with a Majorana mass's sign, and the form factors' numbers.
    masses: Mapping[str, float]
    couplings: Mapping[str, Mapping[int, complex]]  # coupling = Σ value × g_s ** key
    alpha_s: float  # for events that bring none
    warnings: tuple[str, ...] = ()
    # These two affect no amplitude. The card in an event file's header passes them on to showers.
    card: Card | None = field(default=None, compare=False, repr=False)
    decay_tables: Mapping[int, DecayTable] = field(default_factory=dict, compare=False)  # of Auto widths
