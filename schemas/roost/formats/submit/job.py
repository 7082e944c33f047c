"""From macros to attributes: reads the commands, then applies each topic's rules in turn."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from roost.formats.errors import FormatError, Location
from roost.formats.macros import BASE_FOLDER, Batch, Text
from roost.formats.submit import files, policy, program, requirements, resources, support, transfer, values
from roost.formats.submit.columns import Column, Varying, collapsed, each
from roost.formats.submit.commands import COMMANDS, command_for
from roost.formats.submit.context import SubmitContext
from roost.formats.submit.draft import Draft
from roost.formats.submit.groups import Group, count_jobs, job_variables
from roost.formats.submit.predefined import CLUSTER, NODE, PROCESS

_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SET_BY_THE_QUEUE = frozenset({"clusterid", "procid", "owner", "user", "qdate", "globaljobid"})


def make_jobs(
    run: Sequence[Group], context: SubmitContext, cluster: int | Sequence[int], first_process: int
) -> Draft:
    """Given several clusters, each job is the only one of its own."""
    macros, queue, location = run[0]
    draft = Draft(context, count_jobs(run), location)
    variables = job_variables(run, first_process)
    variables |= (
        {CLUSTER: str(cluster)} if isinstance(cluster, int) else {CLUSTER: [*map(str, cluster)], PROCESS: "0"}
    )
    defined = {
        definition.name.lower(): (definition.name, definition.location) for definition in macros.definitions()
    }
    defined |= {name.lower(): (name, location) for name in queue.variables}

    # These two come first, as $(Node) and $Ff() depend on them.
    batch = Batch(macros, draft.count, variables)
    _read_command(draft, batch, defined, "universe")
    _read_command(draft, batch, defined, "initialdir")
    program.set_universe(draft)
    program.set_folder(draft)
    variables[BASE_FOLDER] = draft["Iwd"]
    variables[NODE] = each({values.PARALLEL: values.NODE_PLACEHOLDER}.get, draft["JobUniverse"], "")
    batch = Batch(macros, draft.count, variables)
    for name, _ in defined.values():
        if command_for(name):
            macros.used.add(name.lower())
            _read_command(draft, batch, defined, name)

    program.set_program(draft)
    transfer.set_transfer(draft)
    files.check_files(draft)
    resources.set_resources(draft)
    policy.set_policy(draft)
    _set_site_attributes(draft)
    # Custom attributes overrule what commands set, and the requirements follow from the outcome.
    for key, (name, where) in defined.items():
        if key.startswith("my."):
            _set_custom_attribute(draft, name[3:], batch.get(key) or "", where)
    support.check_support(draft)
    requirements.set_requirements(draft)
    return draft


def _read_command(
    draft: Draft, batch: Batch, defined: dict[str, tuple[str, Location | None]], name: str
) -> None:
    command = command_for(name) or COMMANDS[name]
    spelling = next(filter(defined.__contains__, command.spellings), None)
    if spelling is None or command.name in draft.locations:
        return
    draft.locations[command.name] = defined[spelling][1]
    with draft.about(command.name):
        try:
            value = draft.settings[command.name] = _read(command.read, batch.get(spelling) or "")
        except FormatError as error:
            from difflib import get_close_matches

            # Any other request is taken for one of a custom resource.
            if command.name not in COMMANDS and (near := get_close_matches(command.name, COMMANDS, 1, 0.8)):
                raise FormatError(f"{error.cause}; did you mean {near[0]}?", error.location) from None
            raise
    if command.attribute:
        draft[command.attribute] = value


def _read(read: Callable[[str], Any], text: Text) -> Varying[Any]:
    """An empty value is the same as none. White space around a path is part of it."""
    if isinstance(text, str):
        text = text if read is str else text.strip()
        return read(text) if text else None
    column = Column(text if read is str else map(str.strip, text))
    if not all(column):
        return each(lambda entry: read(entry) if entry else None, column)
    return collapsed(column) if read is str else each(read, column)


def _set_site_attributes(draft: Draft) -> None:
    site = draft.context.site
    for entry in site.words("SUBMIT_ATTRS") + site.words("SUBMIT_EXPRS"):
        name = entry.removeprefix("+")
        draft.default(name, site.expression(name))


def _set_custom_attribute(draft: Draft, name: str, text: Text, location: Location | None) -> None:
    command = f"+{name}"
    draft.locations[command] = location
    with draft.about(command):
        if not _ATTRIBUTE_NAME.fullmatch(name):
            raise FormatError("an attribute's name has only letters, digits and _, and starts with no digit")
        value = _read(values.expression, text)
    if name.lower() in _SET_BY_THE_QUEUE:
        draft.warn(command, "ignored, as the queue sets this attribute")
    else:
        draft[name] = value
        draft.settings[command.lower()] = value
