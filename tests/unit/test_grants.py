import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.kernel.errors import KitelineError
from kiteline.runner.vocabulary import Action, Need
from kiteline.tasks import commands, grants
from kiteline.tasks.grants import Grant


def covered(allow, tool, target=None):
    return grants.covers(grants.parse([allow]), Need(tool, target), "/srv/kite")


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "pytest -k 'a and b; c' tests/*.py",
        'pytest "two words" 2>&1',
        "pytest a >/dev/null && pytest b\n",
        "cd /srv/kite && pytest -q",
        "'pytest' tests/é.py::test[1]",
    ],
)
def test_a_narrowed_grant_admits_its_command(command):
    assert covered("bash(pytest *)", "bash", command)


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"pytest{joint}rm -rf ."
            for joint in ("; ", " && ", " || ", " | ", " & ", "\n", "\r", " |& ")
        ),
        *("pytest $(rm x)", "pytest `rm x`", 'pytest "$(rm x)"', "pytest <(rm x)", "pytest $HOME"),
        *("pytest > conftest.py", "pytest 2>&1x", "pytest >/dev/null/../x", "pytest <<E\nE"),
        *(
            "pytest-evil",
            "./pytest",
            "LD_PRELOAD=x pytest",
            "pytest # '\nrm x\n'",
            "pytest \\'; rm x'",
        ),
        *("cd /elsewhere && pytest", "pytest 'open", "(pytest)", "pytest {a,b}", "", None),
    ],
)
def test_a_narrowed_grant_admits_nothing_else(command):
    assert not covered("bash(pytest *)", "bash", command)


FRAGMENTS = ["ok", "bad", " ", " ", " ", *";&|\n'\"\\#$`()<>*=!{}~", "&&", "2>&1", "\t", "\r"]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6), min_size=40, max_size=40))
def test_bash_runs_nothing_but_what_was_admitted(tmp_path_factory, tails):
    lines = ["ok " + "".join(tail) for tail in tails]
    admitted = [line for line in lines if commands.admits(["ok *"], line, "/")]
    folder = tmp_path_factory.mktemp("bash")
    script = "ok() { :; }; command_not_found_handle() { echo $1 >> ran; }\n"
    script += "".join(f"(eval {shlex.quote(line)})\n" for line in admitted)
    subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, check=False)
    assert not list(folder.iterdir()), admitted


@given(
    st.lists(st.text("ab '\"$;*-\n", max_size=5).filter(lambda word: "'" not in word), min_size=1)
)
def test_quoted_words_come_back_as_they_were(words):
    assert commands.split(shlex.join(words)) == [words]


def test_grants_are_read_as_people_type_them():
    typed = [" Write, EDIT ,", "Bash(git log:*),bash(python -c 'f(1,2)')", "read mcp__docs__*"]
    assert list(map(str, grants.parse(typed))) == [
        *("write", "edit", "bash(git log *)", "bash(python -c 'f(1,2)')", "read", "mcp__docs__*")
    ]


@pytest.mark.parametrize("text", ["bash(", "bash()", "bash(a; b)", "read(x)", "write;edit", "(x)"])
def test_a_malformed_grant_is_refused(text):
    with pytest.raises(KitelineError):
        grants.parse([text])


@given(st.text("bash(),* '\n", max_size=30))
def test_any_text_is_grants_or_a_clear_error(text):
    try:
        parsed = grants.parse([text])
    except KitelineError as error:
        parsed = error.remedy
    assert parsed or not text.strip(" \n,")


@pytest.mark.parametrize(
    ("allow", "tool", "target", "expected"),
    [
        ("write", "write", "a/b", True),
        ("write", "edit", "a/b", False),
        ("write", "write", "/home/kite/.kimi-code/x", False),
        ("write(/tmp/**)", "write", "/tmp/a/b", True),
        ("write(**)", "write", "/tmp/a", False),
        ("edit(src/*.py)", "edit", "src/a.py", True),
        ("edit(src/*.py)", "edit", "src/deep/a.py", False),
        ("edit(./src/)", "edit", "src/deep/a.py", True),
        ("edit(/srv/kite/**/a.py)", "edit", "a.py", True),
        ("edit(src/**)", "edit", None, False),
        ("fetch(https://example.com/*)", "fetch", "https://example.com/a", True),
        ("fetch(https://example.com/*)", "fetch", "https://example.com.evil/a", False),
        ("mcp__docs__*", "mcp__docs__search", None, True),
        ("write(/srv/kite/**)", "write", "/elsewhere", False),
        ("fetch(https://*.example.com/*)", "fetch", "https://other.test/.example.com/", False),
        ("bash(./scripts/* *)", "bash", "./scripts/../../bin/rm -rf .", False),
        ("b*", "bash", "ls", False),
        ("*", "bash", "ls; anything", True),
    ],
)
def test_what_a_grant_covers(allow, tool, target, expected):
    assert covered(allow, tool, target) == expected


def test_always_for_a_command_is_that_command_to_the_letter():
    [always] = grants.for_always(Action("bash", "", [Need("bash", "rm *")]))
    assert always == Grant("bash", "rm *", exact=True)
    assert grants.covers([always], Need("bash", "rm *"), "/w")
    assert not grants.covers([always], Need("bash", "rm -rf ."), "/w")
