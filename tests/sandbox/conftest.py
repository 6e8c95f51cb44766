import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import site
from tests.support.bench import KITELINE, ROOT

IMAGE = "localhost/kiteline-test:1"
PODMAN = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
CONTAINERS = f'[containers]\nimage = "{IMAGE}"\ncommand = {json.dumps(PODMAN)}\n'
NOBODY = 60123  # a user with no files and no rights


def start_hub(kiteline, authority, *, as_nobody=False):
    """In a mount namespace in which the sites' names lead to loopback, and no others are known."""
    names = kiteline.folder / "hosts"
    names.write_text(f"127.0.0.1 localhost\n{site.ADDRESS} {' '.join(site.NAMES)}\n")
    (switch := kiteline.folder / "nsswitch.conf").write_text("passwd: files\nhosts: files\n")
    command = ["bwrap", "--dev-bind", "/", "/"]
    command += ["--ro-bind", names, "/etc/hosts", "--ro-bind", switch, "/etc/nsswitch.conf"]
    if as_nobody:
        command += _opening_the_way(kiteline.folder, ROOT, sys.prefix, sys.base_prefix)
        command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        kiteline.before_each = lambda: _give_away(kiteline.folder)
        kiteline.before_each()
    kiteline.env["SSL_CERT_FILE"] = str(authority.file)
    subprocess.run(
        [*command, KITELINE, "status"],
        env=kiteline.env,
        check=True,
        cwd="/",
        stdout=subprocess.DEVNULL,
    )


def _opening_the_way(*folders):
    """To folders that lie in others which only root may enter."""
    options, folders = [], sorted(map(Path, folders))
    closed = {up for folder in folders for up in folder.parents if not up.stat().st_mode & 0o001}
    for folder in sorted(closed):
        options += ["--perms", "0755", "--tmpfs", folder]
    for folder in folders:
        for up in reversed(folder.parents[:-1]):
            options += ["--perms", "0755", "--dir", up] if closed.intersection(up.parents) else []
        options += ["--bind", folder, folder]
    return options


def _give_away(folder):
    owner = f"{NOBODY}:{NOBODY}"
    subprocess.run(["chown", "-Rhf", "--from=0", owner, folder], check=False)


@pytest.fixture(params=["bubblewrap", "podman", "bubblewrap as another user"])
def kind(request, kiteline, authority):
    """Starts a hub with one kind of sandbox. `kiteline.configure` then keeps to that kind."""
    if request.param == "podman":
        kiteline.always = 'sandbox = "podman"\n', CONTAINERS
        # Where Podman keeps the images of a user who is not root.
        kiteline.env["XDG_DATA_HOME"] = os.path.expanduser("~/.local/share")
        kiteline.env["XDG_RUNTIME_DIR"] = os.environ.get("XDG_RUNTIME_DIR", "/run")
        kiteline.configure()
    as_nobody = "another" in request.param and os.geteuid() == 0
    start_hub(kiteline, authority, as_nobody=as_nobody)
    yield request.param
    kiteline("stop")
    if request.param == "podman":
        assert containers(kiteline) == []


def containers(kiteline):
    """Those that have this user's files."""
    listing = subprocess.check_output([*PODMAN, "ps", "--all", "--format=json"])
    return [c["Id"] for c in json.loads(listing) if str(kiteline.home) in (c["Mounts"] or ())]


@pytest.fixture
def online(kiteline, authority):
    """A hub that may dial the sites' address. It still asks about each name."""
    kiteline.always = f'hosts = ["{site.ADDRESS}"]\n', ""
    kiteline.configure()
    start_hub(kiteline, authority)


@pytest.fixture
def sites(authority):
    with ExitStack() as servers:

        def start(*, tls=True, **options):
            names = (*site.NAMES, site.ADDRESS, "localhost")
            server = site.Site(authority.context(*names) if tls else None, **options)
            servers.callback(server.close)
            return server

        yield start
