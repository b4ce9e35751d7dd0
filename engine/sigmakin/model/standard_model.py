"""The Standard Model in unitary gauge, with the names, defaults and signs of MadGraph's `sm`."""

from collections.abc import Iterator
from functools import cache

from sigmakin.model.model import FERMION, SCALAR, VECTOR
from sigmakin.model.source import (
    ZERO,
    ExternalParameter,
    InternalParameter,
    ModelSource,
    SourceCoupling,
    SourceOrder,
    SourceParticle,
    SourceTerm,
    SourceVertex,
)

GLUON, PHOTON, Z, W, HIGGS = 21, 22, 23, 24, 25
DOWN_QUARKS, UP_QUARKS, LEPTONS, NEUTRINOS = (1, 3, 5), (2, 4, 6), (11, 13, 15), (12, 14, 16)

# Block, then code: (name, value in the unrestricted model).
_INPUTS = {
    "SMINPUTS": {1: ("aEWM1", 132.507), 2: ("Gf", 1.16639e-5), 3: ("aS", 0.118)},
    "WOLFENSTEIN": {1: ("lamWS", 0.2253), 2: ("AWS", 0.808), 3: ("rhoWS", 0.132), 4: ("etaWS", 0.341)},
    "YUKAWA": {
        4: ("ymc", 1.27),
        5: ("ymb", 4.2),
        6: ("ymt", 164.5),
        11: ("yme", 5.11e-4),
        13: ("ymm", 0.10566),
        15: ("ymtau", 1.777),
    },
    "MASS": {
        4: ("MC", 1.27),
        5: ("MB", 4.7),
        6: ("MT", 172.0),
        11: ("Me", 5.11e-4),
        13: ("MM", 0.10566),
        15: ("MTA", 1.777),
        23: ("MZ", 91.188),
        25: ("MH", 125.0),
    },
    "DECAY": {
        6: ("WT", 1.508336),
        15: ("WTau", 2.27e-12),
        23: ("WZ", 2.441404),
        24: ("WW", 2.0476),
        25: ("WH", 6.382339e-3),
    },
}

_DERIVED = {
    "aEW": "1/aEWM1",
    "G": "2*cmath.sqrt(aS)*cmath.sqrt(cmath.pi)",
    "MW": "cmath.sqrt(MZ**2/2 + cmath.sqrt(MZ**4/4 - aEW*cmath.pi*MZ**2/(Gf*cmath.sqrt(2))))",
    "ee": "2*cmath.sqrt(aEW*cmath.pi)",
    "sw2": "1 - MW**2/MZ**2",
    "cw": "cmath.sqrt(1 - sw2)",
    "sw": "cmath.sqrt(sw2)",
    "gw": "ee/sw",
    "vev": "2*MW/gw",
    "lam": "MH**2/(2*vev**2)",
}

_CKM = (  # Wolfenstein's parametrisation to third order; rows are up-type quarks
    ("1 - lamWS**2/2", "lamWS", "AWS*lamWS**3*(rhoWS - 1j*etaWS)"),
    ("-lamWS", "1 - lamWS**2/2", "AWS*lamWS**2"),
    ("AWS*lamWS**3*(1 - rhoWS - 1j*etaWS)", "-AWS*lamWS**2", "1"),
)

_NO_MIXING = {"lamWS": 0.0, "AWS": 0.0, "rhoWS": 0.0, "etaWS": 0.0}
_NO_LIGHT_LEPTON_MASSES = {"Me": 0.0, "yme": 0.0, "MM": 0.0, "ymm": 0.0, "WTau": 0.0}
_NO_B_MASS = {"MB": 0.0, "ymb": 0.0}
_NO_TAU_MASS = {"MTA": 0.0, "ymtau": 0.0}
_QUARKS = {"MC": 0.0, "ymc": 0.0, "ymb": 4.7, "MT": 173.0, "ymt": 173.0, "WT": 1.4915}
_WITH_MIXING = _QUARKS | _NO_LIGHT_LEPTON_MASSES
_DEFAULT = _WITH_MIXING | _NO_MIXING

# Each restriction card, as its differences from the unrestricted model's values.
RESTRICTIONS = {
    "default": _DEFAULT,
    "c_mass": _DEFAULT | {"MC": 1.55, "ymc": 1.55},
    "ckm": _WITH_MIXING,
    "ckm_no_b_mass": _WITH_MIXING | _NO_B_MASS,  # not in MadGraph itself, but in many cards of CMS
    "lepton_masses": _QUARKS | _NO_MIXING,
    "no_b_mass": _DEFAULT | _NO_B_MASS,
    "no_masses": _DEFAULT | _NO_B_MASS | _NO_TAU_MASS,
    "no_tau_mass": _DEFAULT | _NO_TAU_MASS,
    "no_widths": _DEFAULT
    | {"WT": 0.0, "WZ": 0.0, "WW": 0.0, "WH": 0.0, "MH": 120.0, "ymb": 4.2, "ymt": 164.5},
    "zeromass_ckm": _WITH_MIXING | _NO_B_MASS | _NO_TAU_MASS,
}

_VECTOR_CURRENT = "Gamma(3,2,1)"
_LEFT_CURRENT = "Gamma(3,2,-1)*ProjM(-1,1)"
_RIGHT_CURRENT = "Gamma(3,2,-1)*ProjP(-1,1)"
_THREE_VECTORS = (
    "Metric(1,2)*(P(3,1) - P(3,2)) + Metric(2,3)*(P(1,2) - P(1,3)) + Metric(1,3)*(P(2,3) - P(2,1))"
)
_S, _T, _U = "Metric(1,2)*Metric(3,4)", "Metric(1,3)*Metric(2,4)", "Metric(1,4)*Metric(2,3)"
_FOUR_VECTORS = f"{_U} + {_T} - 2*{_S}"

# Particles, coupling order, and terms of (colour, Lorentz structure, coupling).
_Rule = tuple[tuple[int, ...], dict[str, int], list[tuple[str, str, str]]]


@cache
def standard_model() -> ModelSource:
    particles = tuple(_particles())
    couplings: dict[str, SourceCoupling] = {}
    vertices = []
    for legs, orders, terms in (*_boson_rules(), *_fermion_rules({p.pdg: p for p in particles})):
        # A coupling is named by its expression, so that flavours with equal couplings share it.
        couplings |= {value: SourceCoupling(value, orders) for _, _, value in terms}
        vertices.append(SourceVertex(legs, tuple(SourceTerm(*term) for term in terms)))
    return ModelSource(
        particles=particles,
        external=tuple(
            ExternalParameter(name, value, block, (code,))
            for block, entries in _INPUTS.items()
            for code, (name, value) in entries.items()
        ),
        internal=tuple(InternalParameter(*item) for item in _DERIVED.items()),
        couplings=couplings,
        vertices=tuple(vertices),
        orders={"QCD": SourceOrder(1), "QED": SourceOrder(2)},
    )


def _particles() -> Iterator[SourceParticle]:
    families = (
        (("g",), (GLUON,), VECTOR, 8, 0.0),
        (("a", "z"), (PHOTON, Z), VECTOR, 1, 0.0),
        (("w+",), (W,), VECTOR, 1, 1.0),
        (("h",), (HIGGS,), SCALAR, 1, 0.0),
        (("d", "s", "b"), DOWN_QUARKS, FERMION, 3, -1 / 3),
        (("u", "c", "t"), UP_QUARKS, FERMION, 3, 2 / 3),
        (("e-", "mu-", "ta-"), LEPTONS, FERMION, 1, -1.0),
        (("ve", "vm", "vt"), NEUTRINOS, FERMION, 1, 0.0),
    )
    for names, codes, spin, color, charge in families:
        for name, pdg in zip(names, codes, strict=True):
            mass = "MW" if pdg == W else _INPUTS["MASS"].get(pdg, (ZERO,))[0]
            width = _INPUTS["DECAY"].get(pdg, (ZERO,))[0]
            if spin != FERMION and not charge:
                yield SourceParticle(name, pdg, pdg, spin, color, charge, mass, width)
                continue
            anti_name = name.translate(str.maketrans("+-", "-+")) if name[-1] in "+-" else name + "~"
            yield SourceParticle(name, pdg, -pdg, spin, color, charge, mass, width)
            yield SourceParticle(anti_name, -pdg, pdg, spin, -3 if color == 3 else 1, -charge, mass, width)


def _boson_rules() -> Iterator[_Rule]:
    yield (GLUON,) * 3, {"QCD": 1}, [("f(1,2,3)", _THREE_VECTORS, "-G")]
    four_gluons = [
        ("f(-1,1,2)*f(3,4,-1)", f"{_U} - {_T}", "1j*G**2"),
        ("f(-1,1,3)*f(2,4,-1)", f"{_U} - {_S}", "1j*G**2"),
        ("f(-1,1,4)*f(2,3,-1)", f"{_T} - {_S}", "1j*G**2"),
    ]
    yield (GLUON,) * 4, {"QCD": 2}, four_gluons
    for legs, lorentz, coupling in (
        ((HIGGS,) * 4, "1", "-6j*lam"),
        ((HIGGS,) * 3, "1", "-6j*lam*vev"),
        ((PHOTON, -W, W), _THREE_VECTORS, "1j*ee"),
        ((-W, W, HIGGS, HIGGS), "Metric(1,2)", "1j*gw**2/2"),
        ((-W, W, HIGGS), "Metric(1,2)", "1j*gw**2*vev/2"),
        ((PHOTON, PHOTON, -W, W), _FOUR_VECTORS, "1j*ee**2"),
        ((-W, W, Z), _THREE_VECTORS, "1j*gw*cw"),
        ((-W, -W, W, W), _FOUR_VECTORS, "-1j*gw**2"),
        ((PHOTON, -W, W, Z), f"{_S} + {_T} - 2*{_U}", "1j*ee*gw*cw"),
        ((Z, Z, HIGGS, HIGGS), "Metric(1,2)", "1j*(gw/cw)**2/2"),
        ((Z, Z, HIGGS), "Metric(1,2)", "1j*(gw/cw)**2*vev/2"),
        ((-W, W, Z, Z), _FOUR_VECTORS, "1j*(gw*cw)**2"),
    ):
        yield legs, {"QED": len(legs) - 2}, [("1", lorentz, coupling)]


def _fermion_rules(particles: dict[int, SourceParticle]) -> Iterator[_Rule]:
    electroweak = {"QED": 1}
    for pdg in (*DOWN_QUARKS, *UP_QUARKS, *LEPTONS, *NEUTRINOS):
        fermion = particles[pdg]
        color = "Identity(1,2)" if fermion.color == 3 else "1"
        charge = f"({round(3 * fermion.charge)}/3)"
        isospin = -0.5 if pdg % 2 else 0.5
        neutral_current = [(color, _LEFT_CURRENT, f"1j*gw/cw*({isospin} - {charge}*sw2)")]
        if fermion.charge:
            yield (-pdg, pdg, PHOTON), electroweak, [(color, _VECTOR_CURRENT, f"1j*ee*{charge}")]
            neutral_current.append((color, _RIGHT_CURRENT, f"-1j*gw/cw*{charge}*sw2"))
        if fermion.color == 3:
            yield (-pdg, pdg, GLUON), {"QCD": 1}, [("T(3,2,1)", _VECTOR_CURRENT, "1j*G")]
        if pdg in _INPUTS["YUKAWA"]:
            yukawa = f"-1j*{_INPUTS['YUKAWA'][pdg][0]}/vev"
            yield (-pdg, pdg, HIGGS), electroweak, [(color, "ProjM(2,1) + ProjP(2,1)", yukawa)]
        yield (-pdg, pdg, Z), electroweak, neutral_current

    doublets = [(neutrino, lepton, "1", "1") for neutrino, lepton in zip(NEUTRINOS, LEPTONS, strict=True)]
    for up, row in zip(UP_QUARKS, _CKM, strict=True):
        doublets += [(up, down, "Identity(1,2)", entry) for down, entry in zip(DOWN_QUARKS, row, strict=True)]
    for up, down, color, mixing in doublets:
        conjugate = f"complexconjugate({mixing})" if "1j" in mixing else mixing
        for legs, factor in (((-up, down, W), conjugate), ((-down, up, -W), mixing)):
            coupling = "1j*gw/cmath.sqrt(2)" + ("" if factor == "1" else f"*({factor})")
            yield legs, electroweak, [(color, _LEFT_CURRENT, coupling)]
