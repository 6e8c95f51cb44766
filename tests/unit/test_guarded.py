import pytest

from kiteline.sandbox import bubblewrap
from kiteline.sandbox.guarded import Survey, is_harmless_git_file

ALIAS = "[alias]\n\tst = !git status\n"


@pytest.mark.parametrize(
    ("added", "harmless"),
    [
        ('[branch "fix/x"]\n\tremote = origin\n\tmerge = refs/heads/fix/x\n', True),
        ("[user]\n\tname = Kite Flyer\n", True),
        ("[core]\n\tfsmonitor = evil\n", False),
        ("[core] pager = evil\n", False),
        ("[CORE]\n\tHooksPath = x\n", False),
        ("\tname = !evil\n", False),
        ('[remote "origin"]\n\turl = ext::evil\n', False),
        ("[user]\n\tname = a\\\n[user]\n", False),
        ("[include]\n\tpath = ../x\n", False),
    ],
)
def test_which_new_git_settings_are_routine(tmp_path, added, harmless):
    (tmp_path / "config").write_text(ALIAS + added)
    assert is_harmless_git_file(str(tmp_path), "config", ALIAS, ()) == harmless


def test_a_survey_finds_what_appeared_since_the_last(tmp_path):
    survey = Survey(str(tmp_path))
    for folder in (
        "a/b",
        "node_modules/x/.vscode",
        "bare/objects",
        "bare/refs",
        "bare/hooks",
        "src/hooks",
    ):
        (tmp_path / folder).mkdir(parents=True)
    assert survey.run().roots == {"bare/hooks"}
    (tmp_path / "a/b/.envrc").touch()
    assert survey.run().roots == {"bare/hooks", "a/b/.envrc"}


@pytest.mark.parametrize(
    ("stderr", "fix"),
    [
        ("bwrap: setting up uid map: Permission denied", "apparmor_parser"),
        ("bwrap: No permissions to create new namespace", "user namespaces"),
    ],
)
def test_a_sandbox_that_does_not_work_names_the_fix(stderr, fix):
    remedy = bubblewrap.explain(stderr).remedy
    assert fix in remedy
    assert "podman" in remedy
