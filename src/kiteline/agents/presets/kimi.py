"""Kimi Code."""

import re

from kiteline.agents.recipes import MCP_PATIENCE, Belongings, Login, Preset, Recipe, Wish, toml
from kiteline.runner.mail import Dialect
from kiteline.sandbox.plan import TOKEN

_SETTINGS = ".kimi-code/config.toml"
_QUIET = {
    "KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START": "0",
    "KIMI_CODE_NO_AUTO_UPDATE": "1",
    "KIMI_DISABLE_TELEMETRY": "1",
}


def _recipe(wish: Wish) -> Recipe:
    rules = [
        f'\n[[permission.rules]]\ndecision = "ask"\npattern = "{tool}"\n'
        for tool in ("Write", "Edit", "Bash", "FetchURL", "WebSearch")
    ]
    env, settings = _QUIET | {"KIMI_MCP_TOOL_TIMEOUT_MS": str(1000 * MCP_PATIENCE)}, wish.settings
    if wish.key:
        protocols = {"moonshot": wish.shell.get("KIMI_MODEL_PROVIDER_TYPE", "kimi")}
        protocols["anthropic"] = "anthropic"
        env |= {
            "KIMI_MODEL_NAME": wish.model or wish.shell.get("KIMI_MODEL_NAME") or "kimi-k3",
            "KIMI_MODEL_PROVIDER_TYPE": protocols.get(wish.key.provider, "openai"),
            "KIMI_MODEL_BASE_URL": wish.key.url,
            "KIMI_MODEL_API_KEY": TOKEN,
        }
    elif wish.model:
        chosen = toml(wish.model if "/" in wish.model else f"kimi-code/{wish.model}")
        settings = f"default_model = {chosen}\n" + re.sub(r"(?m)^default_model\b.*", "", settings)
    return Recipe(
        arguments=("acp",),
        env=env,
        files={_SETTINGS: settings + "".join(rules)},
        dialect=Dialect(mode="default"),
    )


PRESET = Preset(
    "@moonshot-ai/kimi-code@2.11.1",
    "kimi",
    ("moonshot", "openai", "anthropic", "deepseek"),
    _recipe,
    Belongings(
        (".kimi-code/AGENTS.md", ".agents/AGENTS.md"),
        (".kimi-code/skills", ".agents/skills"),
        {".kimi-code": "KIMI_CODE_HOME"},
    ),
    Login(
        ("login",),
        credentials=".kimi-code/credentials/*.json",  # named for the region
        shared=(".kimi-code/credentials", ".kimi-code/oauth"),
        hosts=("api.kimi.com", "auth.kimi.com", "api.kimi.ai", "auth.kimi.ai"),
        settings=_SETTINGS,
        env=_QUIET,
    ),
    node=(24, 15),
)
