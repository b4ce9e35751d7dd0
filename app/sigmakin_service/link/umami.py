"""MadGraph7's UMAMI interface, behind native/umami.c. The flavour index is the subprocess."""

import os
import sys
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import BatchError, InputError
from sigmakin_service.link.bridges import SharedBridges, Spec
from sigmakin_service.link.frames import Frame
from sigmakin_service.link.umami_events import INDEX_INPUTS, INPUTS, OUTPUTS, UmamiEvaluator
from sigmakin_service.link.umami_parameters import Parameters
from sigmakin_service.madgraph.param_card import read_param_card


class _Operation(IntEnum):
    EVALUATE = 0
    SET_PARAMETER = 1
    GET_PARAMETER = 2


class _Status(IntEnum):
    SUCCESS = 0
    ERROR = 1
    UNKNOWN_PARAMETER = 8


_DEVICE_CPU = 0  # where the caller's arrays are, wherever they are evaluated
_FORMAT_1_INPUTS = INPUTS[:6]

# Settings of the run that MadGraph7's launcher passes as parameters, with their defaults. bwcutoff is the
# window of propagators that a single $ excludes. No linked process has one, so it changes nothing.
_HELICITY_SUMMED = "interference_helicity_summed"
_RUN_SETTINGS = {"bwcutoff": 15.0, _HELICITY_SUMMED: 0.0}


def metadata(bridge: BridgeLike) -> list[int]:
    """The answers of umami_get_meta, by key: device, particles, diagrams, helicities and colour flows."""
    return [
        _DEVICE_CPU,
        len(bridge.subprocesses[0].pdg_ids),
        max(map(len, bridge.channels())),
        max(len(subprocess.helicities) for subprocess in bridge.subprocesses),
        max(len(subprocess.color_flows) for subprocess in bridge.subprocesses),
    ]


class UmamiHandle:
    def __init__(self, bridges: SharedBridges, description: dict[str, Any], argument: bytes) -> None:
        self._bridges, self._description = bridges, description
        self._is_format_1 = description["format"] == 1
        self._settings = dict(_RUN_SETTINGS)
        card = {"param_card": read_param_card(Path(os.fsdecode(argument)))} if argument else {}
        self._open(description["spec"] | card)

    def _open(self, spec: Spec) -> None:
        bridge = self._bridges.open(spec, self._description["models"])
        if metadata(bridge) != self._description["metadata"]:
            raise InputError(
                f"{bridge.process} no longer has the diagrams, helicities and colour flows that were "
                "linked; run sigmakin link again"
            )
        self._spec, self._bridge, self._evaluator = spec, bridge, UmamiEvaluator(bridge)

    def greeting(self) -> list[np.ndarray]:
        return [np.array(self._bridge.subprocesses[0].masses, np.float64)]

    def answer(self, request: Frame) -> list[np.ndarray]:
        operation = _Operation.EVALUATE if self._is_format_1 else request.take(np.int64).item()
        if operation == _Operation.EVALUATE:
            return self._evaluate(request)
        value, length = request.take(np.float64).item(), request.take(np.int64).item()
        name = request.take(np.uint8, length).tobytes().decode(errors="replace")
        try:
            result = self._set(name, value) if operation == _Operation.SET_PARAMETER else self._get(name)
            status = _Status.UNKNOWN_PARAMETER if result is None else _Status.SUCCESS
        except InputError as error:  # the handle keeps its parameters, and a status cannot carry the cause
            print(f"sigmakin: error: {error}", file=sys.stderr, flush=True)
            result, status = None, _Status.ERROR
        return [np.array(status, np.int32), np.array(result or 0, np.float64), *self.greeting()]

    def _get(self, name: str) -> float | None:
        if name in self._settings:
            return self._settings[name]
        return Parameters(self._spec, self._description["models"]).value(name)

    def _set(self, name: str, value: float) -> float | None:
        if name in self._settings:
            self._settings[name] = value
        elif spec := Parameters(self._spec, self._description["models"]).changed(name, value):
            self._open(spec)
        else:
            return None
        return value

    def _evaluate(self, request: Frame) -> list[np.ndarray]:
        events, input_count, output_count = request.take(np.int64, 3).tolist()
        known_inputs = _FORMAT_1_INPUTS if self._is_format_1 else INPUTS
        names = [_name(known_inputs, key, "input") for key in request.take(np.int32, input_count)]
        wanted = [_name(OUTPUTS, key, "output") for key in request.take(np.int32, output_count)]
        if "momenta" not in names:
            raise BatchError("UMAMI input 0, the momenta, is missing")
        inputs = {name: self._take(request, name, events) for name in names}
        # Only a limit on squared orders can leave terms of both signs.
        signed = "^2" in self._bridge.process and not (self._settings[_HELICITY_SUMMED] or self._is_format_1)
        outputs = self._evaluator.evaluate(inputs, wanted, signed)
        return [outputs[name] for name in wanted]

    def _take(self, request: Frame, name: str, events: int) -> np.ndarray:
        if name == "momenta":
            particles = len(self._bridge.subprocesses[0].pdg_ids)
            return np.ascontiguousarray(request.take(np.float64, 4, particles, events).T)
        return request.take(np.int32 if name in INDEX_INPUTS else np.float64, events)


def _name(names: tuple[str, ...], key: int, kind: str) -> str:
    """Libraries of format 2 and later return a status for an unknown key, and never send it."""
    if not 0 <= key < len(names):
        raise BatchError(
            f"this library has the UMAMI {kind}s 0 to {len(names) - 1}, not {key}; run sigmakin link again"
        )
    return names[key]
