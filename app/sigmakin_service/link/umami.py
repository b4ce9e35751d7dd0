"""MadGraph7's UMAMI interface, behind native/umami.c. The flavour index is the subprocess."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sigmakin.errors import BatchError, InputError
from sigmakin.results import Evaluation
from sigmakin_service.commands.options import read_card
from sigmakin_service.link.bridges import Bridges
from sigmakin_service.link.frames import Frame

# Both in the order of the interface's keys. Each output comes with the input that it needs.
_INPUTS = ("momenta", "alpha_s", "subprocess", "rndcol", "rndhel", "rnddiagram")
_OUTPUTS = (
    ("me", "momenta"),
    ("amp2", "momenta"),
    ("color_index", "rndcol"),
    ("helicity_index", "rndhel"),
    ("diagram_index", "rnddiagram"),
)
_DEVICE_CPU = 0  # where the caller's arrays are, wherever they are evaluated


def metadata(bridge: Any) -> list[int]:
    """The answers of umami_get_meta, by key: device, particles, diagrams, helicities and colour flows."""
    return [
        _DEVICE_CPU,
        len(bridge.subprocesses[0].pdg_ids),
        max(map(len, bridge.channels())),
        max(len(subprocess.helicities) for subprocess in bridge.subprocesses),
        max(len(subprocess.color_flows) for subprocess in bridge.subprocesses),
    ]


class UmamiHandle:
    prints_counters = False

    def __init__(self, bridges: Bridges, description: dict[str, Any], argument: bytes) -> None:
        spec = description["spec"]
        if argument:
            spec = spec | {"param_card": read_card(Path(os.fsdecode(argument)))}
        self._bridge = bridges.open(spec, description["models"])
        self._particles = len(self._bridge.subprocesses[0].pdg_ids)
        if metadata(self._bridge) != description["metadata"]:
            raise InputError(
                f"{self._bridge.process} no longer has the diagrams, helicities and colour flows that were "
                "linked; run sigmakin link again"
            )

    def greeting(self) -> list[np.ndarray]:
        return [np.array(self._bridge.subprocesses[0].masses, np.float64)]

    def evaluate(self, request: Frame) -> list[np.ndarray]:
        events, input_count, output_count = request.take(np.int64, 3).tolist()
        inputs = [_lookup(_INPUTS, key, "input") for key in request.take(np.int32, input_count)]
        outputs = [_lookup(_OUTPUTS, key, "output") for key in request.take(np.int32, output_count)]
        for name, needed in [_OUTPUTS[0], *outputs]:
            if needed not in inputs:
                raise BatchError(f"the output {name} needs UMAMI input {_INPUTS.index(needed)} ({needed})")
        columns = {name: self._take(request, name, events) for name in inputs}
        wanted = [name for name, _ in outputs]
        result = self._sequence(columns.pop("momenta"), "amp2" in wanted, columns)
        return [_output(name, getattr(result, name)) for name in wanted]

    def _sequence(self, momenta: np.ndarray, amp2: bool, columns: dict[str, np.ndarray]) -> Evaluation:
        if not {"rnddiagram", "rndcol"} <= columns.keys():
            return self._bridge.sequence(momenta, amp2=amp2, **columns)
        # The colour flow must be one of the chosen diagram's, so the diagram comes first.
        chances = {name: columns.pop(name) for name in ("rndhel", "rndcol") if name in columns}
        first = self._bridge.sequence(momenta, amp2=amp2, rnddiagram=columns.pop("rnddiagram"), **columns)
        diagram = np.maximum(first.diagram_index, 0)  # a row with no finite result has none
        second = self._bridge.sequence(momenta, color_channel=diagram, **chances, **columns)
        return replace(first, helicity_index=second.helicity_index, color_index=second.color_index)

    def _take(self, request: Frame, name: str, events: int) -> np.ndarray:
        if name == "momenta":
            return np.ascontiguousarray(request.take(np.float64, 4, self._particles, events).T)
        return request.take(np.int32 if name == "subprocess" else np.float64, events)


def _lookup(table: tuple[Any, ...], key: int, kind: str) -> Any:
    if not 0 <= key < len(table):
        raise BatchError(f"UMAMI {kind} {key} is not supported; the {kind}s are 0 to {len(table) - 1}")
    return table[key]


def _output(name: str, values: np.ndarray) -> np.ndarray:
    if name == "amp2":  # madspace takes these as channel weights, so they must add up to 1
        total = values.sum(axis=1, dtype=np.float64)
        return values.T / np.where(total > 0, total, 1)
    return values.astype(np.float64 if name == "me" else np.int32)
