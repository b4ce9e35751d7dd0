"""MadEvent's Fortran bridge, behind native/fbridge.c. Its indices start at 1 and the engine's at 0."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import BatchError, InputError
from sigmakin_service.link.bridges import Columns, SharedBridges, sequence
from sigmakin_service.link.frames import Frame
from sigmakin_service.link.installation import MODELS
from sigmakin_service.link.madevent import SubprocessFolder, running_folder, running_subprocess


def open_subprocess(bridges: SharedBridges, subprocess: SubprocessFolder, models: str | None) -> BridgeLike:
    bridge = bridges.open(subprocess["spec"], models)
    found = [list(each.pdg_ids) for each in bridge.subprocesses]
    if found != [subprocess["pdg_ids"]]:
        raise InputError(
            f"the generator has the particles {subprocess['pdg_ids']}, but {bridge.process} has {found[0]}"
        )
    return bridge


def _running(description: dict[str, Any]) -> tuple[SubprocessFolder, str | None]:
    """The subprocess that the generator evaluates, and the folder of its model."""
    if "madevent" not in description:
        return description["subprocess"], description["models"]
    places = [Path.cwd()]
    with suppress(OSError):  # the executable tells best: a read-only gridpack runs it in another folder
        places.insert(0, Path(f"/proc/{os.getppid()}/exe").readlink().parent)
    folder = running_folder(description, places)
    models = description["models"]
    if folder and (own := folder.parents[1] / MODELS).is_dir():  # the output may have moved since the link
        models = str(own)
    return running_subprocess(description["madevent"], folder), models


class FortranBridge:
    def __init__(self, bridges: SharedBridges, description: dict[str, Any], argument: bytes) -> None:
        self._events, self._particles, components = np.frombuffer(argument, np.int32).tolist()
        subprocess, models = _running(description)
        particles = len(subprocess["pdg_ids"])
        if (self._particles, components) != (particles, 4) or self._events < 1:
            raise InputError(
                f"fbridgecreate asks for {self._events} events of {self._particles} particles with "
                f"{components} components; {subprocess['spec']['process']} takes 1 or more events of "
                f"{particles} particles with 4"
            )
        self.bridge = open_subprocess(bridges, subprocess, models)
        self._channels = len(subprocess["diagrams"])
        # The first and last entries stand for every number below and above the diagrams.
        self._channel_of_diagram = np.full(max(subprocess["diagrams"], default=0) + 2, -1, np.int32)
        self._channel_of_diagram[subprocess["diagrams"]] = np.arange(self._channels)

    def greeting(self) -> list[np.ndarray]:
        [subprocess] = self.bridge.subprocesses
        return [np.array([subprocess.good_helicities, len(subprocess.helicities)], np.int32)]

    def answer(self, request: Frame) -> list[np.ndarray]:
        events = self._events
        has_diagrams, has_configurations = request.take(np.int32, 2)
        momenta = request.take(np.float64, events, self._particles, 4)
        columns = {name: request.take(np.float64, events) for name in ("gs", "rndhel", "rndcol")}
        if has_diagrams:
            columns["channel"] = self._channel(request.take(np.int32, events))
        configuration = request.take(np.int32, events) if has_configurations else np.zeros(events, np.int32)
        named = configuration != 0
        if not named.any():
            return self._sequence(momenta, columns)
        _check_rows((configuration >= 0) & (configuration <= self._channels), configuration, "configuration")
        color_channel = configuration - 1
        if has_diagrams:
            color_channel = np.where(named, color_channel, columns["channel"])
        if has_diagrams or named.all():
            return self._sequence(momenta, columns | {"color_channel": color_channel})
        # A column cannot leave rows out, so the rows that name no configuration take a call of their own.
        results = self._sequence(momenta, columns)
        chosen = {
            name: values[named] for name, values in (columns | {"color_channel": color_channel}).items()
        }
        results[-1][named] = self._sequence(momenta[named], chosen)[-1]
        return results

    def _channel(self, diagram: np.ndarray) -> np.ndarray:
        channel = self._channel_of_diagram.take(diagram, mode="clip")
        _check_rows(channel >= 0, diagram, "diagram")
        return channel

    def _sequence(self, momenta: np.ndarray, columns: Columns) -> list[np.ndarray]:
        result = sequence(self.bridge, {"momenta": momenta, **columns})
        indices = (result["helicity_index"], result["color_index"])
        return [result["me"], *((index + 1).astype(np.int32) for index in indices)]


def _check_rows(valid: np.ndarray, numbers: np.ndarray, noun: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise BatchError(
            f"event {row + 1} names {noun} {numbers[row]}, which is no channel of this process; "
            "numbers start at 1"
        )
