"""The model, options and parameters of a MadEvent output."""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError, ModelError, ParameterError, ProcessError
from sigmakin.model.catalog import list_models
from sigmakin.model.complex_masses import FIXED
from sigmakin.model.slha import describe_key, read_card
from sigmakin.model.source import CardKey
from sigmakin_service.madgraph.fortran_source import FortranSource, read_text
from sigmakin_service.madgraph.process_card import ProcessCard, read_process_card

UFO_FOLDER = Path("bin/internal/ufomodel")  # its default restriction is the one that the output used

_COMPILED_PRECISION = 1e-6  # MadGraph compiles seven digits of each parameter into the Fortran


def _process_card(output: Path) -> ProcessCard:
    """Refuses the commands that would make MadEvent's amplitudes differ from ours."""
    path = output / "Cards" / "proc_card_mg5.dat"
    try:
        return read_process_card(read_text(path))
    except ProcessError as error:
        raise ProcessError(f"{path}: {error}") from error


def read_model_name(output: Path) -> str:
    """A built-in model, or else a name with a digest, so that no other UFO is ever taken for this one."""
    card = _process_card(output)
    imported = card.model
    if imported in list_models() and not card.model_changed_by and not card.model_folder:
        return imported
    files = sorted(path for path in (output / UFO_FOLDER).glob("*") if path.suffix in (".py", ".dat"))
    if not files:
        raise ModelError(f"{output} uses the model {imported}, but has no UFO in {UFO_FOLDER}")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return f"{re.sub('[^A-Za-z0-9]', '_', imported)}_{digest[:8]}"


def read_widths(output: Path) -> dict[str, Any]:
    """The `width_scheme` and `zero_tchannel_width` of a bridge that treats widths as the Fortran does."""
    card = _process_card(output)
    return {"width_scheme": card.width_scheme, "zero_tchannel_width": card.zero_tchannel_width}


def read_parameters(output: Path, width_scheme: str) -> dict[str, Any]:
    """The `param_card` and `parameters` of a bridge that has the values which the Fortran computes with."""
    path = output / "Cards" / "param_card.dat"
    text = read_text(path)
    card = read_card(text, {})
    compiled, run = (_constants(output / "Source" / name) for name in ("param_card.inc", "run_card.inc"))
    if run.get("PB1") or run.get("PB2"):
        raise InputError(f"the run card of {output} polarises a beam; set polbeam1 and polbeam2 to 0")
    if run.get("TMIN_FOR_CHANNEL", -1) != -1:
        raise InputError(
            f"the run card of {output} sets tmin_for_channel, which the Fortran bridge cannot honour; "
            "set it to -1"
        )
    parameters = {}
    for key, name in _parameter_names(output).items():
        if key not in card or name.upper() not in compiled:
            continue
        given = card[key][-1].number(describe_key(key))
        value = compiled[name.upper()]
        if key[0] == "DECAY":  # the Fortran gives a width the sign of its mass
            value = math.copysign(value, given)
        if not math.isclose(given, value, rel_tol=_COMPILED_PRECISION):
            raise ParameterError(
                f"{path} has {given:.7g} for {name} ({describe_key(key)}), but MadEvent was built with "
                f"{value:.7g}; rebuild MadEvent, or restore the card"
            )
        if key[0] == "DECAY" and value and width_scheme == FIXED and (mass := card.get(("MASS", key[1]))):
            # MadEvent widens a very narrow resonance, and corrects the cross section for it. Its complex
            # masses keep the card's width.
            narrowest = abs(mass[-1].number(f"the mass of {key[1][0]}")) * run.get("SMALL_WIDTH_TREATMENT", 0)
            value = max(value, narrowest)
        if value != given:
            parameters[name.removeprefix("mdl_")] = value
    return {"param_card": text, "parameters": parameters}


def _constants(path: Path) -> dict[str, float]:
    """An output that was never built, or was stripped for a gridpack, has none."""
    return FortranSource(path).constants() if path.exists() else {}


def _parameter_names(output: Path) -> dict[CardKey, str]:
    lines = read_text(output / "Cards" / "ident_card.dat")
    return {
        (block.upper(), tuple(map(int, code.split()))): name
        for block, code, name in re.findall(r"^ *(\w+)((?: +-?\d+)+) +(\w+) *$", lines, re.MULTILINE)
    }
