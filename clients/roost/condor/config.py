"""condor_config_val"""

import re

from roost.cli.output import tell
from roost.condor.flags import CommandLine
from roost.formats.config import Config
from roost.formats.home import Home
from roost.formats.settings.sources import home_config, last_launch

_ROLES = ("ma|ster", "sc|hedd", "st|artd", "col|lector", "neg|otiator")
_FLAGS = {
    "v|erbose": "also say where each was set, and how it was written",
    "raw": "do not expand macros",
    "ev|aluate": "evaluate each as a ClassAd expression",
    "d|ump,sum|mary": "all that are set, or those whose names match these patterns",
    "co|nfig": "name the configuration file",
    "sub|system NAME": "as that daemon reads them",
    "lo|cal-name NAME": "as that worker reads them",
    **{role: f"the same as -subsystem {role.replace('|', '')}" for role in _ROLES},
}


def config_val_command(arguments: list[str]) -> int:
    line = CommandLine("condor_config_val [FLAG]... NAME...", _FLAGS, arguments)
    home = Home.locate()
    if "config" in line:
        print(f"Configuration source:\n\t{home.config_file}")
    elif not (line.words or "dump" in line):
        raise line.misuse("name a setting")
    role = line.value("subsystem") or line.choice(*(role.replace("|", "") for role in _ROLES)) or "tool"
    config = home_config(home, last_launch(home), role.upper(), line.value("local-name"))
    names = line.words
    if "dump" in line:
        try:
            pattern = re.compile("|".join(names), re.IGNORECASE)
        except re.error as error:
            raise line.misuse(f"that is not a regular expression: {error}") from None
        names = sorted(filter(pattern.search, config.assigned()))
    return max((_show(config, name, line) for name in names), default=0)


def _show(config: Config, name: str, line: CommandLine) -> int:
    value, definition = config.get(name), config.macros.peek(name)
    if value is None and "dump" not in line:
        tell(f"Not defined: {name}")
        return 1
    written = definition.value if definition else value
    if "raw" in line:
        value = written
    elif "evaluate" in line and value:
        from roost.classad import evaluate, unparse

        result = evaluate(unparse(config.expression(name) or 0))
        value = result if isinstance(result, str) else unparse(result)
    print(f"{name.upper()} = {value or ''}" if "verbose" in line or "dump" in line else value)
    if "verbose" in line:
        at = config.location(name)
        where = "<Default>" if at is None else f"{at.source}, line {at.line}" if at.line else at.source
        print(f" # at: {where}\n # raw: {name.upper()} = {written}\n")
    return 0
