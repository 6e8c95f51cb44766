"""Getting a code to a phone. Nothing is tried twice, as a second try might be a second SMS."""

import asyncio
import os
import time
from collections.abc import Mapping
from typing import Any, Literal

import aiohttp
import msgspec
from yarl import URL

from kiteline.accounts import aliyun
from kiteline.accounts.refusals import Why
from kiteline.config import Accounts, Aliyun, Webhook
from kiteline.kernel.errors import Code, KitelineError

Purpose = Literal["LOGIN", "REGISTER", "RESET_PWD"]

KEY_ID, KEY_SECRET = "ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET"
WEBHOOK_TOKEN = "SMS_WEBHOOK_TOKEN"
SECRETS = (KEY_ID, KEY_SECRET, WEBHOOK_TOKEN)

_SECONDS = 10
_FOR_THE_USER = {aliyun.TOO_OFTEN: Why.SENT_TOO_OFTEN, aliyun.NO_SUCH_NUMBER: Why.PHONE_INVALID}


class NotSent(KitelineError):
    """For the hub's owner. The user is told only `why`."""

    def __init__(self, message: str, remedy: str, why: Why = Why.SEND_FAILED) -> None:
        super().__init__(Code.UNAVAILABLE, message, remedy)
        self.why = why


class _Reply(msgspec.Struct, rename="pascal"):
    code: str
    message: str = ""


def check(settings: Accounts, secrets: Mapping[str, str]) -> str:
    """Returns where the codes go."""
    for name in (KEY_ID, KEY_SECRET) if settings.aliyun else ():
        if name not in secrets:
            remedy = f"Run: kiteline secrets set {name} --value-stdin"
            raise NotSent(f"There is no secret {name}.", remedy)
    sender = settings.aliyun or settings.webhook
    return str(URL(sender.url).origin()) if sender else "`kiteline accounts outbox`"


async def send(
    settings: Accounts, secrets: Mapping[str, str], phone: str, code: str, purpose: Purpose
) -> None:
    check(settings, secrets)
    if settings.aliyun:
        await _by_aliyun(settings.aliyun, secrets, phone, code, purpose)
    elif settings.webhook:
        message = {"phone": phone, "code": code, "codeType": purpose}
        await _by_webhook(settings.webhook, secrets.get(WEBHOOK_TOKEN), message)


async def _by_aliyun(
    settings: Aliyun, secrets: Mapping[str, str], phone: str, code: str, purpose: Purpose
) -> None:
    url = URL(settings.url)
    params = {
        "PhoneNumbers": phone,
        "SignName": settings.sign_name,
        "TemplateCode": settings.templates.get(purpose, settings.template),
        "TemplateParam": msgspec.json.encode({"code": code}).decode(),
    }
    facts = {
        "host": url.host_port_subcomponent or "",
        "x-acs-action": "SendSms",
        "x-acs-version": "2017-05-25",
        "x-acs-date": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "x-acs-signature-nonce": os.urandom(16).hex(),
    }
    query, headers = aliyun.signed(params, facts, secrets[KEY_ID], secrets[KEY_SECRET])
    target = URL(f"{url.origin()}/?{query}", encoded=True)
    status, body = await _post(target, headers, skip_auto_headers=["content-type"])
    try:
        reply = msgspec.json.decode(body, type=_Reply)
    except ValueError:
        raise NotSent(f"Aliyun answered {status}, with no code.", "Check its url.") from None
    if reply.code != "OK":
        said = reply.message[:200].replace(code, "…")  # It may quote the request.
        why = _FOR_THE_USER.get(reply.code, Why.SEND_FAILED)
        raise NotSent(f"Aliyun said {reply.code}: {said}", aliyun.remedy_for(reply.code), why)


async def _by_webhook(settings: Webhook, token: str | None, message: dict[str, str]) -> None:
    headers = {"authorization": f"Bearer {token}"} if token else {}
    status, _ = await _post(URL(settings.url), headers, json=message)
    if status not in range(200, 300):
        why = Why.SENT_TOO_OFTEN if status == 429 else Why.SEND_FAILED
        raise NotSent(f"The webhook answered {status}.", "See its own log.", why)


async def _post(url: URL, headers: dict[str, str], **options: Any) -> tuple[int, bytes]:
    try:
        async with (
            asyncio.timeout(_SECONDS),
            aiohttp.ClientSession(trust_env=True) as client,
            client.post(url, headers=headers, allow_redirects=False, **options) as response,
        ):
            return response.status, await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        message = f"{url.origin()} could not be reached ({type(error).__name__})."
        raise NotSent(message, "Check the url and the network.") from None
