"""The library's errors as the hub's."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
from slack_sdk.errors import SlackApiError

from kiteline.channels.interface import Later, Never, SignedOut

_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_PASSING = {
    "fatal_error",
    "internal_error",
    "message_limit_exceeded",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
}


class Refused(Never):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack: {code}")
        self.code = code


@contextmanager
def translated(token: str = "SLACK_BOT_TOKEN") -> Iterator[None]:
    """`token` names the setting that the call uses."""
    try:
        yield
    except SlackApiError as failure:
        raise _translate(failure, token) from None
    except (aiohttp.ClientError, ConnectionError, TimeoutError) as failure:
        raise Later(f"Slack cannot be reached: {str(failure) or 'no answer in time'}") from None


def _translate(failure: SlackApiError, token: str) -> Exception:
    response = failure.response
    body = getattr(response, "data", None)  # It has none if the answer was broken.
    code = body.get("error") if isinstance(body, dict) else None
    if code in _BAD_TOKEN or (code == "missing_scope" and token == "SLACK_APP_TOKEN"):
        return SignedOut(f"Slack refused {token} ({code}). Get a new one from the app's settings.")
    if code and code not in _PASSING and response.status_code == 200:
        return Refused(code)
    wait = response.headers.get("Retry-After", "")
    return Later(f"Slack: {code or 'no proper answer'}", int(wait) if wait.isdecimal() else None)
