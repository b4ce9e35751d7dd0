"""Particles and vertices that the model `diquarks` adds to `probe`: colour sextets, and the colour ε."""

import lorentz as L
import particles as P
from probes import CURRENT, MASS, MINUS_STRONG, STRONG, coupling, heavy, new, qed, structure, vertex
from probes import squark as sq
from probes import squarkbar as sqbar

d = P.particle(1, "d", "d~", 2, color=3, charge=-1 / 3)
s = P.particle(3, "s", "s~", 2, color=3, charge=-1 / 3)
dbar, sbar = d.anti(), s.anti()
sextet, sextetbar = heavy(9000020, "s6", "s6~", 1, 300.0, 6.0, color=6, charge=4 / 3)
light, lightbar = heavy(9000021, "d6", "d6~", 1, 100.0, 2.0, color=6, charge=-2 / 3)
fermion, fermionbar = heavy(9000022, "f6", "f6~", 2, 250.0, 5.0, color=6, charge=1 / 3)

SEAGULL = structure([3, 3, 1, 1], MASS.structure)
DIPOLE = structure([2, 2, 3], "P(-1,3)*Gamma(-1,2,-2)*Gamma(3,-2,1) - P(-1,3)*Gamma(3,2,-2)*Gamma(-1,-2,1)")
SQUARED = coupling("G**2", QCD=2)

# The gauge couplings.
for quark, antiquark in ((d, dbar), (s, sbar)):
    vertex([antiquark, quark, P.g], ("T(3,2,1)", L.FFV, STRONG))
vertex([fermionbar, fermion, P.g], ("T6(3,2,1)", L.FFV, STRONG))
vertex([P.g, sextetbar, sextet], ("T6(1,3,2)", CURRENT, MINUS_STRONG))
for name, scalar, antiscalar in (("T6", sextet, sextetbar), ("T", sq, sqbar)):
    orders = (f"{name}(1,-1,3)*{name}(2,4,-1)", f"{name}(1,4,-1)*{name}(2,-1,3)")
    vertex([P.g, P.g, antiscalar, scalar], *((order, SEAGULL, SQUARED) for order in orders))

# Diquarks. The squark also couples to a quark and a gluino, as in supersymmetry without R parity.
vertex([P.u, P.u, sextetbar], ("K6Bar(3,1,2)", L.FFSR, qed("complex(1,2)")))
vertex([P.ubar, P.ubar, sextet], ("K6(3,1,2)", L.FFSL, qed("complex(1,-2)")))
vertex([d, s, lightbar], ("K6Bar(3,1,2)", L.FFSR, qed("1.2")))
vertex([dbar, sbar, light], ("K6(3,1,2)", L.FFSL, qed("1.20")))
vertex([d, s, sq], ("Epsilon(1,2,3)", L.FFSR, qed("complex(2,1)")))
vertex([dbar, sbar, sqbar], ("EpsilonBar(1,2,3)", L.FFSL, qed("complex(2,-1)")))

# Structures with summed indices: 3 × 8 holds an antisextet, and three sextets hold a singlet.
vertex([d, fermion, P.g], ("K6(2,-1,-2)*T(3,-1,-3)*Epsilon(1,-2,-3)", DIPOLE, new("0.8", 1)))
vertex([fermionbar, dbar, P.g], ("K6Bar(1,-1,-2)*T(3,-3,-1)*EpsilonBar(2,-2,-3)", DIPOLE, new("0.80", 1)))
THREE = "K6{0}(1,-1,-2)*K6{0}(2,-3,-4)*K6{0}(3,-5,-6)*Epsilon{0}(-1,-3,-5)*Epsilon{0}(-2,-4,-6)"
vertex([light, light, sextet], (THREE.format(""), L.SSS, qed("0.7*MS")))
vertex([lightbar, lightbar, sextetbar], (THREE.format("Bar"), L.SSS, qed("0.70*MS")))
