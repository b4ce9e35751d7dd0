"""The sigmakin service, its client and its command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sigmakin_service.client.bridge import RemoteBridge
    from sigmakin_service.client.client import Client
    from sigmakin_service.samples import MergedSample, merge_samples
    from sigmakin_service.server.app import create_app
    from sigmakin_service.server.settings import Settings

__all__ = ["Client", "MergedSample", "RemoteBridge", "Settings", "create_app", "merge_samples"]

_MODULES = {
    "Client": "client.client",
    "MergedSample": "samples",
    "RemoteBridge": "client.bridge",
    "Settings": "server.settings",
    "create_app": "server.app",
    "merge_samples": "samples",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a worker never loads FastAPI and a command never loads Arrow in vain."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
