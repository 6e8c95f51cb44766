"""Hashing passwords, off the loop and one at a time, so that a flood takes one core at most."""

import asyncio
import functools
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from kiteline.accounts.refusals import Refused, Why

if TYPE_CHECKING:
    from argon2 import PasswordHasher

_WORKER = ThreadPoolExecutor(1)


def check(password: str) -> None:
    if not 8 <= len(password) <= 256:
        raise Refused(Why.PASSWORD_WEAK)


async def hashed(password: str) -> str:
    return await asyncio.wrap_future(_WORKER.submit(_hasher().hash, _normal(password)))


async def matches(stored: str | None, password: str) -> bool:
    """It takes as long for someone who has none."""
    from argon2.exceptions import VerificationError

    if stored is None:
        await hashed(password)
        return False
    try:
        return await asyncio.wrap_future(
            _WORKER.submit(_hasher().verify, stored, _normal(password))
        )
    except VerificationError:
        return False


def _normal(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


@functools.cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    return PasswordHasher(parallelism=1)
