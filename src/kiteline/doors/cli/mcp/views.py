"""The results of the `mcp` commands, for people to read."""

from typing import Any

import msgspec

from kiteline.doors.cli import text
from kiteline.kernel.shapes import now
from kiteline.kernel.wording import say
from kiteline.mcp.browsing import Artifact, Entry, Shown
from kiteline.mcp.flags import Flag
from kiteline.mcp.roster import ImportReport, Roll
from kiteline.mcp.servers import Header
from kiteline.mcp.settings import Summary
from kiteline.mcp.upkeep import Refreshed

_NAMED = 30  # of the tools that have changed


def tools(entries: list[Entry]) -> str:
    if not entries:
        return say("There are none.") + "\n"
    servers = {entry.server or "" for entry in entries}
    margin = max(map(len, servers)) + 2 if len(servers) > 1 else 0
    width = min(40, max(len(entry.command) for entry in entries))
    return text.lines(
        (
            f"{(entry.server or '').ljust(margin)[:margin]}{entry.command:{width}}  "
            f"{'[autoApproved] ' * entry.auto_approved}{_gist(entry.description)}"
        ).rstrip()
        for entry in entries
    )


def tool(shown: Shown, command: str, *, with_schema: bool = False) -> str:
    found = shown.tool
    required = [f"{flag.flag} {flag.type.upper()}" for flag in found.flags if flag.required]
    usage = [command, "run", found.command, *required, "[…]" * (len(required) < len(found.flags))]
    sections = [f"{say('Usage:')} {' '.join(usage)}".rstrip(), found.description.strip()]
    sections.append("\n".join(map(_flag, found.flags)))
    if with_schema:
        schema = msgspec.json.format(msgspec.json.encode(found.input_schema)).decode()
        marks = f"schemaHash: {found.schema_hash}\nautoApproved: {str(found.auto_approved).lower()}"
        sections.append(f"name: {found.name}\n{marks}\ninputSchema: {schema}")
    return text.prose("\n\n".join(filter(None, sections))) + "\n"


def refreshed(result: Refreshed) -> str:
    changes = result.changes
    lines = [f"{result.server}: {_catalog(result.artifact, with_age=False)}"]
    for label, commands in (
        (say("Added"), changes.added),
        (say("Removed"), changes.removed),
        (say("Changed"), changes.changed),
    ):
        if commands:
            more = ", …" * (len(commands) > _NAMED)
            lines.append(f"{label} ({len(commands)}): {', '.join(commands[:_NAMED])}{more}")
    return text.lines(lines if changes else [*lines, say("Nothing has changed.")])


def settings(summary: Summary) -> str:
    rows = [
        ("server", summary.name),
        ("endpoint", summary.endpoint),
        ("command", summary.command),
        ("cwd", summary.cwd),
        ("timeout", f"{summary.timeout_ms} ms"),
        ("concurrency", summary.concurrency),
        *(("header-env" if h.variable else "header", _header(h)) for h in summary.headers),
        *(("env", name) for name in summary.env),
        ("catalog", _catalog(summary.artifact)),
    ]
    return text.table([row for row in rows if row[1]]) + text.lines(filter(None, [summary.note]))


def servers(roll: Roll) -> str:
    if not roll.servers:
        return say("No MCP server is set up.") + "\n"
    return text.table(
        [(s.name, _catalog(s.artifact), s.endpoint or s.command or "") for s in roll.servers]
    )


def imported(report: ImportReport) -> str:
    outcomes = {
        "added": say("would be added") if report.dry_run else say("added"),
        "kept": say("kept as it is (--replace replaces it)"),
        "disabled": say("disabled there (--only NAME takes it)"),
        "failed": say("not added"),
    }
    lines, source = [], None
    for server in report.servers:
        lines += [server.source] * (server.source != source)
        source = server.source
        needs = (
            say("; needs {names} in your shell", names=", ".join(server.needs))
            if server.needs
            else ""
        )
        facts = filter(None, (server.name, outcomes[server.outcome], server.detail))
        lines.append(f"  {': '.join(facts)}{needs}")
        if server.unused:
            lines.append("    " + say("Not carried over: {names}", names=", ".join(server.unused)))
    if not report.dry_run and any(server.outcome == "added" for server in report.servers):
        lines.append(say("Fetch each one's tools with: kiteline mcp --server NAME refresh"))
    return text.lines(lines)


def resources(listed: dict[str, Any]) -> str:
    rows = [
        (item.get("uri") or item.get("uriTemplate"), item["name"], _gist(item.get("description")))
        for item in (*listed["resources"], *listed["resourceTemplates"])
    ]
    return text.table(rows) or say("There are none.") + "\n"


def prompts(listed: dict[str, Any]) -> str:
    rows = [
        (p["name"], _arguments(p.get("arguments")), _gist(p.get("description")))
        for p in listed["prompts"]
    ]
    return text.table(rows) or say("There are none.") + "\n"


def _arguments(declared: Any) -> str:
    each = [a for a in declared if isinstance(a, dict)] if isinstance(declared, list) else []
    return " ".join(
        f"{a.get('name')}=…" if a.get("required") else f"[{a.get('name')}=…]" for a in each
    )


def _gist(description: object) -> str:
    first = str(description or "").lstrip()[:101].partition("\n")[0].rstrip()
    return first if len(first) <= 100 else f"{first[:99]}…"


def _flag(flag: Flag) -> str:
    notes = [say("required")] * flag.required
    if flag.choices:
        notes.append(" | ".join(map(_spelt, flag.choices)))
    if flag.default is not None:
        notes.append(say("default: {value}", value=_spelt(flag.default)))
    head = f"  {flag.flag} {flag.type.upper()}" + (f"  ({'; '.join(notes)})" if notes else "")
    return f"{head}\n{text.indent(flag.description or '', ' ' * 6)}".rstrip()


def _spelt(value: object) -> str:
    return value if isinstance(value, str) and value else msgspec.json.encode(value).decode()


def _header(header: Header) -> str:
    return f"{header.name}{f' = ${header.variable}' if header.variable else ''} → {header.origin}"


def _catalog(artifact: Artifact | None, *, with_age: bool = True) -> str:
    if artifact is None:
        return say("not refreshed yet")
    count = say("tools: {count}", count=artifact.tool_count)
    age = say(", {time} ago", time=text.duration(now() - artifact.refreshed_at))
    return count + (age if with_age else f", MCP {artifact.protocol_version}")
