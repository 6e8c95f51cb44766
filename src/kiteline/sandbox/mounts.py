"""The mounts that people ask for, judged by the allow list in the settings."""

import os
from collections.abc import Iterable, Sequence

from kiteline.kernel.errors import Code, KitelineError
from kiteline.sandbox import visibility
from kiteline.sandbox.plan import SYSTEM_FOLDERS, Mount, is_within
from kiteline.sandbox.visibility import Bounds

_WRITABLE = ":rw"


def parse(text: str) -> Mount:
    """`PATH`, `PATH:ro` or `PATH:rw`. Links are resolved in its source."""
    path = os.path.normpath(os.path.expanduser(text.removesuffix(_WRITABLE).removesuffix(":ro")))
    return Mount(os.path.realpath(path), path, text.endswith(_WRITABLE))


def stated(texts: Iterable[str], bounds: Bounds) -> list[str]:
    """Of the mounts in the settings, the read-only ones. Their being there allows them."""
    found = [mount for mount in map(parse, texts) if not mount.writable]
    for mount in found:
        _check_links(mount, bounds)
        _check_credentials(mount, bounds)
    return [mount.target for mount in found]


def wants_writing(text: str) -> bool:
    return text.endswith(_WRITABLE)


def allowed(
    texts: Iterable[str], roots: Sequence[str], workspace: str, bounds: Bounds, *, read_only: bool
) -> list[Mount]:
    """Each is writable only if both it and the innermost root that holds it say so."""
    known = sorted(map(parse, roots), key=lambda root: (-len(root.source), root.writable))
    found = []
    for mount in map(parse, texts):
        real = mount.source
        root = next((root for root in known if is_within(real, root.source)), None)
        if root is None or not os.path.isabs(mount.target):
            listed = ", ".join(root.target for root in known) or "there are none"
            raise _refusal(mount, f"is outside mount_roots ({listed})", "Add it in config.toml.")
        _check_links(root, bounds)
        _check_credentials(mount, bounds)
        if not (os.path.isdir(real) or os.path.isfile(real)):
            raise _refusal(mount, "is not a file or a folder", "Check the path.")
        if is_within(real, workspace):
            continue  # It is there already, on the workspace's terms.
        if reason := visibility.objection(real, bounds, writing=mount.writable):
            raise _refusal(mount, reason, "Mount a narrower folder.")
        if mount.writable:
            _check_writing(mount, root, known, workspace)
        writable = mount.writable and not read_only
        found.append(Mount(real, real, writable))
        # Also by the name that it was given, unless the sandbox has the links on that way.
        if not any(is_within(mount.target, f) for f in (real, workspace, *SYSTEM_FOLDERS)):
            found.append(Mount(real, mount.target, writable))
    return found


def _check_writing(mount: Mount, root: Mount, roots: Sequence[Mount], workspace: str) -> None:
    inner = (other for other in roots if is_within(other.source, mount.source))
    if closed := next((other for other in (root, *inner) if not other.writable), None):
        remedy = f'Leave out :rw, or write "{closed.target}:rw" in mount_roots.'
        raise _refusal(mount, f"cannot be written, as {closed.target} is read-only", remedy)
    if is_within(workspace, mount.source):
        raise _refusal(
            mount, "contains the workspace", "Mount it read-only, or a folder beside it."
        )


def _check_links(mount: Mount, bounds: Bounds) -> None:
    if bounds.resolve(mount.target) is None:
        remedy = "If you made that link, name its real path in config.toml."
        raise _refusal(mount, "passes a link that an agent could have made", remedy)


def _check_credentials(mount: Mount, bounds: Bounds) -> None:
    if any(visibility.is_credential(path, bounds) for path in (mount.source, mount.target)):
        remedy = "Store the token with `kiteline secrets set`, which keeps it out of the sandbox."
        raise _refusal(mount, "holds credentials", remedy)


def _refusal(mount: Mount, reason: str, remedy: str) -> KitelineError:
    name = mount.target + f", which leads to {mount.source}," * (mount.source != mount.target)
    return KitelineError(Code.FORBIDDEN, f"The mount {name} {reason}.", remedy)
