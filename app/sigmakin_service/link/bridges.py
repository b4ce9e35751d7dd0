"""Where a linked library's events are evaluated: on the service at SIGMAKIN_URL, or on this machine."""

import json
import os
import threading
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sigmakin
from sigmakin.errors import InputError
from sigmakin_service.commands.options import backend_name, positive_integer, positive_number

_RETRY_SECONDS = 60.0  # long enough for a service to restart


class Bridges:
    """One bridge for each description, shared by every handle that asks for it."""

    def __init__(self) -> None:
        self._url = os.environ.get("SIGMAKIN_URL")
        self._lock = threading.Lock()
        self._open: dict[str, Any] = {}

    def open(self, spec: dict[str, Any], models: str | None) -> Any:
        key = json.dumps([spec, models])
        with self._lock:
            if key not in self._open:
                self._open[key] = (
                    _remote_bridge(self._url, spec) if self._url else _local_bridge(spec, models)
                )
            return self._open[key]

    def precompile(self, bridge: Any) -> None:
        """Otherwise each of a generator's parallel jobs would compile the per-diagram kernels itself."""
        if not self._url:
            sigmakin.precompile(bridge.resolved, bridge.backend.target, diagrams=True)

    def report(self) -> str:
        return "\n".join(
            f"sigmakin counters for {bridge.process}\n{bridge.counters.table()}"
            for bridge in self._open.values()
        )


def _remote_bridge(url: str, spec: dict[str, Any]) -> Any:
    from sigmakin_service import Client  # Arrow is slow to import, and only this way needs it

    retry_for = _variable("SIGMAKIN_RETRY_SECONDS", positive_number) or _RETRY_SECONDS
    return Client(url, retry_for=retry_for).bridge(**spec)


def _local_bridge(spec: dict[str, Any], models: str | None) -> Any:
    name = _variable("SIGMAKIN_BACKEND", backend_name) or "auto"
    backend = sigmakin.open_backend(name, threads=_variable("SIGMAKIN_THREADS", positive_integer))
    return sigmakin.Bridge(**spec, backend=backend, models=Path(models) if models else None)


def _variable(name: str, parse: Callable[[str], Any]) -> Any:
    text = os.environ.get(name)
    try:
        return parse(text) if text else None
    except ArgumentTypeError as error:
        raise InputError(f"{name}: {error}") from error
