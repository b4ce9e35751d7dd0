"""The tagged sections of a banner. MadGraph's banners are not valid XML, so no XML parser reads them."""

import re
from xml.sax.saxutils import unescape

from sigmakin.errors import InputError

MAX_HEADER_BYTES = 1 << 26


def section(banner: str, tag: str) -> str | None:
    """The text between the tags. A comment that mentions a tag does not open it."""
    start = re.search(rf"(?:^|>)[ \t]*<{tag}(?:\s[^<>]*)?>", banner, re.IGNORECASE | re.MULTILINE)
    if not start:
        return None
    end = re.compile(rf"</{tag}>", re.IGNORECASE).search(banner, start.end())
    if not end:
        raise InputError(f"the header's <{tag}> has no </{tag}>")
    return unescape(banner[start.end() : end.start()].replace("<![CDATA[", "").replace("]]>", "")).strip()
