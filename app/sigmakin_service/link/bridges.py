"""Where a linked library's events are evaluated: on the service at SIGMAKIN_URL, or on this machine."""

import functools
import json
import math
import os
import threading
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

import sigmakin
import sigmakin_service  # its Client loads Arrow, which is slow, only when a service is used
from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import InputError, ProcessError

Spec = dict[str, Any]  # the fields of a `BridgeSpec`, as JSON carries them
Columns = dict[str, np.ndarray]

_RETRY_SECONDS = 60.0  # long enough for a service to restart


class SharedBridges:
    """One bridge for each description, shared by the handles that use it and dropped with the last."""

    def __init__(self) -> None:
        self._url = os.environ.get("SIGMAKIN_URL")
        self._lock = threading.Lock()
        self._open: WeakValueDictionary[str, BridgeLike] = WeakValueDictionary()

    def open(self, spec: Spec, models: str | None) -> BridgeLike:
        key = json.dumps([spec, models])
        with self._lock:
            bridge = self._open.get(key)
            if bridge is None:
                bridge = self._client.bridge(**spec) if self._url else _local_bridge(spec, models)
                refuse_veto(bridge.process)
                self._open[key] = bridge
            return bridge

    def precompile(self, bridge: BridgeLike) -> None:
        """Otherwise each of a generator's parallel jobs would compile the per-diagram kernels itself."""
        if not self._url and isinstance(bridge, sigmakin.Bridge):
            bridge.evaluator.load_all()

    @functools.cached_property
    def _client(self) -> "sigmakin_service.Client":
        retry_for = _positive_variable("SIGMAKIN_RETRY_SECONDS") or _RETRY_SECONDS
        return sigmakin_service.Client(self._url, retry_for=retry_for)


def sequence(bridge: BridgeLike, columns: Columns, amp2: bool = False) -> Columns:
    """`bridge.sequence`, from columns by name to those of its results that were asked for."""
    given = dict(columns)
    return bridge.sequence(given.pop("momenta"), amp2=amp2, outputs=(), **given).columns()


def refuse_veto(process: str) -> None:
    """The generators that we link to expect the matrix element to apply a `$`, and ours is whole."""
    if "$" in process.split():
        raise ProcessError(
            f"{process} has a single '$', which a linked library cannot apply; "
            "use '$$', or generate its events with `sigmakin run`"
        )


def _local_bridge(spec: Spec, models: str | None) -> "sigmakin.Bridge":
    threads = _positive_variable("SIGMAKIN_THREADS", whole=True)
    try:
        backend = sigmakin.open_backend(
            os.environ.get("SIGMAKIN_BACKEND") or "auto", threads=int(threads) if threads else None
        )
    except InputError as error:
        raise InputError(f"SIGMAKIN_BACKEND: {error}") from error
    return sigmakin.Bridge(**spec, backend=backend, models=Path(models) if models else None)


def _positive_variable(name: str, whole: bool = False) -> float | None:
    if not (text := os.environ.get(name)):
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf or (whole and not number.is_integer()):
        raise InputError(f"{name}: {text!r} is not a positive {'whole ' * whole}number")
    return number
