"""What a job runs, and where: universe, container, executable, folder, streams and environment."""

import os
import re

from roost.formats.arguments import join_arguments
from roost.formats.errors import FormatError
from roost.formats.late import escape_late
from roost.formats.submit import quoting, support, values
from roost.formats.submit.columns import Column, Varying, distinct, each
from roost.formats.submit.commands import COMMANDS, UNIVERSES
from roost.formats.submit.draft import Draft, first_given
from roost.wire.tracking import WORKFLOW_ATTRIBUTE

NO_FILE = "/dev/null"

_UNDECODED = re.compile("[\udc80-\udcff]")
_REPEATED_SLASHES = re.compile(r"//+")


def set_universe(draft: Draft) -> None:
    usual = draft.configured(COMMANDS["universe"].read, "DEFAULT_UNIVERSE") or "vanilla"
    draft.settings["universe"] = first_given(draft.setting("universe"), usual)
    draft["JobUniverse"] = each(lambda name: UNIVERSES.get(name, values.VANILLA), draft.setting("universe"))
    # At once, as such a file would fail the later rules for reasons beside the point.
    support.check_command(draft, "universe")


def set_folder(draft: Draft) -> None:
    cwd = escape_late(str(draft.context.cwd))
    draft["Iwd"] = first_given(each(joined, cwd, draft.setting("initialdir")), cwd)


def set_program(draft: Draft) -> None:
    _set_container(draft)
    _set_paths(draft)
    _set_executable(draft)
    _set_environment(draft)
    _set_hosts(draft)


def joined(folder: str, path: str | None) -> str | None:
    """As in HTCondor `..` is kept, since past a symbolic link it cannot be cancelled."""
    if path is None:
        return None
    full = path if path[0] == "/" or (os.name == "nt" and os.path.isabs(path)) else f"{folder}/{path}"
    return _REPEATED_SLASHES.sub("/", full) if "//" in full else full


def _set_container(draft: Draft) -> None:
    kind = draft.derive(
        "universe", _container_kind, draft.setting("universe"), draft["DockerImage"], draft["ContainerImage"]
    )
    draft.settings["in_container"] = each(bool, kind)
    draft["WantDocker"] = each(lambda kind: kind == "docker" or None, kind)
    draft["WantContainer"] = each(lambda kind: kind == "container" or None, kind)
    for names in distinct(draft["ContainerServiceNames"]):
        for service in values.words(names or ""):
            if draft[f"{service}_ContainerPort"] is None:
                with draft.about("container_service_names"):
                    raise FormatError(f"{service} has no port; set {service}_container_port")


def _container_kind(universe: str, docker_image: str | None, container_image: str | None) -> str | None:
    if universe == "docker":
        if container_image or not docker_image:
            raise FormatError("a docker job needs docker_image, and takes no container_image")
        return "docker"
    if docker_image and container_image:
        raise FormatError("give docker_image or container_image, not both")
    if universe == "container" and not (docker_image or container_image):
        raise FormatError("a container job needs container_image or docker_image")
    return "container" if docker_image or container_image else None


def _set_paths(draft: Draft) -> None:
    for stream in ("In", "Out", "Err"):
        draft.default(stream, NO_FILE)
    for path in ("UserLog", "DAGManNodesLog", "x509userproxy", "ScitokensFile"):
        if draft[path] is not None:
            draft[path] = each(joined, draft["Iwd"], draft[path])


def _set_executable(draft: Draft) -> None:
    shell, executable = draft.setting("shell"), draft.setting("executable")
    if shell is not None:
        if executable is not None or draft["Arguments"] is not None:
            draft.warn("shell", "takes the place of executable and arguments")
        executable = first_given(each(lambda line: line and "/bin/sh", shell), executable)
        arguments = each(lambda line: line and join_arguments(["-c", line]), shell)
        draft["Arguments"] = first_given(arguments, draft["Arguments"])
    in_container = draft.setting("in_container")
    transferred = draft["TransferExecutable"]
    draft["TransferExecutable"] = draft.derive(
        "executable", _transferred, transferred, _lacking(executable), each(bool, shell), in_container
    )
    # A relative executable starts from where the job is submitted, not from initialdir.
    draft["Cmd"] = each(
        lambda folder, name, transferred: name or "" if transferred is False else joined(folder, name),
        escape_late(str(draft.context.cwd)),
        executable,
        draft["TransferExecutable"],
    )
    # There is no such program here: the dagman service runs the DAG that its arguments name.
    if isinstance(executable, str) and os.path.basename(executable) == "condor_dagman":
        draft[WORKFLOW_ATTRIBUTE] = True
    if values.JAVA in distinct(draft["JobUniverse"]):
        draft.derive("arguments", _check_main_class, draft["JobUniverse"], draft["Arguments"])
    draft.default("Arguments", "")


def _lacking(value: Varying[str | None]) -> Varying[bool]:
    return (
        False if isinstance(value, Column) and None not in value else each(lambda text: text is None, value)
    )


def _transferred(asked: bool | None, no_executable: bool, shell: bool, in_container: bool) -> bool | None:
    if no_executable and not in_container:
        raise FormatError("none is given; add a line such as `executable = run.sh`")
    return False if shell or no_executable else asked


def _check_main_class(universe: int, arguments: str | None) -> None:
    if universe == values.JAVA and not arguments:
        raise FormatError("a java job names its main class as the first argument")


def _set_environment(draft: Draft) -> None:
    context = draft.context

    def entries(getenv: str) -> dict[str, str]:
        if values.truth(getenv) and context.site.boolean("SUBMIT_ALLOW_GETENV") is False:
            raise FormatError("SUBMIT_ALLOW_GETENV forbids copying every variable; list those that you need")
        chosen = quoting.inherited(getenv, context.environ)
        for name, value in list(chosen.items()):
            if _UNDECODED.search(name + value):
                draft.warn("getenv", f"{name!r} is left out, as it is not UTF-8")
                del chosen[name]
        return {
            name: escape_late(join_arguments([f"{name}={value}"])) for name, value in chosen.items() if name
        }

    if (getenv := draft.setting("getenv")) is not None:
        with draft.about("getenv"):
            inherited = {text: entries(text) if text else {} for text in distinct(getenv)}
        draft["Environment"] = each(
            lambda own, text: quoting.with_inherited(own, inherited[text]), draft["Environment"], getenv
        )
    draft.default("Environment", "")


def _set_hosts(draft: Draft) -> None:
    count, universe = draft.setting("machine_count"), draft["JobUniverse"]
    draft["MinHosts"] = draft["MaxHosts"] = draft.derive("machine_count", _hosts, universe, count)
    if set(distinct(count)) - {None, "1"} and values.PARALLEL not in distinct(universe):
        draft.warn(
            "machine_count", "ignored outside the parallel universe; for several cores, use request_cpus"
        )


def _hosts(universe: int, machine_count: str | None) -> int:
    if universe != values.PARALLEL:
        return 1
    if machine_count is None or (count := values.integer(machine_count)) < 1:
        raise FormatError("a parallel job needs a machine_count of 1 or more")
    return count
