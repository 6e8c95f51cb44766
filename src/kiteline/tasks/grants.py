"""Grants: what `--allow` takes, and what each covers."""

import difflib
import os
import re
from collections.abc import Iterable, Sequence

from kiteline.changes import globs
from kiteline.config import GrantKind
from kiteline.egress import dialling
from kiteline.kernel import hosts
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.hosts import Host, Rule
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.runner.vocabulary import Action, Need
from kiteline.tasks import commands

_KINDS: dict[str, GrantKind] = {"write": "write", "edit": "edit", "bash": "bash", "fetch": "fetch"}
_FILE_TOOLS = ("write", "edit")
# A pattern ends at the first bracket that the next grant, or the end, follows.
_GRANT = re.compile(r"[\s,]*([\w*:.-]+)\s*(?:\((.*?)\)\s*(?=,|\Z)|(?=[\s,]|\Z))[\s,]*", re.DOTALL)
_URL = re.compile(r"([\w*]+://[\w.:*\[\]-]+)((?:[/?#].*)?)")
_BUILT_IN = (*_KINDS, "read", "net")
_FORMS = "Grants look like: write, edit, bash, '*', 'bash(pytest *)', 'net(pypi.org)', an MCP tool."


class Grant(Shape, frozen=True):
    tool: str
    pattern: str | None = None
    exact: bool = False  # The pattern is one command, to the letter.

    @property
    def server(self) -> str:
        """The MCP server that it is about, if any."""
        return self.tool.split("__")[1] if self.tool.startswith("mcp__") else ""

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"


def parse(texts: Iterable[str]) -> list[Grant]:
    grants = []
    for text in texts:
        position = 0
        while position < len(text.rstrip()):
            found = _GRANT.match(text, position)
            if found is None:
                raise KitelineError(Code.BAD_PARAMS, f"{text[position:]!r} is no grant.", _FORMS)
            grants.append(_grant(found[1], found[2]))
            position = found.end()
    return grants


def _grant(tool: str, pattern: str | None) -> Grant:
    if tool.lower() in _BUILT_IN:
        tool = tool.lower()
    elif meant := difflib.get_close_matches(tool.lower(), _BUILT_IN, 1, 0.8):
        raise KitelineError(Code.BAD_PARAMS, f"{tool!r} is no grant.", f"Did you mean {meant[0]}?")
    if tool == "net":
        try:
            return Grant(tool, str(Rule.parse("*" if pattern is None else pattern)))
        except ValueError as error:
            raise KitelineError(Code.BAD_PARAMS, f"{error}.", "Give each host a grant.") from None
    if pattern is None:
        return Grant(tool)
    pattern = pattern.strip()
    if tool == "bash":
        pattern = re.sub(r":\*\Z", " *", pattern)  # as Claude Code's settings spell it
    elif tool in _FILE_TOOLS:
        pattern = re.sub(r"/\Z", "/**", pattern.removeprefix("./"))
    grant = Grant(tool, pattern)
    if tool not in _KINDS or not pattern:
        message = f"{grant} cannot be narrowed like that."
        raise KitelineError(Code.BAD_PARAMS, message, "Only built-in grants take a pattern.")
    if tool == "bash" and len(commands.split(pattern) or ()) != 1:
        message = f"{grant} is not one plain command."
        remedy = "Give each command a grant of its own, with no redirection or substitution."
        raise KitelineError(Code.BAD_PARAMS, message, remedy)
    return grant


def check_enforceable(
    grants: Iterable[Grant], agent: str, enforces: Sequence[GrantKind], servers: Sequence[str]
) -> None:
    """The hub itself calls `servers` and dials hosts, so those take nothing of the agent."""
    grants = [grant for grant in grants if grant.server not in servers and grant.tool != "net"]
    if Grant("*") in grants:
        return
    for grant in grants:
        if grant.tool != "read" and _KINDS.get(grant.tool, "tools") not in enforces:
            raise KitelineError(
                Code.UNENFORCEABLE,
                f"{agent} cannot be held to the grant {grant}: its requests do not show it.",
                "Leave that grant out and answer each request, pass --allow '*', "
                "or pick an agent that `kiteline agents` lists with it.",
            )


def hosts_in(grants: Iterable[Grant]) -> list[Rule]:
    return [Rule.parse(g.pattern) for g in grants if g.tool == "net" and g.pattern]


def check_hosts(caller: Caller, grants: Iterable[Grant]) -> None:
    """This machine and its network hold more than agents and workspaces."""
    for rule in hosts_in(grants):
        if rule.names_private or any(map(dialling.is_private, Host(rule.name, 0).literals)):
            caller.require(Role.ADMIN, f"Granting {rule}, a private address or a range,")


def covers(grants: Sequence[Grant], need: Need, workspace: str) -> bool:
    if need.tool == "net" and need.target:  # Not by `*`: with a host, the workspace can leave.
        return hosts.covered(hosts_in(grants), Host.parse(need.target))
    if Grant("*") in grants:
        return True
    if need.tool not in _KINDS:
        return any(not g.pattern and globs.wildcard(g.tool, need.tool) for g in grants)
    patterns = [g.pattern for g in grants if g.tool == need.tool and not g.exact]
    target = need.target
    if need.tool in _FILE_TOOLS and target and os.path.isabs(target):
        # Outside the workspace lie the agent's own settings, so a grant has to name the path.
        patterns = [pattern for pattern in patterns if pattern and os.path.isabs(pattern)]
    if None in patterns:
        return True
    narrowed = [pattern for pattern in patterns if pattern]
    if target is None:
        return False
    if need.tool == "bash":
        exact = Grant("bash", target, exact=True) in grants
        return exact or commands.admits(narrowed, target, workspace)
    if need.tool == "fetch":
        return any(_url_fits(pattern, target) for pattern in narrowed)
    path = os.path.join(workspace, target)
    return any(globs.fits(p, path if os.path.isabs(p) else target) for p in narrowed)


def for_always(action: Action) -> list[Grant]:
    """What "always in this conversation" grants: that one command or host, or that kind."""
    grants = []
    for need in action.needs:
        outside = need.tool in _FILE_TOOLS and os.path.isabs(need.target or "")
        if action.guarded or outside or need.tool == "unknown" or "*" in need.tool:
            return []
        if need.tool not in ("bash", "net"):
            grants.append(Grant(need.tool))
        elif need.target is None:
            return []
        else:
            grants.append(Grant(need.tool, need.target, exact=need.tool == "bash"))
    return list(dict.fromkeys(grants))


def _url_fits(pattern: str, url: str) -> bool:
    """A wildcard in the host stays in the host."""
    wanted, found = _URL.fullmatch(pattern), _URL.fullmatch(url)
    if not (wanted and found):
        return pattern == "*"
    return all(map(globs.wildcard, wanted.groups(), found.groups()))
