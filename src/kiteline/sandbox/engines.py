"""The one interface to what makes sandboxes: bubblewrap, a container engine, or nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kiteline.sandbox import bubblewrap, containers
from kiteline.sandbox.plan import Container, Launch, Mount, Plan


def launch(
    plan: Plan, mounts: Sequence[Mount], env: Mapping[str, str], folder: Path, runner: str
) -> Launch:
    """`mounts` are those of the workspace, and `folder` is for the engine's own files."""
    if plan.container:
        return containers.launch(plan, mounts, env, folder, runner)
    if plan.isolated:
        return bubblewrap.launch(plan, mounts, env, runner)
    return Launch([], env, lambda: None)


def reader(container: Container | None, folders: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """For a program that is to see these folders and change none: its prefix, and variables."""
    mounts = [Mount(folder, folder) for folder in folders]
    if container:
        return containers.run(container, mounts), container.env
    return bubblewrap.bare(mounts), {}


def reap(plan: Plan, runner: str) -> None:
    """Clear away what a runner has left. It blocks."""
    if plan.container:
        containers.reap(plan.container, runner)
    elif plan.isolated:
        bubblewrap.reap(runner)
