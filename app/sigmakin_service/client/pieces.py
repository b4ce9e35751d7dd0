"""Sends a large batch in pieces, so that no request or reply is past a service's limits."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sigmakin.api.results import Outcome, Request
from sigmakin.api.rows import JoinedRows
from sigmakin_service.errors import TooLargeError

IN_FLIGHT = 3  # one batch on the wire, one on the device, and one being made ready
PIECE_BYTES = 32 << 20  # of a request and its reply together
_GUESSED_OUTPUT_ENTRIES = 256


def in_pieces(request: Request, ask: Callable[[Request], Outcome]) -> Outcome:
    """What one call would give, for a request whose result has a row for each of its rows."""
    if request.momenta.nbytes + 8 * len(request.momenta) * _guessed_entries(request) <= PIECE_BYTES // 8:
        with contextlib.suppress(TooLargeError):  # the usual small batch, in less time
            return ask(request)
    return _Pieces(request, ask).result()


class _Pieces:
    def __init__(self, request: Request, ask: Callable[[Request], Outcome]) -> None:
        self._request, self._ask, self._events = request, ask, len(request.momenta)
        self._sent_bytes = request.momenta.nbytes + sum(own.nbytes for own in request.columns.values())
        self._most_rows = self._events  # lowered when the service finds a piece too large

    def result(self) -> Outcome:
        first, rows = self._ask_from(0, self._rows_within_limit(8 * _guessed_entries(self._request)))
        if rows >= self._events:
            return first
        step = self._rows_within_limit(sum(own.nbytes for own in first.columns().values()) / rows)
        joined = JoinedRows(first, self._events)
        del first

        def fill(start: int) -> None:
            stop = min(start + step, self._events)
            while start < stop:
                part, taken = self._ask_from(start, stop - start)
                joined.put(start, part)
                start += taken

        senders = ThreadPoolExecutor(IN_FLIGHT)
        try:
            list(
                senders.map(fill, range(rows, self._events, step))
            )  # in order, so the first bad row is named
        finally:
            senders.shutdown(cancel_futures=True)
        return joined.whole()

    def _rows_within_limit(self, reply_row_bytes: float) -> int:
        row_bytes = self._sent_bytes / max(self._events, 1) + reply_row_bytes
        return min(max(int(PIECE_BYTES / row_bytes), 1), self._most_rows)

    def _ask_from(self, start: int, rows: int) -> tuple[Outcome, int]:
        """The result for so many rows, or for fewer, and their number."""
        while True:
            rows = min(rows, self._most_rows)
            try:
                whole = rows == self._events
                return self._ask(self._request if whole else self._request.rows(start, start + rows)), rows
            except TooLargeError:
                if rows <= 1:
                    raise
                self._most_rows = min(self._most_rows, rows // 2)


def _guessed_entries(request: Request) -> int:
    """In a row of the reply. The first piece then shows how many there are."""
    names = len(request.names)
    terms = (names + 1) * (names + 2) // 2 if request.verb == "polynomial" else names + 1
    return terms + len(request.points) + _GUESSED_OUTPUT_ENTRIES * len(request.all_outputs)
