"""Particles and vertices that the model `probe` adds to the toy UFO, so that signs and phases interfere."""

import lorentz as L
import parameters as Param
import particles as P
from object_library import Coupling, Lorentz, Vertex, all_couplings, all_lorentz, all_vertices


def heavy(pdg_code, name, antiname, spin, mass, width, **more):
    letters = name.strip("+-")
    mass = Param.external(f"M{letters}", mass, "MASS", pdg_code)
    width = Param.external(f"W{letters}", width, "DECAY", pdg_code)
    particle = P.particle(pdg_code, name, antiname, spin, mass=mass, width=width, **more)
    return particle if name == antiname else (particle, particle.anti())


def structure(spins, text):
    name = "".join("?SFVRT"[spin] for spin in spins)
    return Lorentz(name=f"{name}{len(all_lorentz) + 10}", spins=spins, structure=text)


def coupling(value, **order):
    return Coupling(name=f"GC_{len(all_couplings) + 10}", value=f"complex(0,1)*{value}", order=order)


def qed(value):
    return coupling(f"ee*{value}", QED=1)


def new(value, dimension):
    return coupling(f"cFour*{value}/MS**{dimension}", NP=1)


def vertex(particles, *terms):
    colors, structures = (list(dict.fromkeys(term[n] for term in terms)) for n in (0, 1))
    couplings = {(colors.index(color), structures.index(own)): value for color, own, value in terms}
    name = f"V_{len(all_vertices) + 1}"
    Vertex(name=name, particles=particles, color=colors, lorentz=structures, couplings=couplings)


v = heavy(9000010, "v", "v", 3, 90.0, 3.0)
x, xbar = heavy(9000011, "x+", "x-", 3, 70.0, 2.5, charge=1)
eta = heavy(9000012, "eta", "eta", 1, 40.0, 1.5)
octet = heavy(9000013, "oct", "oct", 1, 110.0, 4.0, color=8)
squark, squarkbar = heavy(9000014, "sq", "sq~", 1, 130.0, 5.0, color=3, charge=2 / 3)
gluino = heavy(9000015, "glu", "glu", 2, -75.0, 3.5, color=8)
delta, deltabar = heavy(9000016, "del++", "del--", 1, 150.0, 6.0, charge=2)
selectron, selectronbar = heavy(9000017, "sel-", "sel+", 1, 120.0, 4.5, charge=-1)

LEFT = structure([2, 2, 3], "Gamma(3,2,-1)*ProjM(-1,1)")
RIGHT = structure([2, 2, 3], "Gamma(3,2,-1)*ProjP(-1,1)")
MASS = structure([3, 3, 1], "Metric(1,2)")
CURRENT = structure([3, 1, 1], "P(1,2) - P(1,3)")
YANG_MILLS = structure(
    [3, 3, 3],
    "P(3,1)*Metric(1,2) - P(3,2)*Metric(1,2) - P(2,1)*Metric(1,3) + P(2,3)*Metric(1,3)"
    " + P(1,2)*Metric(2,3) - P(1,3)*Metric(2,3)",
)
ANAPOLE = structure([3, 3, 3], "Epsilon(1,2,3,-1)*P(-1,1) - Epsilon(1,2,3,-1)*P(-1,2)")
LL_DIRECT = structure([2] * 4, "Gamma(-1,2,-2)*Gamma(-1,4,-3)*ProjM(-2,1)*ProjM(-3,3)")
LL_CROSSED = structure([2] * 4, "Gamma(-1,4,-2)*Gamma(-1,2,-3)*ProjM(-2,1)*ProjM(-3,3)")
SS_DIRECT = structure([2] * 4, "ProjP(2,1)*ProjP(4,3)")
SS_CROSSED = structure([2] * 4, "ProjP(4,1)*ProjP(2,3)")
VVSSS = structure([3, 3, 1, 1, 1], "Metric(1,2)")
FFVSS = structure([2, 2, 3, 1, 1], "Gamma(3,2,-1)*ProjP(-1,1)")
SIX = structure([1] * 6, "1")
STRONG, MINUS_STRONG = coupling("G", QCD=1), coupling("(-G)", QCD=1)
ELECTRONS, QUARKS = [P.positron, P.electron], [P.ubar, P.u]

# The Levi-Civita tensor, next to chiral couplings.
vertex([*ELECTRONS, v], ("1", LEFT, qed("0.9")), ("1", RIGHT, qed("0.2")))
vertex([*QUARKS, v], ("Identity(1,2)", LEFT, qed("0.3")), ("Identity(1,2)", RIGHT, qed("(-1.1)")))
vertex([v, v, eta], ("1", MASS, qed("MS")), ("1", L.ODD, new("3", 1)), ("1", L.EVEN, new("2", 1)))
vertex([xbar, x, v], ("1", YANG_MILLS, qed("0.7")), ("1", ANAPOLE, qed("complex(0.3,0.8)")))

# Colour f and d.
vertex([P.g] * 3, ("f(1,2,3)", YANG_MILLS, coupling("complex(0,1)*G", QCD=1)))
vertex([P.g, octet, octet], ("f(1,2,3)", CURRENT, coupling("complex(0,-1)*G", QCD=1)))
vertex([P.g, P.g, octet], ("d(1,2,3)", L.EVEN, new("1", 1)), ("d(1,2,3)", L.ODD, new("0.6", 1)))
vertex([octet] * 3, ("d(1,2,3)", L.SSS, qed("MS")))
vertex(
    [*QUARKS, octet], ("T(3,2,1)", L.FFSL, qed("complex(1,1)")), ("T(3,2,1)", L.FFSR, qed("complex(1,-1)"))
)

# Five and six legs.
vertex([eta] * 3, ("1", L.SSS, qed("MS")))
vertex([eta] * 6, ("1", SIX, new("5", 2)))
vertex([v, v, eta, eta, eta], ("1", VVSSS, new("4", 1)))
vertex([*QUARKS, P.g, eta, eta], ("T(3,2,1)", FFVSS, new("1.5", 2)))

# Four identical fermions.
vertex([*ELECTRONS, *ELECTRONS], *(("1", own, new("0.4", 2)) for own in (LL_DIRECT, LL_CROSSED)))
vertex(
    [*QUARKS, *QUARKS],
    ("T(-1,2,1)*T(-1,4,3)", LL_DIRECT, octet_current := new("7", 2)),
    ("T(-1,4,1)*T(-1,2,3)", LL_CROSSED, octet_current),
    ("Identity(1,2)*Identity(3,4)", SS_DIRECT, scalar_current := new("2.2", 2)),
    ("Identity(1,4)*Identity(2,3)", SS_CROSSED, scalar_current),
)

# Majorana fermions of negative mass, and vertices that break fermion number.
vertex([gluino, gluino, P.g], ("f(3,2,1)", L.FFV, coupling("complex(0,1)*G", QCD=1)))
vertex([P.g, squarkbar, squark], ("T(1,3,2)", CURRENT, MINUS_STRONG))
vertex([P.ubar, gluino, squark], ("T(2,3,1)", L.FFSL, STRONG), ("T(2,3,1)", L.FFSR, coupling("G/3", QCD=1)))
vertex([gluino, P.u, squarkbar], ("T(1,2,3)", L.FFSR, STRONG), ("T(1,2,3)", L.FFSL, coupling("G/3.", QCD=1)))
vertex([P.positron, P.chi, selectron], ("1", L.FFSL, qed("complex(1,2)")), ("1", L.FFSR, qed("0.5")))
vertex([P.chi, P.electron, selectronbar], ("1", L.FFSR, qed("complex(1,-2)")), ("1", L.FFSL, qed("0.50")))
vertex([P.chi, P.chi, v], ("1", LEFT, qed("0.6")), ("1", RIGHT, qed("(-0.6)")))
vertex([P.electron, P.electron, delta], ("1", L.FFSL, qed("complex(2,1)")))
vertex([P.positron, P.positron, deltabar], ("1", L.FFSR, qed("complex(2,-1)")))
vertex([delta, selectron, selectron], ("1", L.SSS, qed("1.3*MS")))

# MadGraph reads the first of these two backwards.
leptoquark, leptoquarkbar = heavy(9000018, "lq", "lq~", 3, 160.0, 4.0, color=3, charge=-1 / 3)
exotic = coupling("ee", NP=2)
vertex([P.electron, P.u, leptoquarkbar], ("Identity(2,3)", LEFT, exotic))
vertex([P.ubar, P.positron, leptoquark], ("Identity(1,3)", LEFT, exotic))
