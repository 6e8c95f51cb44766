"""Codex."""

from pathlib import PurePath

from kiteline.agents.recipes import MCP_PATIENCE, Belongings, Login, Preset, Recipe, Wish, toml
from kiteline.runner.mail import Dialect, plain_name, server_arguments
from kiteline.sandbox.plan import HOME, TOKEN

_IN_A_FILE = 'cli_auth_credentials_store = "file"'
# It replaces its credentials by renaming, which a mounted file does not allow. It follows a link.
_LINKS = {f".codex/{name}": f"../.codex-login/{name}" for name in ("auth.json", "auth.lock")}


def _recipe(wish: Wish) -> Recipe:
    folders = (wish.workspace, *map(str, PurePath(wish.workspace).parents))
    config = [
        *([f"model = {toml(wish.model)}"] if wish.model else []),
        'web_search = "disabled"',  # It runs at the provider, with no asking.
        "allow_login_shell = false",  # One would put the system's PATH in place of the user's.
        "check_for_update_on_startup = false",
        "analytics = { enabled = false }",
        "feedback = { enabled = false }",
        "features = { plugins = false, apps = false, enable_request_compression = false }",
        # Else its commands would lack the placeholders, which are named like secrets.
        "shell_environment_policy = { ignore_default_excludes = true }",
        _IN_A_FILE,
    ]
    if wish.key:
        config += [
            'model_provider = "kiteline"',
            "[model_providers.kiteline]",
            'name = "Kiteline"',
            f'base_url = "{wish.key.url}"',
            'env_key = "OPENAI_API_KEY"',
            'wire_api = "responses"',
        ]
    config += [f'[projects.{toml(folder)}]\ntrust_level = "untrusted"' for folder in folders]
    for name in wish.servers:  # The session names them too, but has no place for a timeout.
        config += [
            f"[mcp_servers.{toml(plain_name(name))}]",
            f'command = "kiteline"\nargs = {toml(server_arguments(name))}',
            f"tool_timeout_sec = {MCP_PATIENCE}",
        ]
    env = {"INITIAL_AGENT_MODE": "read-only", "NO_BROWSER": "1"}
    return Recipe(
        env=env | ({"OPENAI_API_KEY": TOKEN} if wish.key else {}),
        files={
            ".codex/config.toml": "\n".join(config),
            ".codex/AGENTS.md": wish.instructions("AGENTS.md"),
        },
        links={} if wish.key else _LINKS,
        dialect=Dialect(mode="read-only"),
    )


PRESET = Preset(
    "@agentclientprotocol/codex-acp@2.14.1",
    "codex-acp",
    ("openai",),
    _recipe,
    Belongings(
        (".codex/AGENTS.md",), (".codex/skills", ".agents/skills"), {".codex": "CODEX_HOME"}
    ),
    Login(
        ("cli", "login", "--device-auth"),
        credentials=".codex-login/auth.json",
        shared=(".codex-login",),
        hosts=("chatgpt.com", "auth.openai.com"),
        renewing_host="auth.openai.com",
        env={"CODEX_HOME": f"{HOME}/.codex-login"},
        files={".codex-login/config.toml": _IN_A_FILE},
    ),
    node=(20,),
    enforces=("write", "edit", "bash", "tools"),
)
