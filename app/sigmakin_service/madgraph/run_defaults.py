"""The run card that MadGraph writes for a set of processes (`create_default_for_process` in banner.py)."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from sigmakin.model.model import SCALAR, Interactions
from sigmakin_service.madgraph.run_settings import RunSettings

_JETS = frozenset((1, 2, 3, 4, 5, 21))
_PARTONS = _JETS | {22}
_COLOURLESS = frozenset((*range(11, 17), 22))
_LEPTONS, _NEUTRINOS, _WEAK_BOSONS = frozenset((11, 13)), frozenset((12, 14, 16)), frozenset((23, 24))


class Core(NamedTuple):
    """One subprocess before any decay."""

    initial: tuple[int, ...]  # PDG codes
    final: tuple[int, ...]
    is_interference: bool = False  # whether a squared coupling order selects its terms
    is_electroweak: bool = False  # whether it is asked for with QCD=0
    vetoes_resonances: bool = False  # with a single `$`
    has_gluon_without_qcd: bool = False  # whether a gluon meets coloured particles at order zero of QCD


def default_settings(cores: Sequence[Core], interactions: Interactions) -> RunSettings:
    settings = RunSettings()
    coloured = [each for each in interactions.particles.values() if each.color != 1]
    if len(cores[0].initial) == 1:
        settings.remove_cuts()
        settings["use_syst"] = False
    else:
        _choose_beams(settings, *({core.initial[beam] for core in cores} for beam in (0, 1)))
    if _differ_by_jets(cores):
        settings.update(ickkw=1, xqcut=30.0, drjj=0.0, drjl=0.0)
        settings["systematics_arguments"].append("--alps=0.5,1,2")
        # MadGraph writes these two only into a card that shows the settings for merging.
        settings["asrwgtflavor"] = settings["maxjetflavor"] if _has_partons(cores) else 5
        settings["pdgs_for_merging_cut"] = sorted({abs(each.pdg) for each in coloured})
    if any(core.is_interference for core in cores):
        settings.update(use_syst=False, systematics_program="none", dynamical_scale_choice=3)
    settings["sde_strategy"] = _channel_strategy(cores)
    settings.if_missing["sde_strategy"] = 1 if any(map(_exchanges_colour, cores)) else 2
    if any(core.has_gluon_without_qcd for core in cores):  # such a vertex cannot be clustered
        settings.update(dynamical_scale_choice=3, ickkw=0)
    if any(each.spin == SCALAR and not each.mass for each in coloured):  # they would change how α_s runs
        settings.update(fixed_ren_scale=True, fixed_fac_scale1=True, fixed_fac_scale2=True, ickkw=0)
    return settings


def _choose_beams(settings: RunSettings, first: Set[int], second: Set[int]) -> None:
    beams = {"1": first, "2": second}
    kinds = {abs(pdg) for pdg in first | second}
    if kinds & _PARTONS:
        settings["maxjetflavor"] = max([4, *(pdg for pdg in kinds if pdg <= 6)])
        if kinds & _LEPTONS:
            lepton = "1" if _LEPTONS & set(map(abs, first)) else "2"
            settings.update({f"lpp{lepton}": 0, f"ebeam{lepton}": 1000.0})
    elif kinds & _LEPTONS:
        settings.update(lpp1=0, lpp2=0, ebeam1=500.0, ebeam2=500.0, use_syst=False)
    for beam, particles in beams.items():
        if _WEAK_BOSONS & set(map(abs, particles)):
            settings.update({f"lpp{beam}": 3, f"pdlabel{beam}": "eva"})
        elif neutrinos := [pdg for pdg in particles if abs(pdg) in _NEUTRINOS]:
            polarisation = -100.0 if max(neutrinos) > 0 else 100.0
            settings.update({f"lpp{beam}": 0, f"ebeam{beam}": 1000.0, f"polbeam{beam}": polarisation})


def _channel_strategy(cores: Sequence[Core]) -> int:
    """How MadEvent weighs its channels, on which the clustered scale depends."""
    if len(cores[0].initial) == 1 or any(core.vetoes_resonances for core in cores):
        return 1
    if not all(core.is_electroweak for core in cores):
        return 2 if any(core.is_interference for core in cores) and any(map(_exchanges_colour, cores)) else 1
    makes_only_leptons = all(
        _JETS.issuperset(map(abs, core.initial)) and _COLOURLESS.issuperset(map(abs, core.final))
        for core in cores
    )
    return 1 if makes_only_leptons else 2


def _exchanges_colour(core: Core) -> bool:
    """Whether a gluon may join two quark lines, which gives colour flows of several powers of N."""
    return not core.is_electroweak and sum(abs(pdg) <= 6 for pdg in core.initial + core.final) > 2


def _has_partons(cores: Sequence[Core]) -> bool:
    return len(cores[0].initial) == 2 and any(abs(pdg) in _PARTONS for core in cores for pdg in core.initial)


def _differ_by_jets(cores: Sequence[Core]) -> bool:
    """Whether a subprocess of the most legs is the first one of the fewest, with further partons."""
    legs = [Counter(core.initial + core.final) for core in cores]
    fewest, most = min(legs, key=Counter.total), max(map(Counter.total, legs))
    return fewest.total() < most and any(
        _JETS.issuperset(map(abs, each - fewest)) for each in legs if each.total() == most
    )
