"""Reading a configuration's sources, in their order."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from roost.formats.config.builtin import Builtins
from roost.formats.config.settings import Config
from roost.formats.config.templates import TEMPLATES
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import CONFIG, Lines, Macros, Reader, limits, read_file, run_command
from roost.formats.macros.template import NAME

_VARIABLE = re.compile(r"_condor_([\w.]+)", re.IGNORECASE | re.ASCII)
# These describe the job that a command runs in, and are not settings.
_JOB_VARIABLE = re.compile(
    r"ancestor_\w+|job_(ad|iwd|pids)|machine_ad|(scratch|remote_spool)_dir|slot(_name)?|procno|nprocs"
    r"|bin|chirp_config|wrapper_error_file",
    re.IGNORECASE,
)
_AUTO_USE = re.compile(r"auto_use_(role|feature|policy|security)_(\w+)", re.IGNORECASE)


def load_config(
    path: Path | None,
    *,
    defaults: Mapping[str, str] = {},
    beneath: Path | None = None,
    overrides: Mapping[str, str] = {},
    environ: Mapping[str, str],
    subsystem: str | None = None,
    local_name: str | None = None,
) -> Config:
    """Later sources win: built-in macros, defaults, `beneath`, the files, `_CONDOR_` variables, overrides.

    `LOCAL_NAME.X` hides `SUBSYSTEM.X`, which hides `X`, whichever source each comes from.
    Relative paths in any of the files start from the folder of the first.
    """
    macros = Macros(
        environ=dict(environ),
        cwd=path.absolute().parent if path else Path(),
        prefixes=[prefix for prefix in (local_name, subsystem) if prefix],
    )
    macros.fallback = Builtins(macros, subsystem or "TOOL", local_name)
    for name, value in defaults.items():
        macros.define(name, value)
    loader = _Loader(macros)
    for file in filter(None, (beneath, path)):
        loader.read(read_file(file), str(file))
    loader.read_local_sources()
    for variable, value in environ.items():
        if (found := _VARIABLE.fullmatch(variable)) and not _JOB_VARIABLE.fullmatch(found[1]):
            macros.define(found[1], value.strip(), Location(f"environment variable {variable}"))
    for name, value in overrides.items():
        if not NAME.fullmatch(name.strip()):
            raise FormatError(f"{excerpt(name)} is not the name of a setting", Location("command line"))
        macros.define(name.strip(), value.strip(), Location("command line"))
    loader.apply_automatic_templates()
    return Config(macros, loader.reader.warnings)


class _Loader:
    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self.reader = Reader(macros, CONFIG, TEMPLATES)
        self._done: set[str] = set()

    def read(self, text: str, source: str, line_numbers: tuple[int, ...] = ()) -> None:
        for statement in self.reader.read_lines(Lines(text, source, line_numbers)):
            if not statement.text.startswith("["):  # an .ini section heading
                raise FormatError(f"expected NAME = value, not {excerpt(statement.text)}", statement.location)

    def read_local_sources(self) -> None:
        self._read_each("LOCAL_CONFIG_DIR", self._read_folder)
        self._read_each("LOCAL_CONFIG_FILE", self._read_file)
        self._read_each("LOCAL_CONFIG_DIR", self._read_folder)

    def apply_automatic_templates(self) -> None:
        for name, _, location, _ in list(self._macros.definitions()):
            if location and (found := _AUTO_USE.fullmatch(name)) and self._current().boolean(name):
                self.read(f"use {found[1]} : {found[2]}", location.source, (location.line,))

    def _current(self) -> Config:
        return Config(self._macros)

    def _read_each(self, setting: str, read: Callable[[str], None]) -> None:
        """Read what the setting lists, which each source may change."""
        while True:
            config = self._current()
            text = (config.get(setting) or "").strip()
            entries = [text] if text.endswith("|") else config.words(setting)
            entry = next((entry for entry in entries if entry not in self._done), None)
            if entry is None:
                return
            location = config.location(setting)
            self._done.add(entry)
            if len(self._done) > limits.MAX_INCLUDES:
                raise FormatError(f"{setting} leads to more than {limits.MAX_INCLUDES:,} sources", location)
            try:
                read(entry)
            except FormatError as error:
                raise error.at(location) from None

    def _read_file(self, entry: str) -> None:
        path = self._macros.cwd / entry
        if entry.endswith("|"):
            command = entry.removesuffix("|").strip()
            self.read(run_command(command, self._macros), f"output of {command}")
        elif self._current().boolean("REQUIRE_LOCAL_CONFIG_FILE") or os.path.exists(path):
            self.read(read_file(path), str(path))

    def _read_folder(self, entry: str) -> None:
        folder = self._macros.cwd / entry
        config = self._current()
        setting = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"
        try:
            excluded = re.compile(config.get(setting) or "(?!)")
            paths = [path for path in folder.iterdir() if not excluded.search(path.name) and path.is_file()]
        except (re.error, RecursionError, OverflowError) as error:
            raise FormatError(
                f"{setting} is not a regular expression: {error}", config.location(setting)
            ) from None
        except FileNotFoundError:
            if location := config.location("LOCAL_CONFIG_DIR"):  # a default one need not exist
                self.reader.warnings.append(f"{location}: there is no folder {folder}")
            return
        except OSError as error:
            raise FormatError(f"cannot read {folder}: {error.strerror}") from None
        for path in sorted(paths):
            self.read(read_file(path), str(path))
