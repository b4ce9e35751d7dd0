"""Every setting of a leading-order run card of MadGraph 2.9 to 3.7, with its type and its general default."""

import copy
import difflib
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from sigmakin.errors import InputError
from sigmakin_service.madgraph.run_card import read_run_card
from sigmakin_service.madgraph.values import (
    read_integer,
    read_number,
    read_table,
    read_truth,
    read_word,
    read_words,
)

OPEN = -1.0  # an upper limit that is not applied
KINDS = "jbal"  # jets, b quarks, photons and charged leptons
ANGLE_PAIRS = ("jj", "bb", "ll", "aa", "bj", "aj", "jl", "ab", "bl", "al")
MASS_PAIRS = ("jj", "bb", "aa", "ll", "nl")
PDG_CUTS = tuple(
    f"{each}_pdg" for each in ("pt_min", "pt_max", "e_min", "e_max", "eta_min", "eta_max", "mxx_min")
)

# The names of the lower and the upper limit of each quantity.
_RANGES = (
    *((f"{quantity}{kind}", f"{quantity}{kind}max") for quantity in ("pt", "e") for kind in KINDS),
    *((f"eta{kind}min", f"eta{kind}") for kind in KINDS),
    *((f"dr{pair}", f"dr{pair}max") for pair in ANGLE_PAIRS),
    *((f"mm{pair}", f"mm{pair}max") for pair in MASS_PAIRS),
    *((f"pt{kind}{rank}min", f"pt{kind}{rank}max") for kind in "jl" for rank in range(1, 5)),
    *((f"{name}min", f"{name}max") for name in ("ptll", "htj", "iht", "ht2", "ht3", "ht4")),
    *((name, f"{name}max") for name in ("misset", "dsqrt_shat")),
)
_LOWER_LIMITS = ("ptheavy", "xptj", "xptb", "xpta", "xptl", "ptgmin", "xetamin", "deltaeta", "xqcut")
NO_CUTS: dict[str, Any] = {
    **{name: value for names in _RANGES for name, value in zip(names, (0.0, OPEN), strict=True)},
    **dict.fromkeys(_LOWER_LIMITS, 0.0),
    **{name: {} for name in PDG_CUTS},
    **{"cut_decays": False, "cutuse": 0, "ktdurham": OPEN, "ptlund": OPEN},
}
_HONOURED: dict[str, Any] = {
    **{"nevents": 10_000, "iseed": 0, "event_norm": "average"},
    **{"lpp1": 1, "lpp2": 1, "ebeam1": 6500.0, "ebeam2": 6500.0, "polbeam1": 0.0, "polbeam2": 0.0},
    **{"pdlabel1": "nn23lo1", "pdlabel2": "nn23lo1", "lhaid": "230000", "me_frame": [1, 2]},
    **{"fixed_ren_scale": False, "fixed_fac_scale1": False, "fixed_fac_scale2": False},
    **{"scale": 91.188, "dsqrt_q2fact1": 91.188, "dsqrt_q2fact2": 91.188},
    **{"dynamical_scale_choice": -1, "scalefact": 1.0},
    **{"ickkw": 0, "sde_strategy": 1, "alpsfact": 1.0, "chcluster": False, "pdfwgt": True, "asrwgtflavor": 5},
    **{"clusinfo": True, "auto_ptj_mjj": True, "dparameter": 0.4},
    **{"pdgs_for_merging_cut": [21, 1, 2, 3, 4, 5, 6], "maxjetflavor": 4, "bwcutoff": 15.0},
    **NO_CUTS,
    **{"ptj": 20.0, "pta": 10.0, "ptl": 10.0, "etaj": 5.0, "etaa": 2.5, "etal": 2.5},
    **{f"dr{pair}": 0.4 for pair in ANGLE_PAIRS if "b" not in pair},
    **{"mxx_only_part_antipart": {"default": False}},
    **{"r0gamma": 0.4, "xn": 1.0, "epsgamma": 1.0, "isoem": True},
    **{"use_syst": True, "systematics_program": "systematics", "gridpack": False},
    **{"systematics_arguments": ["--mur=0.5,1,2", "--muf=0.5,1,2", "--pdf=errorset"]},
}
_IONS = "beams of ions are not supported"
# For each of these: the one value that is supported, and why no other is.
UNSUPPORTED: dict[str, tuple[Any, str]] = {
    "time_of_flight": (OPEN, "lifetimes are not written; a shower can draw them from the widths"),
    "bias_module": ("None", "biased generation is not supported"),
    "custom_fcts": ([], "Fortran functions are not run"),
    "boost_event": ("False", "events are written in the laboratory frame only"),
    "fixed_couplings": (True, "couplings other than α_s do not run"),
    "ktscheme": (1, "only the kT measure is supported"),
    "d": (1.0, "jets are clustered with D = 1 only"),
    "tmin_for_channel": (-1.0, "it would change the channels, on which the clustered scale depends"),
    "xmtcentral": (0.0, "this cut is not supported"),
    "gridrun": (False, "MadEvent's gridpacks cannot be run; make a prepared run with --prepare"),
    **{f"nb_proton{beam}": (1, _IONS) for beam in "12"},
    **{f"nb_neutron{beam}": (0, _IONS) for beam in "12"},
    **{f"mass_ion{beam}": (-1.0, _IONS) for beam in "12"},
}
# These steer MadEvent's integration, compilation and logs, or only qualify a setting that is refused.
_HARMLESS = frozenset(
    """
    run_tag python_seed bypass_check keep_log lhe_version nhel limhel job_strategy hard_survey
    second_refine_treshold survey_splitting survey_nchannel_per_job refine_evt_by_job
    mc_grouped_subproc hel_recycling hel_filtering hel_splitamp hel_zeroamp global_flag aloha_flag matrix_flag
    vector_size nb_warp vecsize_memmax floating_type cudacpp_backend cudacpp_helinl cudacpp_hrdcod
    cudacpp_bldall small_width_treatment gseed issgridfile highestmult ptonium etaonium bias_parameters
    ievo_eva evaorder eva_xcut fixed_extra_scale mue_ref_fixed mue_over_ref sys_matchscale
    sys_scalecorrelation sys_scalefact sys_alpsfact sys_pdf frame_id reweight_pdf
    pdf_set_min pdf_set_max
    """.split()  # noqa: SIM905
)
_DEFAULTS = _HONOURED | {name: value for name, (value, _) in UNSUPPORTED.items()}
_FOR_BOTH_BEAMS = ("pdlabel", "fixed_fac_scale")
_SCALES = {"mz": "91.188", "mh": "125", "mt": "173", "mtau": "1.77686"}
_BEAMS = {"p": "1", "p~": "-1", "e-": "3", "e+": "-3", "mu-": "4", "mu+": "-4", "no": "0"}
_NAMED_VALUES = {
    **dict.fromkeys(("scale", "dsqrt_q2fact1", "dsqrt_q2fact2"), _SCALES),
    **dict.fromkeys(("lpp1", "lpp2"), _BEAMS),
    "dynamical_scale_choice": {"ckkw": "-1", "et": "1", "ht": "2", "ht/2": "3", "shat": "4"},
}
NAMES = frozenset((*_DEFAULTS, *_FOR_BOTH_BEAMS, *_HARMLESS))


class RunSettings(dict[str, Any]):
    """The values of a run card. Settings without effect on the sample are accepted and dropped."""

    def __init__(self) -> None:
        super().__init__(copy.deepcopy(_DEFAULTS))
        self.given: set[str] = set()  # the names that the user set
        self.if_missing: dict[str, Any] = {}  # for a card that takes the place of these defaults

    @classmethod
    def read(cls, text: str, if_missing: Mapping[str, Any] = MappingProxyType({})) -> "RunSettings":
        """As in MadGraph, what a card leaves out has its general default, and not that of the process."""
        card, settings = read_run_card(text), cls()
        settings.update(if_missing)
        if card.is_nlo:
            raise InputError("the run card is that of an NLO run; only tree-level runs are supported")
        if not card.values:
            raise InputError("the run card has no setting; expected lines such as `10000 = nevents`")
        for number, line in enumerate(text.splitlines(), 1):
            if (content := line.partition("#")[0].partition("!")[0].strip()) and "=" not in content:
                raise InputError(f"line {number} of the run card, {content[:40]!r}, is not `value = name`")
        for name, value in card.values.items():
            settings.assign(name, value)
        return settings

    def assign(self, name: str, text: str) -> None:
        if name not in NAMES:
            close = difflib.get_close_matches(name[:40], sorted(NAMES))
            raise InputError(
                f"a run card has no setting {name[:40]!r}"
                + f"; the closest are {', '.join(close)}" * bool(close)
            )
        for each in self.names_set_by(name):
            try:
                self[each] = self._value(each, _NAMED_VALUES.get(each, {}).get(text.lower(), text))
            except ValueError as expected:
                raise InputError(f"the run card has {name} = {text[:40]}; expected {expected}") from None
        self.given.discard(name[:-1] if name[:-1] in _FOR_BOTH_BEAMS else name)
        self.given.add(name)

    @staticmethod
    def names_set_by(name: str) -> list[str]:
        return [name + "1", name + "2"] if name in _FOR_BOTH_BEAMS else [name] * (name not in _HARMLESS)

    def remove_cuts(self) -> None:
        self.update(copy.deepcopy(NO_CUTS))

    def refusal(self, name: str, reason: str) -> InputError:
        return InputError(f"the run card has {name} = {_spelling(self[name])[:80]}; {reason}")

    def text(self) -> str:
        """A run card that MadGraph and Pythia can read."""
        return "".join(f" {_spelling(value)} = {name}\n" for name, value in self._lines())

    def _lines(self) -> Iterator[tuple[str, object]]:
        for name in (*_HONOURED, "ktscheme"):
            if (both := name[:-1]) not in _FOR_BOTH_BEAMS or self[both + "1"] != self[both + "2"]:
                yield name, self[name]
            elif name.endswith("1"):
                yield both, self[name]

    def _value(self, name: str, text: str) -> object:
        match _DEFAULTS[name]:
            case bool():
                return read_truth(text)
            case int():
                return read_integer(text)
            case float():
                return read_number(text)
            case [int(), *_]:
                return [read_integer(word) for word in read_words(text)]
            case list():
                return read_words(text)
            case dict():
                read = read_number if name in PDG_CUTS else read_truth
                entries = {key: read(value) for key, value in read_table(text).items()}
                return entries if text.startswith("{") else self[name] | entries
        return read_word(text)


def _spelling(value: object) -> str:
    match value:
        case [int(), *_]:
            return ", ".join(map(str, value))
        case dict():
            return "{" + ", ".join(f"{k if k.isdigit() else repr(k)}: {v}" for k, v in value.items()) + "}"
    return str(value)
