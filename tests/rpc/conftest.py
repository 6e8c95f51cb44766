import shutil
import subprocess

import pytest

from tests.support.bench import ROOT, fill, free_port

# Its methods do whatever a test needs of a module.
WORKER = """
import asyncio, os, subprocess, time
from pathlib import Path
from kiteline.module import Module

module, heard = Module(), []

@module.method(role="viewer")
async def echo(value=None):
    return value

@module.method()
async def wait(mark: str):
    Path(mark).write_text("begun")
    try:
        await asyncio.Event().wait()
    finally:
        Path(mark).write_text("cancelled")

@module.method(role="admin")
async def freeze():
    time.sleep(3600)

@module.method()
def shell(command: str):
    return subprocess.getoutput(command)

@module.method()
async def relay(method: str, params=None):
    return await module.call(method, params)

@module.method()
async def emit(event: str, count: int = 1, size: int = 0, role="viewer"):
    for start in range(0, count, 100):
        numbers = range(start, min(count, start + 100))
        await asyncio.gather(*(module.emit(event, [n, "x" * size], role=role) for n in numbers))

@module.method()
async def fail():
    raise ValueError("a private detail")

@module.method()
async def recall():
    return heard

@module.on("other.*", "auth.*")
async def hear(event):
    heard.append(event.event)

module.run()
"""


@pytest.fixture
def install(kiteline):
    def module(name="worker", settings="", *, source=WORKER, start=True):
        folder = kiteline.state / "modules" / name
        fill(
            folder,
            {"module.toml": f'command = ["python", "main.py"]\n{settings}', "main.py": source},
        )
        if start:
            kiteline("modules", "start", name)
        return folder

    return module


@pytest.fixture
def dataclaw(kiteline):
    shutil.copytree(ROOT / "examples/modules/dataclaw", kiteline.state / "modules/dataclaw")
    kiteline("modules", "start", "dataclaw")


@pytest.fixture
def afar(kiteline):
    """Gives the hub a remote listener with TLS, on loopback. Returns its certificate's path."""
    certificate, key = kiteline.folder / "hub.pem", kiteline.folder / "hub.key"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    making = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject]
    subprocess.run([*making, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    kiteline.configure(
        f'remote = {{ listen = "127.0.0.1:{free_port()}", hosts = ["localhost"], '
        f'certificate = "{certificate}", key = "{key}", origins = ["https://app.example"] }}'
    )
    return certificate
