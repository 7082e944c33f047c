"""roost completion

The scripts ask `roost` at each Tab, and it consults the verb's own parser, so they never go stale.
"""

import io
from argparse import OPTIONAL, REMAINDER, SUPPRESS, Action, ArgumentParser, _SubParsersAction
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING

from roost.cli.main import VERBS, dispatch
from roost.cli.options import ParserExit, parser_for
from roost.cli.output import plain
from roost.wire.errors import RoostError

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

# Each falls back on file names when `roost` offers nothing.
_SCRIPTS = {
    "bash": r"""_roost() {
    local word rest
    COMPREPLY=()
    while IFS=$'\t' read -r word rest; do
        COMPREPLY+=("$word")
    done < <(roost completion bash --words "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _roost roost""",
    "zsh": r"""#compdef roost
_roost() {
    local -a found
    found=(${(f)"$(roost completion zsh --words "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then
        found=("${(@)found//:/\\:}")
        found=("${(@)found/$'\t'/:}")
        _describe roost found
    else
        _files
    fi
}
if [[ $funcstack[1] == _roost ]]; then _roost; else compdef _roost roost; fi""",
    "fish": """function __roost_complete
    set -l word (commandline -ct)
    roost completion fish --words (commandline -opc)[2..] "$word" 2>/dev/null | string match -r '.+'
    or __fish_complete_path "$word"
end
complete -c roost -f -a '(__roost_complete)'""",
}
_POOL_SECONDS = 1.0


def completion_command(arguments: list[str]) -> int:
    parser = parser_for(
        "completion",
        "Print a script that makes a shell complete verbs, options, job ids and machine names.",
        "bash >> ~/.bashrc",
        "zsh >> ~/.zshrc      (after compinit)",
        "fish > ~/.config/fish/completions/roost.fish",
    )
    parser.add_argument("shell", choices=_SCRIPTS)
    parser.add_argument("--words", nargs=REMAINDER, help=SUPPRESS)
    # Set apart here, since argparse would take a `--` among them for its own.
    split = arguments.index("--words") if "--words" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    if words := arguments[split + 1 :]:
        for word, meaning in candidates(words[:-1], words[-1]).items():
            if word.startswith(words[-1]):
                print(plain(word), *filter(None, [plain(meaning)]), sep="\t")
    else:
        print(_SCRIPTS[options.shell])
    return 0


def candidates(before: list[str], word: str) -> dict[str, str]:
    """What may follow these words, each with its meaning."""
    verbs = {verb: summary for group in VERBS.values() for verb, (_, summary) in group.items()}
    if not before:
        return {"--help": "list the verbs", "--version": ""} if word.startswith("-") else verbs
    if before[0] not in verbs or "--" in before or (parser := _parser_of(before[:1])) is None:
        return {}
    path, wanted, positionals = before[:1], None, _positionals(parser)
    for earlier in before[1:]:
        if wanted:
            wanted = wanted if earlier == "=" else None  # bash splits --name=value in three
        elif option := parser._option_string_actions.get(earlier):
            wanted = None if option.nargs == 0 else option
        elif not positionals or earlier.startswith("-"):
            continue
        elif positionals[0].nargs == REMAINDER:
            return {}
        elif earlier in (positionals[0].choices or ()) and _is_action(
            parser, inner := _parser_of([*path, earlier])
        ):
            assert inner is not None
            path, parser, positionals = [*path, earlier], inner, _positionals(inner)
        elif positionals[0].nargs in (None, OPTIONAL):
            positionals.pop(0)
    if wanted is None and word.startswith("-"):
        options = parser._option_string_actions.items()
        return {name: action.help or "" for name, action in options if action.help != SUPPRESS}
    action = wanted or next(iter(positionals), None)
    return _values(action, path) if action else {}


def _parser_of(path: list[str]) -> ArgumentParser | None:
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            dispatch([*path, "--help"])
    except ParserExit as shown:
        return shown.parser
    return None


def _is_action(outer: ArgumentParser, inner: ArgumentParser | None) -> bool:
    """Whether a choice, as in `roost dag submit`, has a parser of its own."""
    return inner is not None and inner.prog != outer.prog


def _positionals(parser: ArgumentParser) -> list[Action]:
    return [action for action in parser._actions if not action.option_strings]


def _values(action: Action, path: list[str]) -> dict[str, str]:
    if action.choices:
        described = action._choices_actions if isinstance(action, _SubParsersAction) else []
        return dict.fromkeys(map(str, action.choices), "") | {a.dest: a.help or "" for a in described}
    if action.metavar not in ("ID", "MACHINE"):
        return {}
    import asyncio

    from roost.client.pool import AsyncPool

    async def ask() -> dict[str, str]:
        async with asyncio.timeout(_POOL_SECONDS), AsyncPool() as pool:
            return await (_clusters(pool, path[0] == "dag") if action.metavar == "ID" else _machines(pool))

    with suppress(RoostError, TimeoutError):
        return asyncio.run(ask())
    return {}


async def _clusters(pool: "AsyncPool", only_dags: bool) -> dict[str, str]:
    batches = (await pool.batches(limit=200)).batches
    return {str(b.cluster): b.name or b.owner for b in batches if b.below is not None or not only_dags}


async def _machines(pool: "AsyncPool") -> dict[str, str]:
    # A shell puts these on the command line as they are.
    names = (str(slot["Machine"]) for slot in await pool.slots(attributes=["Machine"]))
    return {name: "" for name in names if name.translate(str.maketrans("", "", "-_.")).isalnum()}
