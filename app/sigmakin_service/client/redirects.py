"""What a reply asks the client to do next: go elsewhere, or wait (RFC 9110, sections 15.4 and 10.2.3)."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote, urljoin, urlsplit, urlunsplit

from sigmakin.errors import InputError
from sigmakin_service.client.connection import Address, Reply
from sigmakin_service.errors import ServiceError

REDIRECTS = (301, 302, 303, 307, 308)
MOST_REDIRECTS = 5
_KEEP_METHOD = (307, 308)  # after the others, a POST would go on without its body
_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="


def redirected(reply: Reply, method: str, origin: Address, target: str) -> tuple[Address, str]:
    """The origin, and the path with its query, to which the same request goes next."""
    here = f"{'https' if origin.encrypted else 'http'}://{origin.authority}"
    location = quote(reply.headers.get(b"location", b""), _URL_PUNCTUATION)
    refusal = f"{here} redirects to {location[:200]!r} with status {reply.status}"
    if method != "GET" and reply.status not in _KEEP_METHOD:
        raise ServiceError(f"{refusal}, which drops the request's body; give the service's own URL")
    try:
        scheme, host, path, query, _ = urlsplit(urljoin(here + target, location))
        there = origin if f"{scheme}://{host}" == here else Address.parse(f"{scheme}://{host}")
    except (InputError, ValueError):
        there = None
    if not location or there is None or there.unix_socket != origin.unix_socket:
        raise ServiceError(f"{refusal}, which cannot be followed")
    if origin.encrypted and not there.encrypted:
        raise ServiceError(f"{refusal}, which would give up encryption")
    return there, urlunsplit(("", "", path or "/", query, ""))


def retry_after(reply: Reply) -> float:
    """The seconds that the reply asks for, as a number or as a date; 0 if it asks for none."""
    asked = reply.header(b"retry-after")
    if asked.isdecimal():
        return float(asked)
    if not (then := _date(asked)):
        return 0.0
    now = _date(reply.header(b"date")) or datetime.now(UTC)  # the two hosts' clocks may differ
    return max((then - now).total_seconds(), 0.0)


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
