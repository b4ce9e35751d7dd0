"""Declares new weights in a file's header, in the style of LHEF 3.0 (arXiv:1405.1067) that it already has."""

import json
import re
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

from sigmakin.beams.variations import WeightDeclaration, WeightGroup
from sigmakin_service.lhe.header import tagged
from sigmakin_service.lhe.reader import EventFileError
from sigmakin_service.lhe.weights import POLYNOMIAL_SECTION, group_opening, one_line, quoted

_WEIGHT = re.compile(rb"""<weight\s[^<>]*?\bid\s*=\s*["']([^"'<>]*)""")
_WEIGHT_INFO = re.compile(rb"""<weightinfo\b(?:[^<>]*?\bname\s*=\s*["']([^"'<>]*))?""")
_TAGGED = re.compile(rb"""<wgt\s[^<>]*?\bid\s*=\s*["']([^"'<>]*)["'][^<>]*>([^<]*)""")
_LAST_GROUP_END = re.compile(rb"</weightgroup>\s*</initrwgt>")
_COMPACT = re.compile(rb"<weights(?:\s[^<>]*)?>([^<]*)</weights>")
_OLD_VERSION = re.compile(rb"""(<LesHouchesEvents\s+version\s*=\s*["'])[12]\.0""")
_INIT = re.compile(rb"<init(?:\s[^<>]*)?>(?=[^<]*\d)")


class FileWeights:
    """Weights are tagged, `<wgt id=...>`, or compact: bare numbers in `<weights>`, known by their places."""

    def __init__(self, header: bytes, first_event: bytes) -> None:
        self._header = header
        tags, infos = (_names(pattern, header) for pattern in (_WEIGHT, _WEIGHT_INFO))
        compact = None if b"</rwgt>" in first_event else compact_weights(first_event)
        self.is_compact = compact is not None
        self._as_infos = self.is_compact and bool(infos)
        self.earlier = infos if self._as_infos else tags
        # Numbers that nothing declares need names, or readers would take the first for our weight.
        self._unnamed = [f"unnamed_{n + 1}" for n in range(len(self.earlier), len(compact or []))]
        self.earlier = self.earlier + self._unnamed
        self.taken = {*tags, *infos, *self._unnamed, *tagged_weights(first_event)}

    def header(self, weights: Sequence[WeightDeclaration], polynomial: Mapping[str, object] | None) -> bytes:
        """With the new weights, which are of one group."""
        texts = dict.fromkeys(self._unnamed, "") | {each.id: each.description for each in weights}
        pairs = [(quoted(name), escape(one_line(text))) for name, text in texts.items()]
        header = _OLD_VERSION.sub(rb"\g<1>3.0", self._header, count=1)  # or Pythia would not look for weights
        if polynomial:
            header = _with_section(header, _encoded([tagged(POLYNOMIAL_SECTION, json.dumps(polynomial))]))
        if self._as_infos:
            lines = _encoded([f"<weightinfo name={name}>{text}</weightinfo>" for name, text in pairs])
            return _inserted(header, header.rfind(b"</init>"), lines)
        tags = [f"<weight id={name}>{text}</weight>" for name, text in pairs]
        # Readers key groups by name, so a second pass over a file must not repeat the first one's.
        group = weights[0].group
        if group is None or re.search(rb"""<weightgroup\s[^<>]*["']%b["']""" % group.name.encode(), header):
            if (end := _LAST_GROUP_END.search(header)) and group and _is_last(group, header[: end.start()]):
                return _inserted(header, end.start(), _encoded(tags))
            group = WeightGroup(f"sigmakin_{weights[0].id}", "")
        lines = _encoded([group_opening(group), *tags, "</weightgroup>"])
        if (place := header.rfind(b"</initrwgt>")) >= 0:
            return _inserted(header, place, lines)
        return _with_section(header, b"<initrwgt>\n%b</initrwgt>\n" % lines)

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


def tagged_weights(event: bytes) -> dict[str, bytes]:
    return {name.decode(errors="replace").strip(): text for name, text in _TAGGED.findall(event)}


def _is_last(group: WeightGroup, header: bytes) -> bool:
    """Only the last group can grow, since some readers take an event's weights in the header's order."""
    return group.name.encode() in header[header.rfind(b"<weightgroup") :].partition(b">")[0]


def _with_section(header: bytes, section: bytes) -> bytes:
    if (place := header.rfind(b"</header>")) >= 0:
        return _inserted(header, place, section)
    if not (init := _INIT.search(header)):
        raise EventFileError("the file has a </init> but no <init>")
    return _inserted(header, init.start(), b"<header>\n%b</header>\n" % section)


def _names(pattern: re.Pattern[bytes], header: bytes) -> list[str]:
    """A weight that is declared twice is still one weight. Those without a name each count."""
    names = (name.decode(errors="replace").strip() for name in pattern.findall(header))
    return list(dict.fromkeys(name or f"unnamed_{place}" for place, name in enumerate(names, 1)))


def _encoded(lines: Sequence[str]) -> bytes:
    return "\n".join([*lines, ""]).encode("ascii", "xmlcharrefreplace")


def _inserted(header: bytes, place: int, text: bytes) -> bytes:
    return header[:place] + text + header[place:]
