"""Output files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from isal import igzip

from sigmakin.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A stream that replaces `path` when the block ends without an error. A name in .gz is compressed."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"the output {path} is a folder or a device; give the name of a file")
    if not target.parent.is_dir():
        raise InputError(f"the folder of the output {path} does not exist")
    draft = target.with_name(f".sigmakin-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if path.suffix.lower() == ".gz":
                # No name and no time in the gzip header, so that the same events give the same bytes.
                with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
                    yield compressed  # type: ignore[misc]
            else:
                yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
