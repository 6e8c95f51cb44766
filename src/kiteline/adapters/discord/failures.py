"""The library's errors as the hub's three."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord

from kiteline.channels.interface import Later, Never, SignedOut

BAD_TOKEN = (
    "Discord refuses DISCORD_BOT_TOKEN. Reset the token on the application's Bot page at "
    "https://discord.com/developers/applications, and give the new one."
)
NO_INTENT = (
    "The bot may not read messages. Turn on Message Content Intent on the application's Bot page "
    "at https://discord.com/developers/applications."
)

UNKNOWN_CHANNEL = 10003
NO_REPLY_WITHOUT_HISTORY = 160002
THREAD_EXISTS = 160004

# Slow mode, direct chats opened too fast, sending suspended, and too many active threads.
_PASSING = (20016, 40003, 40004, 160006)
_CLOSE_CODES = {4004: BAD_TOKEN, 4014: NO_INTENT}


@contextmanager
def translated() -> Iterator[None]:
    """The cause is left off, since aiohttp's errors can hold the headers, and so the token."""
    try:
        yield
    except discord.LoginFailure:
        raise SignedOut(BAD_TOKEN) from None
    except discord.RateLimited as error:
        raise Later("Discord asks for a pause.", error.retry_after) from None
    except discord.HTTPException as error:
        raise _refusal(error) from None
    except discord.ConnectionClosed as error:
        if fix := _CLOSE_CODES.get(error.code):
            raise SignedOut(fix) from None
        raise Later(f"Discord closed the connection with code {error.code}.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Later(f"Discord cannot be reached ({type(error).__name__}).") from None


def _refusal(error: discord.HTTPException) -> Exception:
    if error.status == 401:
        return SignedOut(BAD_TOKEN)
    reason = f"Discord answered {error.status}"
    if error.code:  # Without one, the text is a page from a proxy.
        reason += f", code {error.code}: {error.text}"
    is_final = error.status == 413 or (error.status in (400, 403, 404) and error.code)
    if is_final and error.code not in _PASSING:
        return Never(reason)
    wait = error.response.headers.get("Retry-After", "")
    return Later(reason, float(wait) if wait.isdecimal() else None)
