"""A job's Requirements: the user's own, then a clause for everything else that the job needs.

As in HTCondor, most clauses are left out where the user's expression already speaks of their subject.
"""

from collections.abc import Iterable, Iterator

from roost import classad
from roost.classad import Attribute, Expr, unparse
from roost.formats.errors import FormatError
from roost.formats.submit import values
from roost.formats.submit.columns import Column, Varying, each
from roost.formats.submit.draft import Draft, first_given

Names = frozenset[str]
Clause = Varying[str | None]

_OPSYS_NAMES = frozenset(
    {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
)
_SAME_FILES = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_ENCRYPTED_FILES = ("EncryptInputFiles", "EncryptOutputFiles")
_DESTINATIONS = ("TransferOutputRemaps", "OutputDestination")
_GPU_CLAUSES = (
    ("gpus_minimum_capability", "Capability >= GPUsMinCapability"),
    ("gpus_maximum_capability", "Capability <= GPUsMaxCapability"),
    ("gpus_minimum_memory", "GlobalMemoryMb >= GPUsMinMemory"),
    ("gpus_minimum_runtime", "MaxSupportedVersion >= GPUsMinRuntime"),
)


def set_requirements(draft: Draft) -> None:
    _set_gpu_requirements(draft)
    draft.default("FileSystemDomain", draft.context.site.get("FILESYSTEM_DOMAIN"))
    verbatim = draft.setting("+requirements")
    if verbatim is not None and draft.setting("requirements") is not None:
        draft.warn("requirements", "ignored, as +Requirements takes its place")
    own = draft.setting("requirements")
    site = draft.configured(values.expression, "APPEND_REQUIREMENTS")
    for_vanilla = draft.configured(values.expression, "APPEND_REQ_VANILLA", "APPEND_REQUIREMENTS")
    appended = each(
        lambda universe: for_vanilla if universe == values.VANILLA else site, draft["JobUniverse"]
    )
    mentioned = draft.derive("requirements", _mentioned, own, appended)
    clauses = [
        each(_enclosed, own),
        each(_enclosed, appended),
        *_platform(draft, mentioned),
        *_resources(draft, mentioned),
        _files(draft, mentioned),
    ]
    generated = each(lambda *clauses: Expr(" && ".join(filter(None, clauses)) or "true"), *clauses)
    draft["Requirements"] = first_given(verbatim, generated)


def _mentioned(*expressions: Attribute | None) -> Names:
    names: Names = frozenset()
    for expression in expressions:
        if isinstance(expression, Expr):
            found = classad.references(expression)
            if "requirements" in found.bare | found.my:
                raise FormatError("the expression refers to itself; to extend it, write $(requirements)")
            names |= found.bare | found.target
    return names


def _enclosed(expression: Attribute | None) -> str | None:
    return None if expression is None else f"({unparse(expression)})"


def _set_gpu_requirements(draft: Draft) -> None:
    if draft["RequestGPUs"] is not None:
        limits = (draft[clause.split()[-1]] for _, clause in _GPU_CLAUSES)
        draft["RequireGPUs"] = each(_gpu_requirements, draft["RequireGPUs"], *limits)
        return
    for command in ("require_gpus", *(command for command, _ in _GPU_CLAUSES)):
        if draft.setting(command) is not None:
            draft.warn(command, "ignored without request_gpus")


def _gpu_requirements(own: Attribute | None, *limits: Attribute | None) -> Attribute | None:
    clauses = [
        clause
        for (_, clause), limit in zip(_GPU_CLAUSES, limits, strict=True)
        if limit is not None and clause.split()[0].lower() not in values.reads(own)
    ]
    return Expr(" && ".join(filter(None, [_enclosed(own), *clauses]))) if clauses else own


def _platform(draft: Draft, mentioned: Varying[Names]) -> Iterator[Clause]:
    arch = f"(TARGET.Arch == {unparse(draft.context.site.get('ARCH') or '')})"
    java = each(lambda universe: universe == values.JAVA, draft["JobUniverse"])
    yield each(
        lambda java, names: "TARGET.HasJava" if java else None if "arch" in names else arch, java, mentioned
    )
    image = each(_image_support, first_given(draft["ContainerImageFullPath"], draft["ContainerImage"]))
    yield each(_system, java, draft["WantDocker"], draft["WantContainer"], image, mentioned)
    yield each(_singularity, draft["SingularityImage"], mentioned)
    yield each(_docker_network, draft["WantDocker"], draft["DockerNetworkType"])
    yield _if_set(draft["CUDAVersion"], "(CUDAVersion <= TARGET.CUDAMaxSupportedVersion)")
    yield _if_set(draft["EncryptExecuteDirectory"], "TARGET.HasEncryptExecuteDirectory")


def _if_set(value: Varying[Attribute | None], clause: str) -> Clause:
    return each(lambda value: clause if value else None, value)


def _image_support(image: Attribute | None) -> str:
    if not isinstance(image, str) or image.startswith("docker:"):
        return "HasDockerURL"
    return "HasSIF" if image.endswith(".sif") else "HasSandboxImage"


def _system(java: bool, docker: object, container: object, image_support: str, names: Names) -> str | None:
    if docker:
        return "TARGET.HasDocker"
    if container:
        return f"TARGET.HasContainer && TARGET.{image_support}"
    # Workers run Linux, whatever the submitter's system.
    return None if java or names & _OPSYS_NAMES else '(TARGET.OpSys == "LINUX")'


def _singularity(image: object, names: Names) -> str | None:
    """HTCondor leaves this to the site, but without it the job could land where it can only be held."""
    if not image or "hassingularity" in names:
        return None
    return "TARGET.HasDockerURL" if str(image).startswith("docker://") else "TARGET.HasSingularity"


def _docker_network(docker: object, network: object) -> str | None:
    if docker and network not in (None, "host", "none", "nat"):
        return "stringListMember(MY.DockerNetworkType,TARGET.DockerNetworks)"
    return None


def _resources(draft: Draft, mentioned: Varying[Names]) -> Iterator[Clause]:
    yield each(_at_least, "Disk", 0, draft["RequestDisk"])
    yield each(_at_least, "Memory", 1, draft["RequestMemory"])
    cpus = each(_at_least, "Cpus", 1, draft["RequestCpus"])
    yield each(lambda clause, names: None if "cpus" in names else clause, cpus, mentioned)
    custom = draft.context.site.boolean("SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS") is not False
    for key, name in sorted(draft.names.items()):
        resource = name[len("Request") :]
        is_request = key.startswith("request") and len(resource) > 1 and resource[0] != "_"
        if (
            is_request
            and resource.lower() not in ("disk", "memory", "cpus")
            and (custom or key == "requestgpus")
        ):
            yield each(_custom, resource, draft[name], draft[f"Require{resource}"] is not None, mentioned)


def _at_least(resource: str, free: int, request: Attribute | None) -> str | None:
    if request is None or (isinstance(request, int | float) and request <= free):
        return None
    return f"(TARGET.{resource} >= Request{resource})"


def _custom(resource: str, request: Attribute | None, has_properties: bool, names: Names) -> str | None:
    if not request or isinstance(request, bool) or resource.lower() in names:
        return None
    if isinstance(request, str):
        return f"regexp(Request{resource},TARGET.{resource})"
    if has_properties:
        return f"(countMatches(MY.Require{resource},TARGET.Available{resource}) >= Request{resource})"
    return _at_least(resource, 0, request)


def _files(draft: Draft, mentioned: Varying[Names]) -> Clause:
    needs = each(
        _transfer_needs,
        _schemes(draft["TransferInput"]),
        each(lambda *schemes: sum(schemes, ()), *map(_schemes, (draft[name] for name in _DESTINATIONS))),
        draft["TransferPlugins"],
        any(draft[name] is not None for name in _ENCRYPTED_FILES),
        mentioned,
    )
    return each(_access, draft["JobUniverse"], draft["ShouldTransferFiles"], needs, mentioned)


def _schemes(lists: Varying[Attribute | None]) -> Varying[tuple[str, ...]]:
    if isinstance(lists, Column) and "://" not in "".join(map(str, lists)):
        return ()
    return each(lambda text: tuple(values.LISTED_URL.findall(text)) if isinstance(text, str) else (), lists)


def _transfer_needs(
    inputs: Iterable[str], outputs: Iterable[str], plugins: Attribute | None, encrypted: bool, names: Names
) -> str:
    needs = ["TARGET.HasJobTransferPlugins" if plugins else "TARGET.HasFileTransfer"]
    if encrypted:
        needs.append("TARGET.HasPerFileEncryption")
    if "hasfiletransferpluginmethods" not in names:
        brought = {
            scheme
            for entry in str(plugins or "").lower().split(";")
            for scheme in values.words(entry.split("=")[0])
        }
        for scheme in sorted({scheme.lower() for scheme in (*inputs, *outputs)} - brought):
            needs.append(f'stringListIMember("{scheme}",TARGET.HasFileTransferPluginMethods)')
    return " && ".join(needs)


def _access(universe: object, should: object, transfer_needs: str, names: Names) -> str | None:
    if universe in (values.LOCAL, values.SCHEDULER):
        return None
    same_files = None if "filesystemdomain" in names else _SAME_FILES
    if should == "NO":
        return same_files
    if names & {"hasfiletransfer", "hasjobtransferplugins"}:
        return None
    return f"({same_files} || ({transfer_needs}))" if same_files and should == "IF_NEEDED" else transfer_needs
