"""Turns a run card into the options of `Bridge.generate`, and refuses by name what has none."""

from collections.abc import Iterator
from typing import Any

from sigmakin.beams.labels import BUILT_IN, PHOTON_FLUX, RADIATING, pdf_of_card
from sigmakin.beams.variation_options import variation_option
from sigmakin.generation.clustering.merging import MERGING_KEYS
from sigmakin.generation.cuts.run_card import RUN_CARD_CUTS
from sigmakin_service.madgraph.run_settings import UNSUPPORTED, RunSettings

_PARTICLES = {1: "p", -1: "p~", 3: "e-", -3: "e+", 4: "mu-", -4: "mu+"}  # by lpp
_DYNAMICAL_SCALES = (-1, 1, 2, 3, 4)
_NORMALISATIONS = ("average", "sum", "unity")


def check_supported(card: RunSettings) -> None:
    for name, (supported, reason) in UNSUPPORTED.items():
        if str(card[name]).lower() != str(supported).lower() and not (
            name == "time_of_flight" and card[name] < 0
        ):
            raise card.refusal(name, reason)
    if card["event_norm"].lower() not in _NORMALISATIONS:
        raise card.refusal("event_norm", f"choose from {', '.join(_NORMALISATIONS)}")
    if card["nevents"] < 1:
        raise card.refusal("nevents", "give at least 1")
    if card["iseed"] < 0:
        raise card.refusal("iseed", "give a positive seed, or 0 for a fresh one")


def generation_options(card: RunSettings, decaying_mass: float | None) -> dict[str, Any]:
    """`decaying_mass` is that of the incoming particle, if there is only one."""
    options: dict[str, Any] = {"cuts": {"run_card": _cuts(card)}, "scales": _scales(card, decaying_mass)}
    options |= {"beams": [_beam(card, beam) for beam in "12"]} if decaying_mass is None else {}
    options |= {"merging": _merging(card)}
    return options | ({"frame": card["me_frame"]} if sorted(card["me_frame"]) != [1, 2] else {})


def variations(card: RunSettings, is_decay: bool) -> dict[str, Any] | None:
    program = card["systematics_program"].lower()
    if is_decay or not card["use_syst"] or program == "none":
        return None
    if program not in ("systematics", "auto"):
        raise card.refusal("systematics_program", "choose systematics or none")
    return variation_option(card["systematics_arguments"])


def alpha_s_of_decay(card: RunSettings) -> float | None:
    """α_s(M_Z) in place of the param card's. MadEvent takes the densities', though a decay has none."""
    if 1 not in (abs(card["lpp1"]), abs(card["lpp2"])):
        return None
    densities = BUILT_IN.get(card["pdlabel1"].lower())
    if not densities or densities.loops != 2:
        raise card.refusal("pdlabel1", "a decay cannot take α_s from this set; set lpp 0, and choose aS")
    return densities.alpha_s


def remarks(card: RunSettings) -> Iterator[str]:
    """What the card asks for in vain, in MadEvent too or only here, without changing the events."""
    labels = {card[f"pdlabel{beam}"].lower() for beam in "12" if abs(card[f"lpp{beam}"]) == 1}
    if labels and "lhapdf" not in labels and card["lhaid"] != RunSettings()["lhaid"]:
        yield f"lhaid has no effect unless pdlabel is lhapdf, and it is {min(labels)}"
    if card["gridpack"]:
        yield "gridpack = True makes no gridpack; --prepare writes a trained state for many jobs"
    if card["use_syst"] and card["systematics_program"].lower() == "none":
        yield "with systematics_program = none the events have no variations, and none can be added later"


def _beam(card: RunSettings, beam: str) -> dict[str, Any]:
    kind, label = card[f"lpp{beam}"], card[f"pdlabel{beam}"].lower()
    result: dict[str, Any] = {"energy": card[f"ebeam{beam}"]}
    if polarisation := card[f"polbeam{beam}"]:
        if abs(polarisation) > 100 or abs(kind) == 1:
            raise card.refusal(f"polbeam{beam}", "give -100 to 100 for a lepton, and 0 for a proton")
        result["polarization"] = polarisation / 100
    if not kind:
        return result
    if kind not in _PARTICLES:
        raise card.refusal(f"lpp{beam}", "choose 0 (no density), ±1 (proton), ±3 (electron) or ±4 (muon)")
    if abs(kind) == 1 and "lhapdf" in (card["pdlabel1"].lower(), card["pdlabel2"].lower()):
        label = "lhapdf"  # as in MadGraph, it then holds for both beams
    if label == "lhapdf" and card["lhaid"].startswith("$"):
        raise card.refusal("lhaid", "this is a placeholder; name the set, as with --set lhaid=325300")
    pdf = pdf_of_card(label, card["lhaid"])
    if abs(kind) == 1 and pdf is None:
        raise card.refusal(f"pdlabel{beam}", f"a proton (lpp{beam} = {kind}) needs parton densities")
    if abs(kind) != 1 and label not in (RADIATING, PHOTON_FLUX):
        raise card.refusal(
            f"pdlabel{beam}", f"a lepton (lpp{beam} = {kind}) takes {RADIATING} or {PHOTON_FLUX}"
        )
    return result | {"particle": _PARTICLES[kind], "pdf": pdf or label}


def _scales(card: RunSettings, decaying_mass: float | None) -> dict[str, Any]:
    fixed = [card[f"dsqrt_q2fact{beam}"] for beam in "12"]
    if decaying_mass is not None:
        return {
            "renormalization": card["scale"] if card["fixed_ren_scale"] else decaying_mass,
            "factorization": fixed,
        }
    is_fixed = [card[f"fixed_fac_scale{beam}"] for beam in "12"]
    kinds = [abs(card[f"lpp{beam}"]) for beam in "12"]
    if "fixed_fac_scale" in card.given and min(kinds) == 1 < max(kinds):
        is_fixed = [kind != 1 for kind in kinds]  # MadGraph's rule for a photon against a proton
    if card["dynamical_scale_choice"] not in _DYNAMICAL_SCALES:
        raise card.refusal(
            "dynamical_scale_choice", "a scale from Fortran is not run; choose -1, 1, 2, 3 or 4"
        )
    scales = {"dynamical": card["dynamical_scale_choice"], "factor": card["scalefact"]}
    scales |= {"renormalization": card["scale"]} if card["fixed_ren_scale"] else {}
    factorization = [scale if chosen else None for scale, chosen in zip(fixed, is_fixed, strict=True)]
    return scales | ({"factorization": factorization} if any(is_fixed) else {})


def _cuts(card: RunSettings) -> dict[str, Any]:
    """With the changes that MadEvent makes for photon isolation and for merging (banner.py, setcuts.f)."""
    cuts = {name: card[name] for name in RUN_CARD_CUTS}
    if card["ptgmin"] > 0:
        cuts |= {"pta": 0.0, "draj": 0.0}
    if (xqcut := card["xqcut"]) > 0:
        cuts |= {"drjj": 0.0, "drjl": 0.0}
        for name in ("ptj", "mmjj"):
            if card["auto_ptj_mjj"] and card[name] >= 0:
                cuts[name] = xqcut
            elif card[name] > xqcut:
                cuts[name] = 0.0
    return cuts


def _merging(card: RunSettings) -> dict[str, Any]:
    merging = {name: card[name] for name in MERGING_KEYS}
    return merging | ({"alpsfact": 1.0} if card["ickkw"] and card["use_syst"] else {})  # as in MadGraph
