"""The library's errors as the hub's. The token is in every URL, so it is cut from all they say."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from telegram import error

from kiteline.channels.interface import Later, Never, SignedOut

_TOKEN = re.compile(r"bot\d+(?::|%3A)[\w-]+")


def keep_tokens_out_of_logs() -> None:
    for name in ("telegram.Bot", "telegram.request.BaseRequest"):
        logging.getLogger(name).addFilter(_redact)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except error.TelegramError as failure:
        raise _translate(failure) from None


def _translate(failure: error.TelegramError) -> Exception:
    reason = f"Telegram: {_without_token(failure.message)[:300]}"
    match failure:
        case error.RetryAfter(retry_after=wait):
            return Later(reason, wait.total_seconds() if isinstance(wait, timedelta) else wait)
        case error.InvalidToken():
            return SignedOut(
                "Telegram refused TELEGRAM_BOT_TOKEN. Ask @BotFather for the bot's token, "
                "and check TELEGRAM_API_URL if you have set it."
            )
        case error.Conflict() if "webhook" in reason.lower():
            return SignedOut(
                "The bot of TELEGRAM_BOT_TOKEN delivers to a webhook, so it cannot be polled. "
                "Remove that with the Bot API's deleteWebhook, or make another bot."
            )
        case error.BadRequest() | error.Forbidden() | error.ChatMigrated():
            return Never(reason)
    return Later(reason)


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = _without_token(record.getMessage()), None
    return True


def _without_token(text: str) -> str:
    return _TOKEN.sub("bot<token>", text)
