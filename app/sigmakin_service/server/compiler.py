"""Compiles in a child process under a time and a memory cap, so that no process can stall the service.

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

import sigmakin
from sigmakin.backends.interface import Target
from sigmakin.counters import Counters
from sigmakin.errors import CompilerError, ComplexityError
from sigmakin_service.server import logs
from sigmakin_service.server.settings import MIB, Settings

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

    async def compile(self, resolved: sigmakin.Resolved, target: Target, diagrams: bool = False) -> None:
        if await asyncio.to_thread(sigmakin.is_compiled, resolved, target, diagrams):
            return
        async with self._slots:
            start = time.perf_counter()
            self.running += 1
            try:
                await self._run_child(resolved, target, diagrams)
            finally:
                self.running -= 1
                seconds = time.perf_counter() - start
                self._counters.add({"compile": seconds})
        logs.log(logging.INFO, "compiled", process=resolved.process, seconds=round(seconds, 3))

    async def _run_child(self, resolved: sigmakin.Resolved, target: Target, diagrams: bool) -> None:
        seconds, memory = self._settings.compile_timeout, self._settings.compile_memory
        order = await asyncio.to_thread(pickle.dumps, (resolved, target, diagrams))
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
            raise ComplexityError(
                f"compiling {resolved.process!r} took over {seconds:g} s, the --compile-timeout limit"
            ) from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
        if child.returncode == 0:
            if verdict:
                raise pickle.loads(verdict)
        elif _OUT_OF_MEMORY.search(complaint):
            raise ComplexityError(
                f"compiling {resolved.process!r} needs over {memory // MIB} MiB, the --compile-memory limit"
            )
        else:
            output = complaint[-4000:].decode(errors="replace").strip()
            logs.log(logging.ERROR, "the compiler died", output=output)
            cause = output.rpartition("\n")[2] or f"status {child.returncode}"
            raise CompilerError(f"the compiler died on {resolved.process!r}: {cause}")
