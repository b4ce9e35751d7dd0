"""What the model `exotic` adds to `probe`: higher spins, form factors and custom propagators."""

import re

import lorentz as L
import parameters as Param
import particles as P
from object_library import FormFactor, Propagator
from probes import ELECTRONS, LEFT, MASS, QUARKS, RIGHT, coupling, eta, heavy, structure, v, vertex, x, xbar


def weak(value, dimension=0):
    return coupling(f"yuk*{value}/MS**({dimension})", QED=1)


def symmetric(text, leg):
    """With the indices M and N of the tensor on that leg in both orders."""
    orders = (1000 + leg, 2000 + leg), (2000 + leg, 1000 + leg)
    return " + ".join(re.sub(r"\bN\b", str(n), re.sub(r"\bM\b", str(m), text)) for m, n in orders)


# Spin 2, with and without a mass. Both couple to the stress tensors of a free electron and a free scalar.
ten = heavy(9000020, "ten", "ten", 5, 140.0, 6.0)
hel = P.particle(9000021, "hel", "hel", 5)
ELECTRON_STRESS = structure([2, 2, 5], symmetric("P(M,1)*Gamma(N,2,1) - P(M,2)*Gamma(N,2,1)", 3))
SCALAR_STRESS = structure([1, 1, 5], symmetric("P(M,1)*P(N,2)", 3) + " - P(-1,1)*P(-1,2)*Metric(1003,2003)")
TRACE = structure([1, 1, 5], "Metric(1003,2003)")
for tensor in (ten, hel):
    vertex([*ELECTRONS, tensor], ("1", ELECTRON_STRESS, weak("0.25", 1)))
    vertex([eta, eta, tensor], ("1", SCALAR_STRESS, weak("1", 1)), ("1", TRACE, weak("(-Meta**2)", 1)))
vertex([*QUARKS, ten], ("Identity(1,2)", ELECTRON_STRESS, weak("0.4", 1)))
ODD_TENSOR = structure(
    [3, 3, 5], "Epsilon(1,2,1003,-1)*P(-1,3)*P(2003,1) + 0.7*P(1003,2)*P(1,3)*Metric(2,2003)"
)
vertex([v, P.a, ten], ("1", ODD_TENSOR, weak("2", 1)))
vertex([eta, ten, ten], ("1", structure([1, 5, 5], "Metric(1002,1003)*Metric(2002,2003)"), weak("1", -1)))
RING = structure([5, 5, 5], "Metric(2001,1002)*Metric(2002,1003)*Metric(2003,1001)")
vertex([ten] * 3, ("1", RING, weak("0.3", -1)))

# Spin 3/2: a Dirac fermion, a Majorana fermion, and one without a mass.
rho, rhobar = heavy(9000022, "rho-", "rho+", 4, 95.0, 4.0, charge=-1)
psi = heavy(9000023, "psi", "psi", 4, 60.0, 2.0)
lam = P.particle(9000024, "lam", "lam", 4)
vertex([rhobar, rho, P.a], ("1", structure([4, 4, 3], "Gamma(3,2,1)*Metric(1,2)"), weak("0.5")))
OUT = structure([2, 4, 3], "Metric(2,3)*ProjM(2,1) + 0.4*Metric(2,3)*ProjP(2,1)")
IN = structure([4, 2, 3], "Metric(1,3)*ProjP(2,1) + 0.4*Metric(1,3)*ProjM(2,1)")
vertex([P.positron, rho, v], ("1", OUT, weak("0.6")))
vertex([rhobar, P.electron, v], ("1", IN, weak("0.6")))
for fermion in (psi, lam):
    vertex([P.positron, fermion, xbar], ("1", OUT, weak("complex(0.3,0.2)")))
    vertex([fermion, P.electron, x], ("1", IN, weak("complex(0.3,-0.2)")))

# Form factors: in the structure, as objects, and through the model's functions.
soft = heavy(9000025, "soft", "soft", 3, 85.0, 3.0)
Param.external("Cut", 300.0, "TOY", 20)
DIPOLE = FormFactor(name="DIPOLE", type="real", value="1/(1 + P(-1,3)**2/(2*Cut)**2)**2")
FALLING = structure([2, 2, 3], "DIPOLE*Gamma(3,2,1) + theta*Gamma(3,2,-2)*ProjM(-2,1)")
FALLING.formfactors = [DIPOLE]
vertex([*ELECTRONS, soft], ("1", FALLING, weak("0.8")))
BRANCHING = structure(
    [3, 3, 1],
    "cmath.sqrt((P(-1,1)*P(-1,3))**2/Cut**4 + theta)*Metric(1,2)"
    " + cmath.log(P(-1,2)*P(-1,2)/Cut**2 + 2)*yChi*P(1,2)*P(2,1)/MS**2"
    " + cmath.exp(P(-1,1)*P(-1,2)*complex(0,1)/(5*Cut)**2)*Metric(1,2)",
)
vertex([soft, v, eta], ("1", BRANCHING, weak("1", -1)))

# Custom propagators.
POLE = "(P('mu', id) * P('mu', id) - Mass(id) * Mass(id) + complex(0,1) * Mass(id) * Width(id))"
RUNNING = Propagator(
    name="RUNNING",
    numerator="- Metric(1, 2) + theta * P(1, id) * P(2, id) / Mass(id)**2",
    denominator="P(-1, id)**2 - Mass(id)**2 + complex(0,1) * P(-1, id)**2 * Width(id) / Mass(id)",
)
SQUARED = Propagator(name="SQUARED", numerator="Cut**2", denominator=f"{POLE}**2")
CHIRAL = Propagator(
    name="CHIRAL",
    numerator="Gamma('mu', 1, 's') * P('mu', id) * ProjM('s', 2) + 0.3 * Mass(id) * Identity(1, 2)",
    denominator=POLE,
)
PLAIN = Propagator(
    name="PLAIN",
    numerator="Metric(1, 2) * Metric(51, 52) + Metric(1, 52) * Metric(51, 2)",
    denominator=POLE,
)
run = heavy(9000026, "run", "run", 3, 100.0, 8.0, propagator=RUNNING)
dbl = heavy(9000027, "dbl", "dbl", 1, 105.0, 7.0, color=8, propagator=SQUARED)
odd, oddbar = heavy(9000028, "odd-", "odd+", 2, 115.0, 5.0, charge=-1, propagator=CHIRAL)
flat = heavy(9000029, "flat", "flat", 5, 125.0, 9.0, propagator=PLAIN)
vertex([*ELECTRONS, run], ("1", LEFT, weak("0.7")), ("1", RIGHT, weak("0.1")))
vertex([run, run, eta], ("1", MASS, weak("1", -1)))
vertex([*QUARKS, dbl], ("T(3,2,1)", L.FFSL, weak("0.9")), ("T(3,2,1)", L.FFSR, weak("0.9")))
vertex([P.positron, odd, v], ("1", LEFT, weak("0.5")), ("1", RIGHT, weak("1.2")))
vertex([oddbar, P.electron, v], ("1", LEFT, weak("0.5")), ("1", RIGHT, weak("1.2")))
vertex([*ELECTRONS, flat], ("1", ELECTRON_STRESS, weak("0.3", 1)))

# Fermions in the order that MadGraph reads backwards: a Majorana fermion first, or a particle first.
vertex([P.chi, P.positron, xbar], ("1", LEFT, weak("0.45")), ("1", L.DIPOLE, weak("0.2", 1)))
vertex([P.electron, P.chi, x], ("1", LEFT, weak("0.45")), ("1", L.FFV, weak("0.15")))
vertex([odd, P.positron, soft], ("1", LEFT, weak("0.35")))
vertex([P.electron, oddbar, soft], ("1", FALLING, weak("0.35")))
boson, bosonbar = heavy(9000030, "vlq", "vlq~", 3, 160.0, 4.0, color=3, charge=-1 / 3)
vertex([P.electron, P.u, bosonbar], ("Identity(2,3)", LEFT, weak("0.55")))
vertex([P.positron, P.ubar, boson], ("Identity(2,3)", RIGHT, weak("0.55")))
