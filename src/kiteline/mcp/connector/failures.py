"""What went wrong with a server, from the many ways in which the SDK says so."""

import os
from typing import Any

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthUnavailableError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import INTERNAL_ERROR

from kiteline.mcp.connector.job import Job
from kiteline.mcp.protocol import Failed, Failure

_MAX_DETAIL = 4000


def explain(error: BaseException, job: Job) -> Failure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    status, detail = job.refusal, str(error)[:_MAX_DETAIL] or type(error).__name__
    http = f"HTTP {status}: {job.refusal_text[:300]}".removesuffix(": ")
    match error:
        case Failed():
            return error.failure
        case AuthorizationRequiredError() if status:
            return Failure("auth", f"{detail} ({http})", status=status)
        case OAuthError():
            kind: Any = "refused" if isinstance(error, OAuthUnavailableError) else "auth"
            return Failure(
                kind, ": ".join(filter(None, (detail, error.description))), status=status
            )
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | OSError():
            return Failure("unreachable", _system_cause(error) or detail)
        case _ if status in (401, 403):
            return Failure("auth", http, status=status)
        case ConnectionClosedError() | httpx2.RequestError():
            return Failure("closed", detail, status=status)
        case MCPError() if not (status and error.code == INTERNAL_ERROR and "an error" in detail):
            sent = error.error.model_dump(mode="json", exclude_none=True)
            return Failure("refused", detail, status=status, error=sent)
    return Failure("refused", http if status else detail, status=status)


def _system_cause(error: BaseException | None) -> str | None:
    while error:
        if isinstance(error, ConnectionError | FileNotFoundError) and error.errno:
            return ": ".join(filter(None, (os.strerror(error.errno), error.filename)))
        group = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        error = next(iter(group), None) or error.__cause__ or error.__context__
    return None
