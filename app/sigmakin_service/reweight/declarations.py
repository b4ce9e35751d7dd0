"""Declares new weights in a file's header, in the style of LHEF 3.0 (arXiv:1405.1067) that it already has."""

import itertools
import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

from sigmakin_service.lhe.reader import EventFileError

_WEIGHT = re.compile(rb"""<weight\s[^<>]*?\bid\s*=\s*["']([^"'<>]*)""")
_WEIGHT_INFO = re.compile(rb"""<weightinfo\b(?:[^<>]*?\bname\s*=\s*["']([^"'<>]*))?""")
_COMPACT = re.compile(rb"<weights(?:\s[^<>]*)?>([^<]*)</weights>")
_OLD_VERSION = re.compile(rb"""(<LesHouchesEvents\s+version\s*=\s*["'])[12]\.0""")
_INIT = re.compile(rb"<init(?:\s[^<>]*)?>(?=[^<]*\d)")


class Declarations:
    """Weights are tagged, `<wgt id=...>`, or compact: bare numbers in `<weights>`, known by their places."""

    def __init__(self, header: bytes, first_event: bytes, count: int) -> None:
        self._header = header
        tagged, infos = (_names(pattern, header) for pattern in (_WEIGHT, _WEIGHT_INFO))
        compact = None if b"</rwgt>" in first_event else compact_weights(first_event)
        self.is_compact = compact is not None
        self._as_infos = self.is_compact and bool(infos)
        self.earlier = infos if self._as_infos else tagged
        # Numbers that nothing declares need names, or readers would take the first for our weight.
        self._unnamed = [f"unnamed_{n + 1}" for n in range(len(self.earlier), len(compact or []))]
        self.earlier = self.earlier + self._unnamed
        free = (name for n in itertools.count(1) if (name := f"rwgt_{n}") not in (*tagged, *infos))
        self.ids = list(itertools.islice(free, count))

    def header(self, names: Sequence[str]) -> bytes:
        """With the new weights, which `names` describe."""
        texts = [escape("".join(c if c.isprintable() else " " for c in name)) for name in names]
        weights = [*((name, "") for name in self._unnamed), *zip(self.ids, texts, strict=True)]
        header = _OLD_VERSION.sub(rb"\g<1>3.0", self._header, count=1)  # or Pythia would not look for weights
        if self._as_infos:
            lines = _encoded([f'<weightinfo name="{name}">{text}</weightinfo>' for name, text in weights])
            return _inserted(header, header.rfind(b"</init>"), lines)
        # Readers key groups by name, so a second pass over a file must not repeat the first one's.
        opening = f'<weightgroup name="sigmakin_{self.ids[0]}">'
        tags = [f'<weight id="{name}">{text}</weight>' for name, text in weights]
        group = _encoded([opening, *tags, "</weightgroup>"])
        if (place := header.rfind(b"</initrwgt>")) >= 0:
            return _inserted(header, place, group)
        group = b"<initrwgt>\n%b</initrwgt>\n" % group
        if (place := header.rfind(b"</header>")) >= 0:
            return _inserted(header, place, group)
        if not (init := _INIT.search(header)):
            raise EventFileError("the file has a </init> but no <init>")
        return _inserted(header, init.start(), b"<header>\n%b</header>\n" % group)

    def compact_weights(self, event: bytes, number: int) -> list[bytes]:
        """The event's earlier weights. With one too few or too many, a new one would get another's place."""
        weights = compact_weights(event)
        if weights is None or len(weights) != len(self.earlier):
            raise EventFileError(
                f"event {number} has {len(weights or [])} numbers in <weights>; expected "
                f"{len(self.earlier)}, one for each weight of the file"
            )
        return weights


def compact_weights(event: bytes) -> list[bytes] | None:
    found = _COMPACT.search(event)
    return found[1].replace(b",", b" ").split() if found else None


def _names(pattern: re.Pattern[bytes], header: bytes) -> list[str]:
    """A weight that is declared twice is still one weight. Those without a name each count."""
    names = (name.decode(errors="replace").strip() for name in pattern.findall(header))
    return list(dict.fromkeys(name or f"unnamed_{place}" for place, name in enumerate(names, 1)))


def _encoded(lines: Sequence[str]) -> bytes:
    return "\n".join([*lines, ""]).encode("ascii", "xmlcharrefreplace")


def _inserted(header: bytes, place: int, text: bytes) -> bytes:
    return header[:place] + text + header[place:]
