"""The values of `pdlabel` in a MadGraph run card."""

from typing import NamedTuple

from sigmakin.beams.info import PdfError


class BuiltIn(NamedTuple):
    """MadEvent has its own copy of the set, and runs α_s itself instead of taking the set's (pdfwrap.f)."""

    name: str
    id: int
    alpha_s: float  # at the Z mass
    loops: int


BUILT_IN = {
    "nn23lo": BuiltIn("NNPDF23_lo_as_0119_qed", 246800, 0.119, 2),
    "nn23lo1": BuiltIn("NNPDF23_lo_as_0130_qed", 247000, 0.130, 2),
    "nn23nlo": BuiltIn("NNPDF23_nlo_as_0119_qed", 244800, 0.119, 2),
    "cteq6l1": BuiltIn("cteq6l1", 10042, 0.130, 1),
}
RADIATING, PHOTON_FLUX = "isronlyll", "iww"  # for leptons; see `beams.leptons`

_NO_SET = "LHAPDF 6 has no such set; choose another with pdlabel = lhapdf and lhaid"
_BEAMSTRAHLUNG = f"its beamstrahlung exists only as MadGraph's grids; {RADIATING} has the radiation alone"
_REFUSED = {
    **dict.fromkeys(["cteq6_m", "cteq6_d", "cteq6_l"], _NO_SET),
    **dict.fromkeys(["cepc240ll", "clic3000ll", "fcce240ll", "fcce365ll", "ilc500ll"], _BEAMSTRAHLUNG),
    **dict.fromkeys(["edff", "chff"], "sigmakin has no photon fluxes of ultraperipheral collisions"),
    "eva": "sigmakin has no effective vector-boson approximation",
    "emela": "sigmakin has no lepton densities beyond leading logarithms",
}


def pdf_of_card(pdlabel: str, lhaid: int) -> str | int | None:
    """What `load_pdf` takes for a run card's choice, or None where that needs no set."""
    label = pdlabel.lower()
    if label in _REFUSED:
        raise PdfError(f"pdlabel = {label} is not supported: {_REFUSED[label]}")
    choices: dict[str, str | int | None] = {"lhapdf": lhaid, **{name: name for name in BUILT_IN}}
    choices |= dict.fromkeys(["none", RADIATING, PHOTON_FLUX])
    if label not in choices:
        raise PdfError(f"pdlabel = {pdlabel!r:.40} is unknown; choose from {', '.join(choices)}")
    return choices[label]
