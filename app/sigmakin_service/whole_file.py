"""Output files that appear whole or not at all."""

import io
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self

from sigmakin.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_SENT_AT_ONCE = 8 << 20  # bytes


class _Draft(NamedTuple):
    output: Path  # as the user named it
    target: Path  # with links followed
    path: Path


class WholeFiles:
    """A context manager. Its files all appear when the block ends without an error, and otherwise none."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._streams = ExitStack()

    def __enter__(self) -> Self:
        return self

    def open(self, path: Path) -> BinaryIO:
        """A stream that will replace `path` and keep its permissions."""
        target = _checked_target(path)
        if any(draft.target == target for draft in self._drafts):
            raise InputError(f"the output {path} is named twice")
        self._drafts.append(draft := _Draft(path, target, _hidden_beside(target)))
        file = self._streams.enter_context(_buffered(_DraftFile(draft.path, path)))
        with _naming(path), suppress(FileNotFoundError, PermissionError):  # not every disk has permissions
            earlier = target.stat()
            os.fchmod(file.fileno(), stat.S_IMODE(earlier.st_mode))
            os.fchown(file.fileno(), -1, earlier.st_gid)
        self._streams.enter_context(_synced(file, path))
        return file

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        try:
            if error is None:
                self._streams.close()
                self._publish()
            else:
                with suppress(OSError):  # the first error is the one to report
                    self._streams.__exit__(kind, error, error.__traceback__)
        finally:
            for draft in self._drafts:
                draft.path.unlink(missing_ok=True)

    def _publish(self) -> None:
        """Earlier files are moved aside until the last draft is in place, so that they can be put back."""
        moved_aside = []
        with ExitStack() as undo:
            for draft in self._drafts:
                _checked_target(draft.output)  # much may have changed during a long run
                with _naming(draft.output):
                    if not draft.target.exists():
                        undo.callback(draft.target.unlink, missing_ok=True)
                    elif draft is not self._drafts[-1]:
                        moved_aside.append(draft.target.replace(_hidden_beside(draft.target)))
                        undo.callback(moved_aside[-1].replace, draft.target)
                    draft.path.replace(draft.target)
            undo.pop_all()
        for earlier in moved_aside:
            earlier.unlink()


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """One file of `WholeFiles`."""
    with WholeFiles() as files:
        yield files.open(path)


@contextmanager
def scratch_file(output: Path) -> Iterator[BinaryIO]:
    """A file without a name, for reading and writing, on the disk of `output`. Errors name `output`."""
    path = _hidden_beside(output.resolve())
    with _buffered(_FileOfOutput(path, output)) as file:
        path.unlink()
        yield file


def _checked_target(path: Path) -> Path:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"the folder of the output {path} does not exist")
    if target.exists():
        if not target.is_file():
            raise InputError(f"the output {path} is a folder or a device; give the name of a file")
        if not (target.stat().st_mode & _WRITABLE and os.access(target, os.W_OK)):
            raise InputError(f"the output {path} is read-only; make it writable, or choose another name")
    return target


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".sigmakin-{secrets.token_hex(8)}.part")


@contextmanager
def _naming(output: Path) -> Iterator[None]:
    """The system names no file when a disk is full, and a draft's name would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from error


class _FileOfOutput(io.FileIO):
    def __init__(self, path: Path, output: Path) -> None:
        self._output = output
        with _naming(output):
            super().__init__(path, "x+")

    def write(self, data: "ReadableBuffer", /) -> int:
        with _naming(self._output):
            return super().write(data)


class _DraftFile(_FileOfOutput):
    """Has the disk start on what was written, which would otherwise all wait for the closing `fsync`."""

    _sent = 0  # bytes from the start of the file

    def write(self, data: "ReadableBuffer", /) -> int:
        written = super().write(data)
        if (end := self.tell()) - self._sent >= _SENT_AT_ONCE and hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # this is only advice; `fsync` reports what could not be written
                os.posix_fadvise(self.fileno(), self._sent, end - self._sent, os.POSIX_FADV_DONTNEED)
            self._sent = end
        return written


@contextmanager
def _buffered(raw: io.FileIO) -> Iterator[BinaryIO]:
    """What is still in the buffer at the end is dropped: writing it could only fail once more."""
    with raw:
        buffered = io.BufferedRandom(raw)
        yield buffered


@contextmanager
def _synced(file: BinaryIO, output: Path) -> Iterator[None]:
    yield
    with _naming(output):
        file.flush()
        os.fsync(file.fileno())
