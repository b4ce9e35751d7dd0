"""The disk cache. It is disposable: a missing, damaged or unwritable entry only costs a rebuild."""

import contextlib
import functools
import hashlib
import logging
import os
import re
import secrets
import stat
import tempfile
from pathlib import Path

from sigmakin.errors import InputError

DEFAULT_BYTES = 2 << 30
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SIZE = re.compile(r"(?P<number>\d+\.?\d*(e\d)?) *((?P<prefix>[KMGT])i?)?B?", re.IGNORECASE | re.ASCII)
_logger = logging.getLogger("sigmakin")


def cache_directory() -> Path:
    if chosen := os.environ.get("SIGMAKIN_CACHE_DIR"):
        return Path(chosen)
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    usual = base / "sigmakin"
    nearest = next(folder for folder in (usual, *usual.parents) if os.path.exists(folder))
    return usual if base.is_absolute() and (nearest == usual or os.access(nearest, os.W_OK)) else _homeless()


def _homeless() -> Path:
    """Batch jobs and containers often run as a user without a home.

    Entries are loaded as code, so a folder that someone else has put in that place is refused.
    """
    folder = Path(tempfile.gettempdir()) / f"sigmakin-cache-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise InputError(f"others can write to {folder}; set SIGMAKIN_CACHE_DIR to a folder of your own")
    return folder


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
    path, limit = _path(key), size_limit()
    draft = path.with_name(f"draft-{secrets.token_hex(8)}.entry")  # one left by a kill is evicted in its turn
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        draft.replace(path)
        _evict(limit, keep=path)
    except OSError as error:
        _logger.warning("cannot write to the cache in %s: %s", path.parent, error)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _path(key: str) -> Path:
    return cache_directory() / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.entry"


def size_limit() -> int:
    text = os.environ.get("SIGMAKIN_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not (size := _SIZE.fullmatch(text.strip())):
        raise InputError(f"SIGMAKIN_CACHE_BYTES is {text!r}; give a number of bytes, or a size such as 2G")
    return int(float(size["number"]) * 1024 ** " KMGT".index((size["prefix"] or " ").upper()))


def _evict(limit: int, keep: Path) -> None:
    entries = []
    for path in keep.parent.glob("*.entry"):
        with contextlib.suppress(FileNotFoundError):  # another process evicts too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, path in sorted(entries):
        if excess > 0 and path != keep:
            path.unlink(missing_ok=True)
            excess -= size
