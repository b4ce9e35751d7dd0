"""Compiles a module at most once for each target, and keeps recently used libraries loaded."""

import functools
import pickle
from collections.abc import Callable, Hashable
from typing import TypeVar

from sigmakin import cache
from sigmakin.backends.interface import Backend, Binary, Library, Target
from sigmakin.kernel.ir import Module

Built = TypeVar("Built")


def cache_key(*parts: object) -> str:
    return repr((cache.engine_digest(), *parts))


def cached(key: str, build: Callable[[], Built]) -> Built:
    """What `build` returns, from the disk cache if it is there."""
    if (stored := cache.read(key)) is not None:
        return pickle.loads(stored)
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
