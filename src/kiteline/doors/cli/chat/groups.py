"""`kiteline groups`."""

import click
import msgspec

from kiteline.chat.groups import Group, Groups, Listing
from kiteline.doors.cli import text
from kiteline.doors.cli.building import group, plain


def commands() -> click.Group:
    name, label = click.Argument(["name"]), click.Argument(["label"])
    return group(
        "groups",
        "Agent groups: named agents for chats, each with its folder, instructions and memory.",
        plain("set", Groups.set_group, _group, name),
        plain("list", Groups.list_groups, _listing, click.Argument(["name"], required=False)),
        plain("rm", Groups.remove, lambda gone: f"Removed {gone.name}. Its folder stays.\n", name),
        plain(
            "connect",
            Groups.connect,
            _group,
            name,
            label,
            click.Argument(["target"], required=False),
        ),
        plain("forget", Groups.forget, _group, name, click.Argument(["note"], type=int)),
    )


def _group(shown: Group) -> str:
    terms = msgspec.to_builtins(shown.job)
    rows = [("group", shown.name)]
    rows += [
        (k, ", ".join(v) if isinstance(v, list) else v) for k, v in terms.items() if k != "env"
    ]
    rows += [("chats", ", ".join(shown.chats) or "none")]
    rows += [("writes to", f"{label}: {target}") for label, target in shown.destinations.items()]
    rows += [(f"note {number}", note) for number, note in enumerate(shown.memory, 1)]
    told = shown.instructions and f"instructions:\n{text.indent(text.prose(shown.instructions))}"
    return text.table(rows) + told


def _listing(listed: Listing) -> str:
    return (
        "\n".join(map(_group, listed.groups)) or "None. Make one with `kiteline groups set NAME`.\n"
    )
