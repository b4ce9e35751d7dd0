"""The disk cache. It is disposable: a missing, damaged or unwritable entry only costs a rebuild."""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
from pathlib import Path

from sigmakin.errors import InputError

DEFAULT_BYTES = 2 << 30
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_logger = logging.getLogger("sigmakin")


def cache_directory() -> Path:
    if chosen := os.environ.get("SIGMAKIN_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sigmakin"


@functools.cache
def engine_digest() -> str:
    """Names the engine's source, so that no entry outlives the code that made it."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(data).digest() != stored[:_CHECKSUM_BYTES]:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # eviction goes by modification time
    return data


def write(key: str, data: bytes) -> None:
    """Store an entry whole or not at all, then drop the least recently used ones past the size limit."""
    path = _path(key)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".entry", delete=False) as file:
            file.write(hashlib.sha256(data).digest() + data)
        os.replace(file.name, path)
        _evict(keep=path)
    except OSError as error:
        _logger.warning("cannot write to the cache in %s: %s", path.parent, error)


def _path(key: str) -> Path:
    return cache_directory() / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.entry"


def _size_limit() -> int:
    text = os.environ.get("SIGMAKIN_CACHE_BYTES", str(DEFAULT_BYTES))
    if not text.isdecimal():
        raise InputError(f"SIGMAKIN_CACHE_BYTES is {text!r}; give a whole number of bytes")
    return int(text)


def _evict(keep: Path) -> None:
    entries = []
    for path in keep.parent.glob("*.entry"):
        with contextlib.suppress(FileNotFoundError):  # another process evicts too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - _size_limit()
    for _, size, path in sorted(entries):
        if excess > 0 and path != keep:
            path.unlink(missing_ok=True)
            excess -= size
