"""What the compiler needs to know of a model. Conventions are those of UFO (arXiv:1108.2040)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.model.slha import Card

SCALAR, FERMION, VECTOR = 1, 2, 3  # spins, as 2s + 1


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


DecayTable = Mapping[tuple[int, ...], float]  # partial widths in GeV, by the products' PDG codes


@dataclass(frozen=True)
class ParameterPoint:
    """The numbers of one param card."""

    external: Mapping[str, float]  # the free parameters; they determine all the rest
    masses: Mapping[str, float]  # every mass and width that a particle names; Majorana masses keep their sign
    couplings: Mapping[str, Mapping[int, complex]]  # coupling = Σ value × g_s ** key
    alpha_s: float  # for events that bring none
    warnings: tuple[str, ...] = ()
    # These two affect no amplitude. The card in an event file's header passes them on to showers.
    card: Card | None = field(default=None, compare=False, repr=False)
    decay_tables: Mapping[int, DecayTable] = field(default_factory=dict, compare=False)  # of Auto widths
