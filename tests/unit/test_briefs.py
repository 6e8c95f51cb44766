import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.kernel.errors import KitelineError
from kiteline.tasks import briefs, grants
from kiteline.tasks.briefs.outline import ITEMS

BODIES = ["Fly", "A kite", "`src/**`", "`pytest -q`", "Output", "Tails", "write, edit", "Short"]
CHINESE = ["目标", "上下文", "范围", "验收标准", "证据", "非目标", "权限", "交付格式"]


@pytest.mark.parametrize(
    "form",
    [
        "## {name}\n{body}\n",
        "### {n}. {name}:\r\n\r\n- {body}\r\n",
        "**{name}:** {body}\n",
        "| {name} | {body} |\n",
        "- **{name}**: {body}\n",
        "{n}. {name} \u2014 {body}\n",
        "{n}) __{name}__ (required)\n   * [ ] {body}\n",
        "{name}\n------\n{body}\n\n",
        "{name}\uff1a{body}\n",
        "#\xa0{name}\n\t{body}\n",
    ],
)
@pytest.mark.parametrize("names", [list(ITEMS), [name.upper() for name in ITEMS], CHINESE])
def test_the_items_are_found_however_they_are_laid_out(form, names):
    items = zip(names, BODIES, strict=True)
    text = "# Task\n" + "".join(
        form.format(n=n, name=name, body=body) for n, (name, body) in enumerate(items, 1)
    )
    for wrapped in (text, f"```markdown\n{text}\n```"):
        assert briefs.read(wrapped) == briefs.Brief(
            [], ["src/**"], ["pytest -q"], ["write", "edit"]
        )


@pytest.mark.parametrize(
    ("text", "scope"),
    [
        (
            "- src/**\n- Makefile\n- tests/test_a.py (new)",
            ["src/**", "Makefile", "tests/test_a.py"],
        ),
        ("`src/a.py` (you may read `src/b.py` for reference). See `docs/`.", ["src/a.py"]),
        ("Change `a.py` so that it matches `b.py`. Rename `Foo` to `Bar`.", ["a.py"]),
        (
            "src/*.py, tests/, Makefile, LICENSE and .gitignore",
            ["src/*.py", "tests/", "Makefile", "LICENSE", ".gitignore"],
        ),
        ("src, docs", ["src", "docs"]),
        ("Only src/a.py and README.md, nothing else.", ["src/a.py", "README.md"]),
        (
            "`src/**` except `src/vendor/`. Do not touch `setup.py`.",
            ["src/**", "!src/vendor/", "!setup.py"],
        ),
        ("`a.py` (but not `b.py`)", ["a.py", "!b.py"]),
        ("`src/a.py`: only `parse()`", ["src/a.py"]),
        ("```\nsrc/*.{ts,tsx}\nmy docs/\n```", ["src/*.{ts,tsx}", "my docs/"]),
        ("src/no-cache/not.py", ["src/no-cache/not.py"]),
        ("只改 `src/`\uff0c不要动 `docs/`", ["src/", "!docs/"]),
        ("`src/`\n### Out of scope\n`docs/`", ["src/"]),
        ("`src/`\n## Notes\nSee `docs/`", ["src/"]),
        ("`src/`\n\nDo not change:\n- `docs/`\n- setup.py", ["src/", "!docs/", "!setup.py"]),
    ],
)
def test_scope(text, scope):
    assert briefs.read(f"## Goal\nx\n## Scope\n{text}").scope == scope


def test_a_scope_with_no_path_is_refused():
    with pytest.raises(KitelineError, match="names no path"):
        briefs.read("Scope: only the parser")


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        ("- `pytest -q` passes and `ruff check .` is clean", ["pytest -q", "ruff check ."]),
        ("- pytest tests/a.py passes\n- go test ./...", ["pytest tests/a.py", "go test ./..."]),
        ("Run `frobnicate --all`.", ["frobnicate --all"]),
        ("```sh\n# first\nmake a \\\n  b\nmake c\n```", ["make a  b", "make c"]),
        ("```console\n$ make\nall done\n```", ["make"]),
        (
            "```sh\ncd web\nfor f in *; do\n  lint $f\ndone\n```",
            ["set -e\ncd web\nfor f in *; do\nlint $f\ndone"],
        ),
        ("`parse('')` returns `None`\nmake sure that it flies\n```python\nassert x\n```", []),
        ("`grep -r TODO src` finds nothing", ["! grep -r TODO src"]),
        ("run pytest -q\nAll tests pass (make test)", ["pytest -q", "make test"]),
        ("pytest -q passes and make lint is clean", ["pytest -q", "make lint"]),
        ("`python cli.py --bad` exits with status 2", ["(python cli.py --bad); test $? = 2"]),
        ("`git status -s docs` is empty", ['output=$(git status -s docs) && test -z "$output"']),
        ("`git diff --stat` shows only the parser", []),
        ("Do not run `npm publish`", []),
    ],
)
def test_acceptance(text, checks):
    assert briefs.read(f"## Goal\nx\n## Acceptance\n{text}").checks == checks


@pytest.mark.parametrize(
    ("text", "allow"),
    [
        ("write, edit, bash(pytest *)", ["write", "edit", "bash(pytest *)"]),
        ("write、edit", ["write", "edit"]),
        ("- Edit\n- bash", ["edit", "bash"]),
        ("`--allow write,bash(ls -a)`", ["write", "bash(ls -a)"]),
        ("May edit files, and use bash to run `pytest -q`.", ["edit", "bash(pytest -q)"]),
        ("bash: `pytest -q`", ["bash(pytest -q)"]),
        ("`bash` only for `pytest -q`", ["bash(pytest -q)"]),
        ("edit; no bash, and never `git push`", ["edit"]),
        ("edit\n\nForbidden:\n- bash\n- `git push`", ["edit"]),
        ("**Important**: ask first *", []),
        ("None (read-only)", []),
    ],
)
def test_permissions(text, allow):
    assert briefs.read(f"## Goal\nx\n## Permissions\n{text}").allow == allow


PIECES = [
    "## Scope\n",
    "Permissions:",
    "Acceptance:",
    "`",
    "```",
    "\n",
    " ",
    "bash(",
    ")",
    "not ",
    "a/b",
    ",",
    "<!--",
    "\0",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_is_a_brief_or_a_clear_error_and_grants_nothing_broad(text):
    try:
        allowed = grants.parse(briefs.read(text).allow)
    except KitelineError:
        allowed = []
    assert grants.Grant("*") not in allowed
