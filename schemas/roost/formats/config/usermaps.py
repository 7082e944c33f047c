"""The maps that `userMap()` consults: lines of `* user value`, in a file or in the configuration."""

import re
from collections.abc import Iterator
from pathlib import Path

from roost.classad import MapRule, UserMaps
from roost.formats.config.settings import Config
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import Lines, read_file

_QUOTED = r'"(?:[^"\\]|\\.|(?!))*+"'
_LINE = re.compile(rf"(\S+)\s+(?:/((?:[^/\\]|\\.|(?!))*+)/(i?)|({_QUOTED}|[^\s/]\S*))\s+({_QUOTED}|\S+).*")


def read_user_maps(config: Config) -> UserMaps:
    """Those that SCHEDD_CLASSAD_USER_MAP_NAMES lists, as `classad.evaluate` takes them."""
    maps: UserMaps = {}
    for name in config.words("SCHEDD_CLASSAD_USER_MAP_NAMES"):
        file, data = f"CLASSAD_USER_MAPFILE_{name}", f"CLASSAD_USER_MAPDATA_{name}"
        try:
            if path := config.get(file):
                entries = _file_entries(config.macros.cwd / path, may_include=True)
            else:
                entries = _entries(Lines(config.get(data) or "", data), config.macros.cwd)
            for found, location in entries:
                # userMap("name.method", ...) picks the lines that start with that method.
                key = name if found[1] == "*" else f"{name}.{found[1]}"
                _add(maps.setdefault(key.lower(), []), found, location)
        except FormatError as error:
            raise error.at(config.location(file) or config.location(data)) from None
    return maps


def _file_entries(path: Path, may_include: bool) -> Iterator[tuple[re.Match[str], Location]]:
    return _entries(Lines(read_file(path), str(path)), path.parent if may_include else None)


def _entries(lines: Lines, folder: Path | None) -> Iterator[tuple[re.Match[str], Location]]:
    """`@include` starts from `folder`, and is not allowed without one."""
    while logical := lines.next_logical():
        text, location = logical
        if folder and text.startswith("@include"):
            path = folder / _unquoted(text.removeprefix("@include").strip())
            for file in sorted(filter(Path.is_file, path.glob("[!.#]*[!~]"))) if path.is_dir() else [path]:
                yield from _file_entries(file, may_include=False)
        elif found := _LINE.fullmatch(text):
            yield found, location
        else:
            raise FormatError(
                f"expected `* USER VALUE` or `* /PATTERN/ VALUE`, not {excerpt(text)}", location
            )


def _add(rules: list[MapRule], found: re.Match[str], location: Location) -> None:
    _, pattern, options, user, value = found.groups()
    if not rules or rules[-1].pattern is not None:
        rules.append(MapRule({}))
    if pattern is None:
        rules[-1].users.setdefault(_unquoted(user), _unquoted(value))
        return
    from roost.classad.functions.pcre import setting_pattern  # slow to import

    try:
        setting_pattern(pattern)
    except ValueError as error:
        raise FormatError(f"{excerpt(pattern)} is not a regular expression: {error}", location) from None
    rules[-1] = MapRule(rules[-1].users, f"(?i){pattern}" if options else pattern, _unquoted(value))


def _unquoted(field: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", field[1:-1]) if re.fullmatch(_QUOTED, field) else field
