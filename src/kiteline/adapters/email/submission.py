"""One SMTP connection, and what its failure means."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiosmtplib

from kiteline.adapters.email.servers import Login, Server
from kiteline.channels.interface import Later, Never, SignedOut

_OVER_QUOTA = "5.4.5"  # Gmail's daily limit has a permanent code, but passes.


@asynccontextmanager
async def submitting(
    server: Server, login: Login, tls: ssl.SSLContext | None, domain: str
) -> AsyncIterator[aiosmtplib.SMTP]:
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        local_hostname=domain,
        use_tls=server.security == "tls",
        start_tls=server.security == "starttls",
        tls_context=tls,
    )
    try:
        await client.connect()
        await client.ehlo()
        if client.supports_extension("auth"):  # A relay that trusts this machine offers none.
            await client.login(login.name, login.password)
        yield client
        with suppress(aiosmtplib.SMTPException, OSError):  # The mail has been taken already.
            await client.quit(timeout=5)
    except aiosmtplib.SMTPRecipientsRefused as refusal:
        raise _meaning(refusal.recipients[0], login) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _meaning(error, login) from None
    finally:
        client.close()


def _meaning(error: Exception, login: Login) -> Exception:
    if not isinstance(error, aiosmtplib.SMTPResponseException):
        return Later(f"The SMTP server failed: {str(error).replace(login.password, '…')[:300]}")
    said = f"{error.code} {error.message}".replace(login.password, "…")[:300]
    if error.code < 500 or error.message.startswith(_OVER_QUOTA):
        return Later(f"The SMTP server answered: {said}")
    if isinstance(error, aiosmtplib.SMTPAuthenticationError) or error.code == 530:
        return SignedOut(
            f"The SMTP server refused the login ({error.code}). "
            "Check EMAIL_PASSWORD, EMAIL_USERNAME and EMAIL_SMTP."
        )
    if isinstance(error, aiosmtplib.SMTPSenderRefused) and error.code != 552:  # 552: too large
        return SignedOut(f"The SMTP server will not send from EMAIL_ADDRESS: {said}")
    if isinstance(error, aiosmtplib.SMTPConnectResponseError | aiosmtplib.SMTPHeloError):
        return Later(f"The SMTP server answered: {said}")
    return Never(f"The SMTP server refused the mail: {said}")
