"""Claude Code."""

from kiteline.agents.recipes import Belongings, Login, Preset, Recipe, Wish
from kiteline.runner.mail import Dialect
from kiteline.sandbox.plan import HOME, TOKEN

_QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
_LOGGED_IN = {
    "CLAUDE_SECURESTORAGE_CONFIG_DIR": f"{HOME}/.claude-login",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # the account's connectors, which nobody has granted
}


def _recipe(wish: Wish) -> Recipe:
    options = {
        # Settings files can run commands, through hooks, helpers and variables. So only the user's
        # is read, for the instructions and skills beside it, and that is an empty one. As an
        # additional directory, the workspace still gives its CLAUDE.md and skills.
        "settingSources": ["user"],
        "additionalDirectories": [wish.workspace],
        "strictMcpConfig": True,
        "allowedTools": ["Glob", "Grep"],  # Unless named, these give way to the shell.
        "managedSettings": {
            "allowManagedHooksOnly": True,
            "allowManagedPermissionRulesOnly": True,
            "permissions": {
                "ask": ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch"],
                "disableBypassPermissionsMode": "disable",
            },
        },
    }
    env = {
        name: value
        for name, value in wish.shell.items()
        if name.startswith("ANTHROPIC_") and name.endswith("_MODEL")
    }
    env |= _QUIET | {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    env |= (
        {"ANTHROPIC_BASE_URL": wish.key.url, "ANTHROPIC_API_KEY": TOKEN} if wish.key else _LOGGED_IN
    )
    if wish.model:
        env["ANTHROPIC_MODEL"] = wish.model
    return Recipe(
        env=env,
        files={".claude/settings.json": "{}"},
        dialect=Dialect({"claudeCode": {"options": options}}, mode="default"),
    )


PRESET = Preset(
    "@agentclientprotocol/claude-agent-acp@0.117.1",
    "claude-agent-acp",
    ("anthropic",),
    _recipe,
    Belongings((".claude/CLAUDE.md",), (".claude/skills",), {".claude": "CLAUDE_CONFIG_DIR"}),
    Login(
        ("--cli", "auth", "login", "--claudeai"),
        credentials=".claude-login/.credentials.json",
        shared=(".claude-login",),
        hosts=("api.anthropic.com", "platform.claude.com"),
        env=_QUIET | _LOGGED_IN,
    ),
)
