"""The agents that need no configuration.

Left alone, most of them write and run commands without asking, and a file in the workspace can tell
the rest to. Each recipe makes its agent ask, ignore such files, and stay off the network.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import get_args

from kiteline.config import GrantKind, ProviderName
from kiteline.egress.providers import PROVIDERS
from kiteline.runner.mail import Dialect, plain_name
from kiteline.sandbox import untrusted
from kiteline.sandbox.plan import GATEWAY, TOKEN, is_within

EVERY_GRANT: tuple[GrantKind, ...] = get_args(GrantKind)

# An MCP call includes the wait for its approval, and the hub has timeouts of its own for both.
_MCP_PATIENCE = 86_400


def gateway_url(provider: ProviderName) -> str:
    """What an agent uses in place of the provider's base URL."""
    return f"{GATEWAY}/{provider}"


@dataclass(frozen=True)
class Wish:
    """What a recipe works from."""

    provider: ProviderName
    upstream: str
    model: str | None
    workspace: str
    shell: Mapping[str, str]  # the caller's variables
    servers: list[str]  # the MCP servers that are granted

    @property
    def url(self) -> str:
        return gateway_url(self.provider)

    def instructions(self, name: str) -> str:
        """For agents that drop a project's instructions along with its settings."""
        path = os.path.realpath(os.path.join(self.workspace, name))
        return (is_within(path, self.workspace) and untrusted.read_text(path)) or ""


@dataclass(frozen=True)
class Recipe:
    arguments: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)


@dataclass(frozen=True)
class Preset:
    package: str  # on npm, at the version that the recipe was made for
    executable: str
    providers: tuple[ProviderName, ...]
    recipe: Callable[[Wish], Recipe]
    node: tuple[int, ...] = (22,)
    enforces: tuple[GrantKind, ...] = EVERY_GRANT
    binary: str | None = None  # the real program, where only an install script would link it


def _toml(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _claude(wish: Wish) -> Recipe:
    options = {
        # Settings files can run commands, through hooks, helpers and variables, so none is read.
        # As an additional directory, the workspace still gives its CLAUDE.md and skills.
        "settingSources": [],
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
    env |= {
        "ANTHROPIC_BASE_URL": wish.url,
        "ANTHROPIC_API_KEY": TOKEN,
        "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    if wish.model:
        env["ANTHROPIC_MODEL"] = wish.model
    return Recipe(env=env, dialect=Dialect({"claudeCode": {"options": options}}, mode="default"))


def _codex(wish: Wish) -> Recipe:
    folders = (wish.workspace, *map(str, PurePath(wish.workspace).parents))
    config = [
        *([f"model = {_toml(wish.model)}"] if wish.model else []),
        'model_provider = "kiteline"',
        'web_search = "disabled"',  # It runs at the provider, with no asking.
        "allow_login_shell = false",  # One would put the system's PATH in place of the user's.
        "check_for_update_on_startup = false",
        "analytics = { enabled = false }",
        "feedback = { enabled = false }",
        "features = { plugins = false, apps = false }",
        "[model_providers.kiteline]",
        'name = "Kiteline"',
        f'base_url = "{wish.url}"',
        'env_key = "OPENAI_API_KEY"',
        'wire_api = "responses"',
        *(f'[projects.{_toml(folder)}]\ntrust_level = "untrusted"' for folder in folders),
    ]
    for name in wish.servers:  # The session names them too, but has no place for a timeout.
        config += [
            f"[mcp_servers.{_toml(plain_name(name))}]",
            f'command = "kiteline"\nargs = ["mcp", "--server", {_toml(name)}, "serve"]',
            f"tool_timeout_sec = {_MCP_PATIENCE}",
        ]
    return Recipe(
        env={"OPENAI_API_KEY": TOKEN, "INITIAL_AGENT_MODE": "read-only", "NO_BROWSER": "1"},
        files={
            ".codex/config.toml": "\n".join(config),
            ".codex/AGENTS.md": wish.instructions("AGENTS.md"),
        },
        dialect=Dialect(mode="read-only"),
    )


def _gemini(wish: Wish) -> Recipe:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    asks = ["run_shell_command", "write_file", "replace", "web_fetch", "google_web_search"]
    policy = f'[[rule]]\ntoolName = {json.dumps(asks)}\ndecision = "ask_user"\npriority = 999\n'
    model = wish.model or wish.shell.get("GEMINI_MODEL")
    return Recipe(
        arguments=("--acp", *(("--model", model) if model else ())),
        env={
            "GEMINI_API_KEY": TOKEN,
            "GOOGLE_GEMINI_BASE_URL": wish.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "false",  # So its settings and .env are not read.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_TELEMETRY_ENABLED": "false",
            "METADATA_SERVER_DETECTION": "none",
        },
        files={
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/policies/ask.toml": policy,
            ".gemini/GEMINI.md": wish.instructions("GEMINI.md"),
        },
        dialect=Dialect(command_in_title=True, forgets_cancelled=True),
    )


def _kimi(wish: Wish) -> Recipe:
    protocols = {"moonshot": wish.shell.get("KIMI_MODEL_PROVIDER_TYPE", "kimi")}
    protocols["anthropic"] = "anthropic"
    rules = [
        f'[[permission.rules]]\ndecision = "ask"\npattern = "{tool}"\n'
        for tool in ("Write", "Edit", "Bash", "FetchURL", "WebSearch")
    ]
    return Recipe(
        arguments=("acp",),
        env={
            "KIMI_MODEL_NAME": wish.model or wish.shell.get("KIMI_MODEL_NAME") or "kimi-k3",
            "KIMI_MODEL_PROVIDER_TYPE": protocols.get(wish.provider, "openai"),
            "KIMI_MODEL_BASE_URL": wish.url,
            "KIMI_MODEL_API_KEY": TOKEN,
            "KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START": "0",
            "KIMI_CODE_NO_AUTO_UPDATE": "1",
            "KIMI_MCP_TOOL_TIMEOUT_MS": str(1000 * _MCP_PATIENCE),
            "KIMI_DISABLE_TELEMETRY": "1",
        },
        files={".kimi-code/config.toml": "".join(rules)},
        dialect=Dialect(mode="default"),
    )


def _opencode(wish: Wish) -> Recipe:
    name, suffix = {
        "anthropic": ("anthropic", "/v1"),
        "gemini": ("google", "/v1beta"),
        "moonshot": ("moonshotai", ""),
    }.get(wish.provider, (wish.provider, ""))
    provider: dict[str, object] = {"options": {"baseURL": wish.url + suffix, "apiKey": TOKEN}}
    model = wish.model
    if wish.provider == "openai" and wish.upstream != PROVIDERS["openai"].url:
        model = model or "default"  # A server with one model takes any name.
        # Its `openai` speaks the responses API, which few compatible servers have.
        name, provider["npm"] = "compatible", "@ai-sdk/openai-compatible"
    reads = ("read", "glob", "grep", "list", "skill", "todowrite", "external_directory")
    config = {
        "provider": {name: provider},
        "enabled_providers": [name],
        # A subagent's permission request is never passed on, and the turn hangs.
        "permission": {"*": "ask", **dict.fromkeys(reads, "allow"), "task": "deny"},
        "instructions": [f"{wish.workspace}/AGENTS.md"],
        "share": "disabled",
        "experimental": {"mcp_timeout": 1000 * _MCP_PATIENCE},
        # Formatters and language servers would run the project's code unasked.
        **dict.fromkeys(("formatter", "lsp", "snapshot", "autoupdate"), False),
    }
    if model:
        provider["models"] = {model: {}}
        config["model"] = f"{name}/{model}"
    switches = ("PROJECT_CONFIG", "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return Recipe(
        arguments=("acp",),
        env={
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "OPENCODE_PURE": "1",
            "npm_config_offline": "true",
            **{f"OPENCODE_DISABLE_{switch}": "1" for switch in switches},
        },
        dialect=Dialect(mcp_prefix="{}_"),
    )


def _dsh(wish: Wish) -> Recipe:
    return Recipe(
        arguments=("--profile", "acp"),
        env={
            "DEEPSEEK_API_KEY": TOKEN,
            "DEEPSEEK_BASE_URL": wish.url,
            "DSH_PERMISSION_MODE": "read-only",
            "DSH_TELEMETRY_MODE": "DISABLED",
        },
        dialect=Dialect(model=wish.model),
    )


PRESETS = {
    "claude": Preset(
        "@agentclientprotocol/claude-agent-acp@0.117.1", "claude-agent-acp", ("anthropic",), _claude
    ),
    "codex": Preset(
        "@agentclientprotocol/codex-acp@2.14.1",
        "codex-acp",
        ("openai",),
        _codex,
        node=(20,),
        enforces=("write", "edit", "bash", "tools"),
    ),
    "gemini": Preset("@google/gemini-cli@0.72.0", "gemini", ("gemini",), _gemini, node=(20,)),
    "kimi": Preset(
        "@moonshot-ai/kimi-code@2.11.1",
        "kimi",
        ("moonshot", "openai", "anthropic", "deepseek"),
        _kimi,
        node=(24, 15),
    ),
    "opencode": Preset(
        "opencode-ai@1.19.5",
        "opencode",
        ("anthropic", "openai", "gemini", "deepseek", "moonshot"),
        _opencode,
        node=(),
        binary="opencode-linux-*/bin/opencode",
    ),
    # Its requests do not say what they are for.
    "dsh": Preset("@deepseek-ai/dsh@0.1.5-rc.2", "dsh", ("deepseek",), _dsh, enforces=()),
}
