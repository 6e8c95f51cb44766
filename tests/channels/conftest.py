import importlib

import pytest

KINDS = ("matrix", "email", "telegram", "slack", "discord")


@pytest.fixture(params=KINDS)
def platform(request, tmp_path_factory):
    """Name it before `kiteline`, so that it outlives the hub."""
    module = importlib.import_module(f"tests.channels.platforms.{request.param}")
    started = module.start(request, tmp_path_factory)
    yield started
    started.close()
