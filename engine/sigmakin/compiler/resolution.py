"""Looks up the names in a bridge's spec, and derives the identity that follows from them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sigmakin.amplitude.widths import WidthScheme
from sigmakin.api.spec import BridgeSpec
from sigmakin.compiler.driver import Source
from sigmakin.errors import InputError, ModelError, ParameterError, ProcessError
from sigmakin.model.catalog import Model, load_model
from sigmakin.model.complex_masses import COMPLEX_MASS
from sigmakin.model.inputs import listing
from sigmakin.model.model import ParameterPoint
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.rules import coupling_traits
from sigmakin.process.size import check_size
from sigmakin.process.syntax import parse_process
from sigmakin.tasks.precision import PRECISIONS
from sigmakin.widths.auto import point_with_widths
from sigmakin.widths.chains import excesses


@dataclass(frozen=True)
class Resolved:
    """A spec whose names are all looked up."""

    spec: BridgeSpec
    model: Model
    point: ParameterPoint
    source: Source
    id: str  # covers all that affects a result
    code_id: str  # covers all that affects a kernel
    trees_id: str  # covers all that affects the families and their trees: not the precision, nor the widths
    sampler_id: str  # by which stored samplers know the bridge; see `Model.sampler_digest`

    @property
    def process(self) -> str:
        return self.source.definition.text


_FIELDS: dict[str, tuple[Any, str, type[InputError]]] = {
    "process": (str, "text, such as 'g g > t t~'", ProcessError),
    "model": (str, "a model's name, such as 'sm'", ModelError),
    "param_card": (str | None, "the card's text", ParameterError),
    "parameters": (Mapping, "a mapping from names to numbers", ParameterError),
    "zero_tchannel_width": (bool, "true or false", InputError),
    "width_scheme": (str, "fixed or complex_mass", InputError),
    "numbering": (Mapping | None, "a mapping of tables", ProcessError),
    "labels": (Mapping, "a mapping from labels to lists of particles", ProcessError),
}


def resolve(spec: BridgeSpec, models: Path | str | None = None) -> Resolved:
    if spec.precision not in ("double", "single"):
        raise InputError(f"precision is {spec.precision!r}; choose double or single")
    for name, (types, wanted, error) in _FIELDS.items():
        if not isinstance(value := getattr(spec, name), types):
            raise error(f"{name} must be {wanted}, and not {type(value).__name__}")
    has_complex_masses = spec.width_scheme == COMPLEX_MASS
    if has_complex_masses and spec.zero_tchannel_width:
        raise InputError(
            "zero_tchannel_width cannot be combined with the complex-mass scheme, which keeps every width"
        )
    model = load_model(spec.model, None if models is None else Path(models), spec.width_scheme)
    definition = parse_process(spec.process, model, spec.labels)
    check_size(model.interactions, definition)
    point = point_with_widths(model, spec.param_card, spec.parameters)
    too_narrow = [excess.message for excess in excesses(model, point, definition)]
    on_shell = _unstable_legs(model, point, definition) if has_complex_masses else []
    point = replace(point, warnings=(*point.warnings, *too_narrow, *on_shell))
    traits = coupling_traits([*model.generic_points(), point])
    source = Source(
        model.interactions,
        definition,
        traits,
        PRECISIONS[spec.precision],
        WidthScheme(not spec.zero_tchannel_width, has_complex_masses),
    )
    # Replicas may round a constant coupling differently, so only which ones are constant counts.
    kinds = [
        (name, power, str(t.phase), t.constant is None)
        for name in sorted(traits)
        for power, t in traits[name].items()
    ]
    codes = [
        _digest([digest, _plain(definition), source.precision.real, spec.zero_tchannel_width])
        for digest in (model.digest, model.sampler_digest)
    ]
    try:
        identity, sampler_id = (
            _digest([code, sorted(point.external.items()), spec.numbering or None]) for code in codes
        )
    except TypeError as cause:
        raise ProcessError(f"numbering must hold only lists, numbers and text: {cause}") from cause
    trees = _digest([model.digest, _plain(definition), kinds])
    return Resolved(spec, model, point, source, identity, _digest([codes[0], kinds]), trees, sampler_id)


def _unstable_legs(model: Model, point: ParameterPoint, definition: ProcessDefinition) -> list[str]:
    """A warning if the process names a particle that has a complex mass."""

    def named(process: ProcessDefinition) -> set[int]:
        own = {pdg for leg in (*process.initial, *process.final) for pdg in leg.pdg_ids}
        return own.union(*map(named, process.decays))

    particles = [model.interactions.particles[pdg] for pdg in sorted(named(definition))]
    unstable = [p.name for p in particles if p.mass and point.masses.get(p.width or "")]
    advice = "give only stable particles, and no decay chain, for a gauge-invariant result"
    return [f"the process names {listing(unstable)}, whose mass is complex; {advice}"] if unstable else []


def _plain(definition: ProcessDefinition) -> list[Any]:
    """With the labels' particles, which the text leaves out."""
    sets = (
        sorted(definition.forbidden),
        sorted(definition.forbidden_s_channels),
        definition.required_s_channels,
    )
    return [definition.text, definition.initial, definition.final, *sets, *map(_plain, definition.decays)]


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
