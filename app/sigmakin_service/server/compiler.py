"""Runs the work of the compiler in a child process, which has a time and a memory cap and can be stopped.

The child is a fresh interpreter, never a fork, which a CUDA context does not survive. It leaves its
work in the disk cache.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import sigmakin
from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Target
from sigmakin.errors import CompilerError, ComplexityError, SigmakinError
from sigmakin_service.server import logs
from sigmakin_service.server.settings import MIB, Settings

Result = TypeVar("Result")

# Python, LLVM, NVRTC, OpenBLAS and the loader each have their own words for it.
_OUT_OF_MEMORY = re.compile(
    rb"MemoryError|bad_alloc|out.of.memory|allocat\w+ (memory|.*failed)|failed to map", re.I
)


class Compiler:
    def __init__(self, settings: Settings, counters: Counters) -> None:
        self._settings = settings
        self._counters = counters
        self._slots = asyncio.Semaphore(settings.max_compilations)
        self.running = 0

    async def compile(self, resolved: sigmakin.Resolved, target: Target, parts: Collection[str]) -> None:
        if not await asyncio.to_thread(sigmakin.is_compiled, resolved, target, parts):
            await self.run(f"compiling {resolved.process!r}", sigmakin.precompile, resolved, target, parts)

    async def run(self, task: str, work: Callable[..., Result], *arguments: object) -> Result:
        """`work(*arguments)`. All of these, and the result, are pickled. `task` names it in messages."""
        async with self._slots:
            start = time.perf_counter()
            self.running += 1
            try:
                result = await self._run_child(task, await asyncio.to_thread(pickle.dumps, (work, arguments)))
            finally:
                self.running -= 1
                seconds = time.perf_counter() - start
                self._counters.add({"compile": seconds})
        logs.log(logging.INFO, "compiled", task=task, seconds=round(seconds, 3))
        return result

    async def _run_child(self, task: str, order: bytes) -> Any:
        seconds, memory = self._settings.compile_timeout, self._settings.compile_memory
        child = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-P",
                "-m",
                "sigmakin_service.server.compiler_child",
                str(memory),
                str(os.getpid()),
            ),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # each thread's buffer counts against the cap
            start_new_session=True,  # Ctrl-C drains the service, and that includes this
        )
        try:
            verdict, complaint = await asyncio.wait_for(child.communicate(order), seconds)
        except TimeoutError:
            raise ComplexityError(f"{task} took over {seconds:g} s, the --compile-timeout limit") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
        if child.returncode == 0:
            outcome = await asyncio.to_thread(pickle.loads, verdict)
            if isinstance(outcome, SigmakinError):
                raise outcome
            return outcome
        if _OUT_OF_MEMORY.search(complaint):
            raise ComplexityError(f"{task} needs over {memory // MIB} MiB, the --compile-memory limit")
        output = complaint[-4000:].decode(errors="replace").strip()
        logs.log(logging.ERROR, "the compiler died", output=output)
        cause = output.rpartition("\n")[2] or f"status {child.returncode}"
        raise CompilerError(f"the compiler died while {task}: {cause}")
