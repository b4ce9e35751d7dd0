"""Compiles a module at most once for each target, and keeps recently used libraries loaded."""

import functools
import pickle
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from sigmakin import cache
from sigmakin.backends.interface import Backend, Binary, Library, Target
from sigmakin.kernel.ir import Module

Built = TypeVar("Built")


def cache_key(*parts: object) -> str:
    return repr((cache.engine_digest(), *parts))


def stored(key: str) -> Any:
    """What the disk cache holds under this key, or None."""
    return None if (data := cache.read(key)) is None else pickle.loads(data)


def cached(key: str, build: Callable[[], Built]) -> Built:
    """What `build` returns, from the disk cache if it is there."""
    if (found := stored(key)) is not None:
        return found
    built = build()
    cache.write(key, pickle.dumps(built, pickle.HIGHEST_PROTOCOL))
    return built


def module_key(target: Target, trace: Callable[..., Module], *arguments: Hashable) -> str:
    return cache_key(target, trace.__module__, trace.__qualname__, arguments)


def compile_module(target: Target, trace: Callable[..., Module], *arguments: Hashable) -> Binary:
    """`trace(*arguments)` must depend on nothing but the `repr` of its arguments."""
    return cached(module_key(target, trace, *arguments), lambda: target.compile(trace(*arguments)))


@functools.lru_cache(maxsize=64)
def load_module(backend: Backend, trace: Callable[..., Module], *arguments: Hashable) -> Library:
    return backend.load(compile_module(backend.target, trace, *arguments))
