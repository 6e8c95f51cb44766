"""The agents that need no configuration.

Left alone, most of them write and run commands without asking, and a file in the workspace can tell
the rest to. Each recipe makes its agent ask, ignore such files, and call no host but its model's.
"""

from kiteline.agents.presets import claude, codex, dsh, gemini, kimi, opencode

PRESETS = {
    "claude": claude.PRESET,
    "codex": codex.PRESET,
    "gemini": gemini.PRESET,
    "kimi": kimi.PRESET,
    "opencode": opencode.PRESET,
    "dsh": dsh.PRESET,
}
