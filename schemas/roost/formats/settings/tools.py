"""What a startd takes from the configuration for running jobs: containers, Java, plugins and limits."""

import shlex

import msgspec

from roost.classad import Attribute
from roost.formats.config import Config
from roost.formats.errors import FormatError, excerpt

_MEMORY_POLICIES = ("hard", "soft", "custom", "none")
_USUAL_CACHE_MB = 20 * 1024


class VolumeSettings(msgspec.Struct, frozen=True):
    name: str
    mapping: str
    # None is offered, and never mounted.
    condition: Attribute | None


class ToolSettings(msgspec.Struct, frozen=True):
    """Programs are named as on a command line. An empty one is turned off."""

    docker: list[str] = []
    podman: list[str] = []
    engine_arguments: list[str] = []
    under_init: bool = True
    volumes: list[VolumeSettings] = []
    networks: list[str] = []
    # The first that is found.
    apptainers: list[str] = []
    apptainer_arguments: list[str] = []
    binds: Attribute = ""
    java: str = ""
    plugins: list[str] = []
    cache_mb: int = 0
    limits_memory: bool = True
    # None is the daemons' own, if it is delegated to them; empty is none.
    cgroup: str | None = ""
    isolates_users: bool = True


def read_tool_settings(config: Config) -> ToolSettings:
    def text(name: str, usual: str) -> str:
        return (config.get(name) or ("" if config.location(name) else usual)).strip()

    def command(name: str, usual: str = "") -> list[str]:
        try:
            return shlex.split(text(name, usual))
        except ValueError as error:
            raise FormatError(f"{name} cannot be read: {error}", config.location(name)) from None

    policy = text("CGROUP_MEMORY_LIMIT_POLICY", "hard").lower() or "hard"
    if policy not in _MEMORY_POLICIES:
        cause = f"CGROUP_MEMORY_LIMIT_POLICY must be hard or none, not {excerpt(policy)}"
        raise FormatError(cause, config.location("CGROUP_MEMORY_LIMIT_POLICY"))
    cache_mb = config.integer("INPUT_CACHE_MB")
    return ToolSettings(
        docker=command("DOCKER", "docker"),
        podman=command("PODMAN", "podman"),
        engine_arguments=command("DOCKER_EXTRA_ARGUMENTS"),
        under_init=config.boolean("DOCKER_RUN_UNDER_INIT") is not False,
        volumes=_volumes(config),
        networks=config.words("DOCKER_NETWORKS"),
        apptainers=command("SINGULARITY", "apptainer singularity"),
        apptainer_arguments=command("SINGULARITY_EXTRA_ARGUMENTS"),
        binds=config.expression("SINGULARITY_BIND_EXPR") or "",
        java=text("JAVA", "java"),
        plugins=config.words("FILETRANSFER_PLUGINS"),
        cache_mb=_USUAL_CACHE_MB if cache_mb is None else max(0, cache_mb),
        limits_memory=policy != "none",
        cgroup=text("BASE_CGROUP", "")
        if config.get("BASE_CGROUP") or config.location("BASE_CGROUP")
        else None,
        isolates_users=not config.boolean("RUN_JOBS_WITHOUT_ISOLATION"),
    )


def _volumes(config: Config) -> list[VolumeSettings]:
    mounted = {name.lower() for name in config.words("DOCKER_MOUNT_VOLUMES")}
    volumes = []
    for name in config.words("DOCKER_VOLUMES"):
        setting = f"DOCKER_VOLUME_DIR_{name}"
        mapping = (config.get(setting) or "").strip()
        if not mapping.startswith("/"):
            cause = f"{setting} must be a path such as /data or /data:/mnt:ro, as DOCKER_VOLUMES lists {name}"
            raise FormatError(cause, config.location(setting) or config.location("DOCKER_VOLUMES"))
        condition = config.expression(f"{setting}_MOUNT_IF")
        if condition is None and name.lower() in mounted:
            condition = True
        volumes.append(VolumeSettings(name, mapping if ":" in mapping else f"{mapping}:{mapping}", condition))
    return volumes
