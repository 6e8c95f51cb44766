"""Connecting to a host for a sandbox.

A name is resolved once, and the address that is judged is the address that is dialled. So a name
that leads to a private address gets nowhere, however its answers change.
"""

import asyncio
import base64
import ipaddress
import os
import socket
import urllib.request
from collections.abc import Sequence
from contextlib import suppress

import aiohappyeyeballs
from yarl import URL

from kiteline.kernel import hosts
from kiteline.kernel.hosts import Address, Host, Rule

_PATIENCE = 30
_MAX_ANSWER = 16 << 10


class Refused(Exception):
    """Says why a sandbox may not have this host."""


class Unreachable(Exception):
    """Says why the host did not answer."""


def private(address: Address, port: int) -> Refused:
    named = Host(str(address), port)
    return Refused(f"{address} is a private address, which takes --allow 'net({named})'")


async def dial(host: Host, rules: Sequence[Rule]) -> socket.socket:
    """`rules` name the private addresses that it may have."""
    try:
        async with asyncio.timeout(_PATIENCE):
            if proxy := _onward_proxy(host):
                return await _through(proxy, host)
            addresses = await _resolve(host)
            allowed = [
                address
                for address in addresses
                if any(rule.names(address, host.port) for rule in rules) or not is_private(address)
            ]
            if not allowed:
                raise private(addresses[0], host.port)
            return await _connect(allowed, host.port)
    except TimeoutError:
        raise Unreachable("it did not answer in time") from None
    except socket.gaierror:
        raise Unreachable("its name was not found") from None
    except OSError as error:
        raise Unreachable(os.strerror(error.errno) if error.errno else str(error)) from None


async def _resolve(host: Host) -> list[Address]:
    if host.literals:
        return list(host.literals)
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    return [ipaddress.ip_address(entry[4][0]) for entry in found]


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def is_private(address: Address) -> bool:
    return not hosts.is_public(address) or _is_this_machine(address)


def _is_this_machine(address: Address) -> bool:
    """Its public address leads behind its firewall. Connecting for UDP sends nothing."""
    try:
        with socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 9))
            return ipaddress.ip_address(probe.getsockname()[0]) == address
    except OSError:
        return False


async def _connect(addresses: Sequence[Address], port: int) -> socket.socket:
    entries = [(_family(a), socket.SOCK_STREAM, 0, "", (str(a), port)) for a in addresses]
    line = await aiohappyeyeballs.start_connection(entries, happy_eyeballs_delay=0.25)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return line


def _onward_proxy(host: Host) -> URL | None:
    """The proxy that the hub itself was told to use. It is the one to resolve the name."""
    proxies = urllib.request.getproxies_environment()
    named = proxies.get("http" if host.port == 80 else "https")
    is_near = any(map(is_private, host.literals))
    if not named or is_near or urllib.request.proxy_bypass_environment(str(host), proxies):  # type: ignore[attr-defined]
        return None
    with suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.host and proxy.port:
            return proxy
    raise Unreachable("the hub's own proxy has to be an http:// URL")


async def _through(proxy: URL, host: Host) -> socket.socket:
    assert proxy.host
    assert proxy.port
    request = f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n"
    if proxy.user:
        login = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
        request += f"Proxy-Authorization: Basic {login}\r\n"
    loop = asyncio.get_running_loop()
    line = await _connect(await _resolve(Host(proxy.host, proxy.port)), proxy.port)
    try:
        await loop.sock_sendall(line, f"{request}\r\n".encode())
        answer = b""
        while not answer.endswith(b"\r\n\r\n") and len(answer) < _MAX_ANSWER:
            if not (byte := await loop.sock_recv(line, 1)):  # What follows is the host's.
                break
            answer += byte
        status = answer.partition(b" ")[2][:3]
        if not status.startswith(b"2"):
            raise Unreachable(f"the hub's own proxy answered {status.decode('latin-1')!r}")
    except BaseException:
        line.close()
        raise
    return line
