"""Errors as RFC 9457 problem replies. This is the one place that maps them to HTTP statuses."""

import json
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from sigmakin.errors import DeviceError, DeviceMemoryError, InputError, SigmakinError
from sigmakin_service import errors
from sigmakin_service.server import logs

MEDIA_TYPE = "application/problem+json"
_MAX_DETAIL = 4000
_STATUSES: dict[type, int] = {
    errors.NotHttpError: 400,
    errors.NotArrowError: 400,
    errors.UnauthorizedError: 401,
    errors.UnknownBridgeError: 404,
    errors.UnknownScreenError: 404,
    errors.UploadTimeoutError: 408,
    errors.TooLargeError: 413,
    InputError: 422,
    errors.OverloadedError: 429,
    errors.UnavailableError: 503,
    DeviceMemoryError: 503,
    DeviceError: 503,
}
# Python's phrases for these two differ between its versions.
_TITLES = {status.value: status.phrase for status in HTTPStatus} | {
    413: "Content Too Large",
    422: "Unprocessable Content",
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def problem_reply(error: Exception, path: str) -> Response:
    """The reply for a failed request, which is also logged."""
    if isinstance(error, RequestValidationError):
        error = invalid_fields(error.errors(), skip=1)
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        detail = f"{error.detail}: {path}; /docs and /openapi.json list the endpoints"
    else:
        status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)
        headers = _HEADERS.get(status)
        detail = (
            str(error) if isinstance(error, SigmakinError) else "an internal error; the log has its cause"
        )
    detail = detail[:_MAX_DETAIL]
    if status == 500:
        logs.log(logging.ERROR, "request failed", error, path=path, status=status)
    else:
        logs.log(logging.INFO, "request refused", path=path[:200], status=status, detail=detail)
    name = type(error).__name__ if isinstance(error, SigmakinError) else "ServiceError"
    return Response(json.dumps(problem(status, detail, name)), status, headers, MEDIA_TYPE)


def problem(status: int, detail: str, name: str) -> dict[str, Any]:
    standard = {"type": "about:blank", "title": _TITLES[status], "status": status, "detail": detail}
    return {**standard, "error": name, "request_id": logs.request_id.get()}


def invalid_fields(faults: Sequence[Mapping[str, Any]], skip: int = 0) -> InputError:
    """pydantic's findings as one sentence. `skip` drops FastAPI's "body" or "query" from a field's name."""
    sentences = []
    for fault in faults[:5]:
        name = ".".join(str(part)[:80] for part in fault["loc"][skip:])
        if fault["type"] == "json_invalid":
            sentences.append(
                f"not valid JSON: {fault['ctx']['error']} {name and f'at character {name}'}".strip()
            )
        elif fault["type"] == "unknown_name":
            sentences.append(f"{name}: {fault['msg']}" if name else fault["msg"])
        elif not name:
            sentences.append("expected a JSON object, sent with Content-Type: application/json")
        else:
            sentences.append(f"{name}: {fault['msg']}")
    return InputError("; ".join(sentences))
