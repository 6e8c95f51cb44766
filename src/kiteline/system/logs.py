"""The hub's log: one JSON object on each line, with whatever looks like a credential blanked."""

import logging
import re
from datetime import UTC, datetime

import msgspec

from kiteline.kernel.redaction import REDACTED, Redactor

_CREDENTIAL = re.compile(
    r"\b(?:k[tm]_[0-9a-f]{16,}|sk-[\w-]{8,}|[0-9a-f]{64})\b"
    r"|(?:(?<=bearer )|(?<=token=)|(?<=key=))[^\s&'\"]+",
    re.IGNORECASE,
)


class JsonLines(logging.Formatter):
    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        texts = {"message": record.getMessage()}
        if record.exc_info:
            texts["exception"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **{name: _safe(text) for name, text in texts.items()},
            **getattr(record, "facts", {}),
        }
        return msgspec.json.encode(self._redactor.blank(line)).decode()


def configure(redactor: Redactor) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(redactor))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("kiteline").setLevel(logging.INFO)
    # It would log each malformed request, with its headers, and anyone can send those.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)


def _is_our_fault(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not type(error).__module__.startswith("aiohttp.http_exceptions")


def _safe(text: str) -> str:
    return _CREDENTIAL.sub(REDACTED, text.encode(errors="replace").decode())
