"""Logs as JSON lines on standard error."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

logger = logging.getLogger("sigmakin")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def log(level: int, message: str, error: BaseException | None = None, **fields: object) -> None:
    logger.log(level, message, exc_info=error, extra={"fields": {"request_id": request_id.get(), **fields}})


class JsonFormatter(logging.Formatter):
    def __init__(self, secret: str | None) -> None:
        super().__init__()
        self._secret = secret

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: self._redacted(value) for key, value in entry.items() if value is not None})

    def _redacted(self, value: object) -> object:
        """Headers are never logged, but a client may put its token in a path or a process by mistake."""
        return value.replace(self._secret, "[token]") if self._secret and isinstance(value, str) else value


def log_to_stderr(level: str, secret: str | None) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(secret))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(level.upper())
