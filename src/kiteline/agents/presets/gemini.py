"""Gemini CLI."""

import json

from kiteline.agents.recipes import Belongings, Login, Preset, Recipe, Wish
from kiteline.runner.mail import Dialect
from kiteline.sandbox.plan import TOKEN

_ENV = {
    "GEMINI_CLI_TRUST_WORKSPACE": "false",  # So its settings and .env are not read.
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "METADATA_SERVER_DETECTION": "none",
    "NO_BROWSER": "true",
}


def _settings(*, keyed: bool) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key" if keyed else "oauth-personal"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    return {".gemini/settings.json": json.dumps(settings)}


def _recipe(wish: Wish) -> Recipe:
    asks = ["run_shell_command", "write_file", "replace", "web_fetch", "google_web_search"]
    policy = f'[[rule]]\ntoolName = {json.dumps(asks)}\ndecision = "ask_user"\npriority = 999\n'
    model = wish.model or wish.shell.get("GEMINI_MODEL")
    if wish.key:
        access = {"GEMINI_API_KEY": TOKEN, "GOOGLE_GEMINI_BASE_URL": wish.key.url}
    else:  # Some accounts need it.
        access = {name: wish.shell[name] for name in wish.shell.keys() & {"GOOGLE_CLOUD_PROJECT"}}
    return Recipe(
        arguments=("--acp", *(("--model", model) if model else ())),
        env=_ENV | access,
        files={
            **_settings(keyed=bool(wish.key)),
            ".gemini/policies/ask.toml": policy,
            ".gemini/GEMINI.md": wish.instructions("GEMINI.md"),
        },
        dialect=Dialect(command_in_title=True, forgets_cancelled=True),
    )


PRESET = Preset(
    "@google/gemini-cli@0.72.0",
    "gemini",
    ("gemini",),
    _recipe,
    Belongings((".gemini/GEMINI.md",), (".gemini/skills", ".agents/skills")),
    Login(
        ("--list-sessions",),  # It has no command for logging in, and does so before this one.
        credentials=".gemini/oauth_creds.json",
        shared=(".gemini/oauth_creds.json",),
        hosts=("cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"),
        env=_ENV,
        files=_settings(keyed=False),
    ),
    node=(20,),
)
