"""opencode."""

import json

from kiteline.agents.recipes import MCP_PATIENCE, Belongings, Keyed, Login, Preset, Recipe, Wish
from kiteline.egress.providers import PROVIDERS
from kiteline.runner.mail import Dialect
from kiteline.sandbox.plan import TOKEN

_CREDENTIALS = ".local/share/opencode/auth.json"
_QUIET = {
    f"OPENCODE_DISABLE_{switch}": "1"
    for switch in ("PROJECT_CONFIG", "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
} | {"OPENCODE_PURE": "1"}


def _with_key(key: Keyed, model: str | None) -> dict[str, object]:
    name, suffix = {
        "anthropic": ("anthropic", "/v1"),
        "gemini": ("google", "/v1beta"),
        "moonshot": ("moonshotai", ""),
    }.get(key.provider, (key.provider, ""))
    provider: dict[str, object] = {"options": {"baseURL": key.url + suffix, "apiKey": TOKEN}}
    if key.provider == "openai" and key.upstream != PROVIDERS["openai"].url:
        model = model or "default"  # A server with one model takes any name.
        # Its `openai` speaks the responses API, which few compatible servers have.
        name, provider["npm"] = "compatible", "@ai-sdk/openai-compatible"
    if model:
        provider["models"] = {model: {}}
    return {"provider": {name: provider}, **_choice(name, model)}


def _choice(provider: str, model: str | None) -> dict[str, object]:
    return {"enabled_providers": [provider], **({"model": f"{provider}/{model}"} if model else {})}


def _recipe(wish: Wish) -> Recipe:
    reads = ("read", "glob", "grep", "list", "skill", "todowrite", "external_directory")
    config = {
        **(_with_key(wish.key, wish.model) if wish.key else _choice("openai", wish.model)),
        # A subagent's permission request is never passed on, and the turn hangs.
        "permission": {"*": "ask", **dict.fromkeys(reads, "allow"), "task": "deny"},
        "instructions": [f"{wish.workspace}/AGENTS.md"],
        "share": "disabled",
        "experimental": {"mcp_timeout": 1000 * MCP_PATIENCE},
        # Formatters and language servers would run the project's code unasked.
        **dict.fromkeys(("formatter", "lsp", "snapshot", "autoupdate"), False),
    }
    env = _QUIET | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    return Recipe(
        arguments=("acp",),
        env=env | ({"OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"} if wish.key else {}),  # One logs in.
        # At each start, it would install the library for plugins there.
        files={".config/opencode/.npmrc": "offline=true\n"},
        dialect=Dialect(mcp_prefix="{}_"),
    )


PRESET = Preset(
    "opencode-ai@1.19.5",
    "opencode",
    ("anthropic", "openai", "gemini", "deepseek", "moonshot"),
    _recipe,
    Belongings(
        (".config/opencode/AGENTS.md",),
        (".config/opencode/skills", ".agents/skills", ".claude/skills"),
        {".config": "XDG_CONFIG_HOME"},
    ),
    Login(
        ("auth", "login", "--provider", "openai", "--method", "ChatGPT Pro/Plus (headless)"),
        credentials=_CREDENTIALS,
        shared=(_CREDENTIALS,),
        hosts=("chatgpt.com", "auth.openai.com"),
        renewing_host="auth.openai.com",
        env=_QUIET | {"npm_config_offline": "true"},
    ),
    node=(),
    binary="opencode-linux-*/bin/opencode",
)
