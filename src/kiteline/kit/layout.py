"""Where each agent looks, and what is put there."""

import os
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal, NamedTuple

from kiteline.kit.patches import Block, JsonSetting, Patch, TomlBlock, TomlSetting, Whole

ManagerName = Literal["kimi", "claude", "codex", "opencode"]


class Layout(NamedTuple):
    variable: str  # moves its folder
    folder: str
    instructions: str
    rules: dict[str, Patch]


_KIMI_RULES = "\n".join(
    f'[[permission.rules]]\ndecision = "deny"\npattern = "{tool}"' for tool in ("Write", "Edit")
)
_LAYOUTS: dict[ManagerName, Layout] = {
    "kimi": Layout(
        "KIMI_CODE_HOME", ".kimi-code", "AGENTS.md", {"config.toml": TomlBlock(_KIMI_RULES)}
    ),
    "claude": Layout(
        "CLAUDE_CONFIG_DIR",
        ".claude",
        "CLAUDE.md",
        {"settings.json": JsonSetting("permissions", "deny", ["Write", "Edit", "NotebookEdit"])},
    ),
    "codex": Layout(
        "CODEX_HOME",
        ".codex",
        "AGENTS.md",
        {
            # No rule denies its edit tool, so its sandbox is read-only, and Kiteline runs outside.
            "config.toml": TomlSetting("sandbox_mode", "read-only"),
            "rules/kiteline.rules": Whole(
                'prefix_rule(pattern=["kiteline", "--manager"], decision="allow")\n'
            ),
        },
    ),
    "opencode": Layout(
        "XDG_CONFIG_HOME",
        ".config",
        "AGENTS.md",
        {"opencode.json": JsonSetting("permission", "edit", "deny")},
    ),
}


def patches(
    agent: ManagerName, env: Mapping[str, str]
) -> tuple[dict[str, Patch], dict[str, Patch]]:
    """By path: the skill and the charter, and then the rules that deny its own write tools."""
    layout = _LAYOUTS[agent]
    folder = env.get(layout.variable) or os.path.join(
        env.get("HOME") or os.path.expanduser("~"), layout.folder
    )
    if agent == "opencode":
        folder = os.path.join(folder, "opencode")
    skill, charter = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("skill.md", "charter.md")
    )
    kit: dict[str, Patch] = {
        "skills/kiteline/SKILL.md": Whole(skill),
        layout.instructions: Block(charter),
    }
    return (
        {os.path.join(folder, name): patch for name, patch in kit.items()},
        {os.path.join(folder, name): patch for name, patch in layout.rules.items()},
    )
