import json
import sys

from tests.support.bench import PUPPET


def test_the_official_sdk_accepts_every_frame(kiteline):
    script = str(PUPPET.with_name("sdk_agent.py"))
    (kiteline.state / "config.toml").write_text(
        f"[agents.sdk]\ncommand = {json.dumps([sys.executable, script])}\n"
        f"mounts = {json.dumps([script, sys.prefix])}\n"
    )
    granted = ("--allow", "bash(ls)", "--answer", "sure=yes", "ls")
    first = kiteline("run", "--agent", "sdk", "--model", "large", *granted)
    assert first.stdout == "kiteline, brain=large, {'sure': True}\n"

    kiteline("submit", "rm x")
    kiteline.waiting()
    kiteline("abort")
    assert kiteline.json("report")["reason"]["kind"] == "aborted"

    kiteline("stop")
    assert kiteline("run", *granted).stdout == "kiteline, loaded one, brain=large, {'sure': True}\n"
