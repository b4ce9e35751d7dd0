"""A model as its author wrote it: UFO's objects as plain data, before any restriction."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

ZERO = "ZERO"  # UFO's name for the mass or width of a particle that has none

CardKey = tuple[str, tuple[int, ...]]  # an SLHA block in upper case, and the indices of one of its entries


class SourceParticle(NamedTuple):
    name: str
    pdg: int
    anti: int
    spin: int
    color: int
    charge: float
    mass: str = ZERO
    width: str = ZERO
    unphysical: bool = False  # a ghost or a Goldstone boson
    custom_propagator: bool = False
    propagating: bool = True


class ExternalParameter(NamedTuple):
    name: str
    default: float
    block: str
    code: tuple[int, ...]

    @property
    def key(self) -> CardKey:
        return self.block, self.code


class InternalParameter(NamedTuple):
    name: str
    expression: str
    real: bool = True


class SourceCoupling(NamedTuple):
    expression: str
    orders: Mapping[str, int]


class SourceTerm(NamedTuple):
    color: str
    lorentz: str
    coupling: str


class SourceVertex(NamedTuple):
    particles: tuple[int, ...]
    terms: tuple[SourceTerm, ...]


class SourceOrder(NamedTuple):
    hierarchy: int
    expansion_order: int = 99
    perturbed: bool = False


class SourceFunction(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    expression: str


class SourcePropagator(NamedTuple):
    numerator: str
    denominator: str  # empty for the usual one


class FormFactor(NamedTuple):
    """A function of the momenta at a vertex, which multiplies a coupling; see `model.form_factors`."""

    expression: str  # of scalar products such as p0_dot_p2, and of the constants c0, c1, …
    constants: tuple[str, ...]  # the expression of each, in the model's parameters

    @property
    def real_numbers(self) -> list[str]:
        """The real and the imaginary part of each constant, by their names in `ParameterPoint.masses`."""
        return [f"({constant}).{part}" for constant in self.constants for part in ("real", "imag")]


class RunningTerm(NamedTuple):
    """A term of a renormalisation-group equation: d parameter / d ln μ ∝ the product of `factors`."""

    parameter: str
    factors: tuple[str, ...]  # parameters, without the strong coupling


@dataclass(frozen=True)
class ModelSource:
    particles: tuple[SourceParticle, ...]  # antiparticles included
    external: tuple[ExternalParameter, ...]
    internal: tuple[InternalParameter, ...]  # each may use those before it
    couplings: Mapping[str, SourceCoupling]
    vertices: tuple[SourceVertex, ...]
    orders: Mapping[str, SourceOrder]
    functions: tuple[SourceFunction, ...] = ()
    running: tuple[RunningTerm, ...] = ()
    feynman_gauge_only: bool = False
    # For `Model.sampler_digest`: a UFO's vertices before form factors and `Mass(n)` are put in.
    written_vertices: tuple[SourceVertex, ...] = field(default=(), repr=False)
    propagators: Mapping[int, SourcePropagator] = field(default_factory=dict, repr=False)  # by PDG code
    # These three are filled by `with_plain_structures`. The first two go by a coupling's name.
    form_factors: Mapping[str, FormFactor] = field(default_factory=dict, repr=False)
    refused_couplings: Mapping[str, str] = field(default_factory=dict, repr=False)  # the feature to name
    propagator_vertices: Mapping[tuple[int, bool], SourceVertex] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        """Stored samplers hold a hash of this text, so it must not change.

        A field that most models leave empty is therefore written only for those that use it.
        """
        optional = ("running", "feynman_gauge_only")
        names = [f.name for f in fields(self) if f.repr and (f.name not in optional or getattr(self, f.name))]
        return "ModelSource(" + ", ".join(f"{name}={getattr(self, name)!r}" for name in names) + ")"
