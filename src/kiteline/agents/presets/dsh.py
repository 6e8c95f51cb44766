"""DeepSeek Harness."""

from kiteline.agents.recipes import Belongings, Preset, Recipe, Wish, gateway_url
from kiteline.runner.mail import Dialect
from kiteline.sandbox.plan import TOKEN


def _recipe(wish: Wish) -> Recipe:
    return Recipe(
        arguments=("--profile", "acp"),
        env={
            "DEEPSEEK_API_KEY": TOKEN,
            "DEEPSEEK_BASE_URL": gateway_url("deepseek"),
            "DSH_PERMISSION_MODE": "read-only",
            "DSH_TELEMETRY_MODE": "DISABLED",
        },
        dialect=Dialect(model=wish.model),
    )


PRESET = Preset(
    "@deepseek-ai/dsh@0.1.5-rc.2",
    "dsh",
    ("deepseek",),
    _recipe,
    Belongings((".dsh/AGENTS.md",), (".dsh/skills", ".agents/skills")),
    enforces=(),  # Its requests do not say what they are for.
)
