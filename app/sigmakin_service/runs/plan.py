"""One run as plain data, and its file. A prepared run is a plan whose processes have their samplers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, PositiveInt, TypeAdapter, ValidationError

from sigmakin.errors import InputError
from sigmakin.model.complex_masses import FIXED
from sigmakin_service.madgraph.reweight_card import RunReweighting

FORMAT, VERSION = "sigmakin prepared run", 1


@dataclass(frozen=True)
class PlannedProcess:
    """One `generate` or `add process`."""

    text: str
    labels: dict[str, list[str]]
    number: int  # the IDPRUP of its events
    bridge_id: str | None = None  # of the bridge that the sampler was trained on
    sampler: dict[str, Any] | None = None


@dataclass(frozen=True)
class RunPlan:
    __pydantic_config__ = ConfigDict(extra="forbid")

    processes: list[PlannedProcess]
    model: str
    models: str | None  # the folder in which the model was found
    param_card: str | None
    parameters: dict[str, float | str]
    zero_tchannel_width: bool
    options: dict[str, Any]  # of `adapt` and `generate`
    variations: dict[str, Any] | None
    events: PositiveInt
    seed: int | None
    event_norm: str
    sections: dict[str, str]  # the cards, for the header of an event file
    scan_point: dict[str, float] = field(default_factory=dict)
    precision: str = "double"
    width_scheme: str = FIXED
    reweighting: RunReweighting | None = None


def prepared_bytes(plan: RunPlan) -> bytes:
    record = {
        "format": FORMAT,
        "version": VERSION,
        "plan": TypeAdapter(RunPlan).dump_python(plan, mode="json"),
    }
    return json.dumps(record).encode() + b"\n"


def is_prepared(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def read_prepared(path: Path) -> RunPlan:
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"the prepared run {path} is damaged or cut short: {error}") from error
    if record.get("format") != FORMAT:
        raise InputError(f"{path} is JSON, but not a prepared run")
    if record.get("version") != VERSION:
        raise InputError(
            f"the prepared run {path} has version {record.get('version')!r:.20}, and this release reads "
            f"{VERSION}; upgrade sigmakin"
        )
    try:
        plan = TypeAdapter(RunPlan).validate_python(record.get("plan"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"the prepared run {path} is damaged at {place[:80]}: {first['msg']}") from error
    if not plan.processes or not all(_has_bound(each.sampler) for each in plan.processes):
        raise InputError(f"the prepared run {path} is damaged: it lacks a trained sampler")
    return plan


def _has_bound(sampler: Mapping[str, Any] | None) -> bool:
    values = [(sampler or {}).get(name) for name in ("max_weight", "efficiency")]
    return all(isinstance(value, float | int) and 0 < value < 1e300 for value in values)
