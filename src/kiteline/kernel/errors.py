"""The one error that crosses every door."""

from enum import StrEnum


class Code(StrEnum):
    ARTIFACT_MISSING = "ARTIFACT_MISSING"
    AUTH_REQUIRED = "AUTH_REQUIRED"
    BAD_CONFIG = "BAD_CONFIG"
    BAD_PARAMS = "BAD_PARAMS"
    COMMAND_FAILED = "COMMAND_FAILED"
    CONFLICT = "CONFLICT"
    CWD_NOT_ALLOWED = "CWD_NOT_ALLOWED"
    FORBIDDEN = "FORBIDDEN"
    INPUT_REQUIRED = "INPUT_REQUIRED"
    INTERNAL = "INTERNAL"
    LIMIT = "LIMIT"
    NOT_FOUND = "NOT_FOUND"
    NOT_RUNNING = "NOT_RUNNING"
    NOT_SIGNED_IN = "NOT_SIGNED_IN"
    OUT_OF_CREDIT = "OUT_OF_CREDIT"
    TIMEOUT = "TIMEOUT"
    TOKEN_EXPIRED = "TOKEN_EXPIRED"
    UNAUTHORIZED = "UNAUTHORIZED"
    UNAVAILABLE = "UNAVAILABLE"
    UNENFORCEABLE = "UNENFORCEABLE"
    UNKNOWN_METHOD = "UNKNOWN_METHOD"
    UNSUPPORTED_VERSION = "UNSUPPORTED_VERSION"


class KitelineError(Exception):
    """A failure that its reader can act on: what went wrong, and what to do about it."""

    def __init__(self, code: Code, message: str, remedy: str, /, **details: object) -> None:
        super().__init__(f"{message} {remedy}")
        self.code = code
        self.message = message
        self.remedy = remedy
        self.details = details
