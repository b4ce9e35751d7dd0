"""A service of one's own in a child process, for the demo, the benchmarks and tests."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from sigmakin_service.errors import ServiceError

_ENGINE_VARIABLES = ("BACKEND", "CACHE_BYTES", "CACHE_DIR", "MODELS", "SIMD_BITS", "THREADS")


class LocalService:
    """`sigmakin serve FLAGS` on a free loopback port. It is listening at `url` once this is constructed."""

    def __init__(self, *flags: str, environment: Mapping[str, str] | None = None) -> None:
        inherited = {  # settings that are meant for a real service, such as its address, must not apply
            name: value
            for name, value in os.environ.items()
            if not name.startswith("SIGMAKIN_") or name.removeprefix("SIGMAKIN_") in _ENGINE_VARIABLES
        }
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sigmakin_service", "serve", "--port", "0", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**inherited, **(environment or {})},
        )
        assert self.process.stdout
        with self.process.stdout as output:
            announcement = output.readline().decode()
        if not announcement:
            self.process.wait()
            cause = self.log().strip().rpartition("\n")[2].removeprefix("sigmakin serve: error: ")
            self.stop()
            raise ServiceError(f"the service did not start: {cause}")
        self.url = announcement.partition(" listening on ")[2].strip()

    def __enter__(self) -> "LocalService":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def log(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._log.close()
