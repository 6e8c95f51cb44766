"""Shell completion. The shell sends the words so far, and gets lines of a value and its help."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, ShellComplete

from kiteline.doors.cli import text
from kiteline.doors.cli.actions import Arguments
from kiteline.doors.cli.building import command, given_in
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.wording import say

# From what has been typed, with the unfinished word as `partial`, to values and their help.
Source = Callable[[Invocation, Arguments], Awaitable[Mapping[str, str]]]

_SCRIPTS = {
    "bash": r"""@FUNCTION() {
  local value
  COMPREPLY=()
  while IFS=$'\t' read -r value _; do
    printf -v value %q "$value"
    COMPREPLY+=("$value")
  done < <(@PROGRAM complete-words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F @FUNCTION @PROGRAM
""",
    "zsh": r"""@FUNCTION() {
  local value help offers=()
  @PROGRAM complete-words -- "${(@Q)words[2,CURRENT]}" 2>/dev/null |
    while IFS=$'\t' read -r value help; do offers+=("${value//:/\\:}${help:+:$help}"); done
  if (( $#offers )); then _describe @PROGRAM offers; else _files; fi
}
compdef @FUNCTION @PROGRAM
""",
    "fish": r"""function @FUNCTION
    set -l partial (commandline -ct)
    set -l offers (@PROGRAM complete-words -- (commandline -opc)[2..] "$partial" 2>/dev/null)
    if set -q offers[1]; printf '%s\n' $offers; else; __fish_complete_path "$partial"; end
end
complete -c @PROGRAM -f -a '(@FUNCTION)'
""",
}


def later(source: Source) -> Callable[..., list[CompletionItem]]:
    """click cannot await, so this hands it an item that stands for all that the source has."""
    return lambda context, *_: [CompletionItem("", source=source, typed=given_in(context))]


def offer(root: click.Command, sources: Mapping[str, Source]) -> None:
    """For each free-form parameter of such a name, anywhere under `root`."""
    for param in root.params:
        if param.name in sources and not isinstance(param.type, click.Choice):
            vars(param)["shell_complete"] = later(sources[param.name])
    for child in getattr(root, "commands", {}).values():
        offer(child, sources)


def commands(program: str, root: Callable[[], click.Command]) -> list[click.Command]:
    async def script(invocation: Invocation, arguments: Arguments) -> ExitStatus:
        function = "_" + re.sub(r"\W", "_", program)
        source = _SCRIPTS[arguments["shell"]].replace("@FUNCTION", function)
        invocation.terminal.out(source.replace("@PROGRAM", program))
        return ExitStatus.DONE

    async def complete(invocation: Invocation, arguments: Arguments) -> ExitStatus:
        *words, partial = arguments.get("words", [""])
        words = [word for word in words if word != "="]  # bash makes three of --server=NAME.
        offers: dict[str, str] = {}
        with suppress(KitelineError, click.UsageError):
            for item in ShellComplete(root(), {}, program, "").get_completions(words, partial):
                if item.source:
                    offers |= await item.source(invocation, item.typed | {"partial": partial})
                else:
                    offers[item.value] = item.help or ""
        for value, description in offers.items():
            if value.startswith(partial) and value.isprintable():
                invocation.terminal.out(f"{value}\t{text.one_line(description, 80)}\n")
        return ExitStatus.DONE

    about = say(
        "Print the script that completes commands in a shell.\n\n"
        'In bash or zsh: eval "$({program} completion bash)", with the name of the shell. '
        "In fish: {program} completion fish | source",
        program=program,
    )
    shell = click.Argument(["shell"], type=click.Choice(list(_SCRIPTS)))
    words = click.Argument(["words"], nargs=-1)
    return [
        command("completion", about, script, shell),
        command("complete-words", "", complete, words, hidden=True),
    ]
