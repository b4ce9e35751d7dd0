"""Installs a set of parton densities from LHAPDF's site. It appears whole and checked, or not at all."""

import gzip
import http.client
import os
import re
import shutil
import ssl
import tarfile
import tempfile
import urllib.error
import urllib.parse
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tqdm import tqdm

from sigmakin.beams import catalog
from sigmakin.beams.info import PdfError
from sigmakin.beams.labels import BUILT_IN
from sigmakin.beams.sets import SET_NAME, Pdf, PdfSet
from sigmakin.errors import SigmakinError

SITE = "https://lhapdfsets.web.cern.ch/current/"
MOST_BYTES = 16 << 30  # unpacked; a set of a thousand replicas has about 2 GB
_MOST_ENTRIES, _MOST_INDEX_BYTES = 20_000, 1 << 24
_PATIENCE = 60  # seconds without a byte


class DownloadError(SigmakinError):
    """The site cannot be reached, or what it sent is damaged."""


def usual_folder() -> Path:
    writable = (each for each in catalog.named_folders() if each.is_dir() and os.access(each, os.W_OK))
    return next(writable, catalog.own_folder())


def install(wanted: str, folder: Path, source: str = SITE, *, replace: bool = False) -> tuple[Path, bool]:
    """The set's folder, and whether it was fetched. `wanted` is a name, an id or one of MadGraph's labels."""
    if urllib.parse.urlsplit(source).scheme not in ("http", "https"):
        raise PdfError(f"the source is {source!r:.80}; give a URL that starts with https:// or http://")
    name = _set_name(wanted, source)
    target = folder / name
    if os.path.lexists(target) and not replace:
        if not (target / f"{name}.info").is_file():
            raise PdfError(f"{target} is in the way, and holds no set; move it, or choose another --folder")
        return target, False
    if os.path.lexists(target) and (target.is_symlink() or not (target / f"{name}.info").is_file()):
        raise PdfError(f"{target} is a link or holds no set, so it is not replaced; move it first")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sigmakin-", dir=folder) as scratch:
        draft, earlier = Path(scratch, name), Path(scratch, ".earlier")
        draft.mkdir()
        with _fetched(source, f"{name}.tar.gz") as stream:
            _unpack(stream, draft)
        _check(draft)
        try:
            if target.exists():
                target.rename(earlier)
            draft.rename(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
    return target, True


def _set_name(wanted: str, source: str) -> str:
    name = BUILT_IN[wanted].name if wanted in BUILT_IN else wanted
    if re.fullmatch(r"[0-9]{1,9}", name):
        with _fetched(source, catalog.INDEX) as stream:
            names = catalog.read_index(stream.read(_MOST_INDEX_BYTES).decode(errors="replace"))
        if int(name) not in names:
            below = max((first for first in names if first < int(name)), default=None)
            hint = f"; the nearest below is {below}, {names[below]!r:.80}" if below else ""
            raise PdfError(f"no set at {source} starts at the id {name}{hint}")
        name = names[int(name)]
    if not SET_NAME.fullmatch(name):
        raise PdfError(f"{name!r:.80} is not the name of a set; give one such as CT18NNLO, or an id")
    return name


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Never to a protocol less safe than the one that was asked for."""

    def redirect_request(self, req, fp, code, msg, headers, newurl):  # type: ignore[no-untyped-def]
        if urllib.parse.urlsplit(newurl).scheme not in ("https", req.type):
            raise urllib.error.URLError(f"it redirects to {newurl!r:.120}, which is less safe")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


@contextmanager
def _fetched(source: str, file: str) -> Iterator[IO[bytes]]:
    url = f"{source.rstrip('/')}/{urllib.parse.quote(file)}"
    try:
        with (
            urllib.request.build_opener(_Redirects).open(url, timeout=_PATIENCE) as reply,
            tqdm.wrapattr(reply, "read", reply.length, desc=file, disable=None, leave=False) as stream,
        ):
            yield stream
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.NOT_FOUND:
            raise PdfError(
                f"there is no {url}; names are listed at https://www.lhapdf.org/pdfsets.html"
            ) from error
        raise DownloadError(f"cannot fetch {url}: {error}") from error
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
        ssl.SSLError,
    ) as error:
        raise DownloadError(f"cannot fetch {url}: {getattr(error, 'reason', error)}") from error
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DownloadError(f"{url} is damaged or cut short: {error}") from error


def _unpack(stream: IO[bytes], draft: Path) -> None:
    """Only plain files with the names of the set's own are written, so no entry can point elsewhere."""
    name, size = re.escape(draft.name), 0
    own_file = re.compile(rf"(?:\./)?{name}/({name}(?:\.info|_[0-9]{{4}}\.dat))")
    with gzip.GzipFile(fileobj=stream) as unzipped, tarfile.open(fileobj=unzipped, mode="r|") as archive:
        for count, entry in enumerate(archive, 1):
            size += entry.size
            if size > MOST_BYTES or count > _MOST_ENTRIES:
                raise DownloadError(f"{draft.name} has over {MOST_BYTES >> 30} GiB or {_MOST_ENTRIES} files")
            if (
                (own := own_file.fullmatch(entry.name))
                and entry.isfile()
                and (data := archive.extractfile(entry))
            ):
                with (draft / own[1]).open("wb") as file:
                    shutil.copyfileobj(data, file)
        unzipped.read(_MOST_INDEX_BYTES)  # to the end, where gzip has its checksum


def _check(draft: Path) -> None:
    """Reads every member, as a run would."""
    for member in range((found := PdfSet(draft.name, draft)).size):
        _ = Pdf(found, member).coupling
