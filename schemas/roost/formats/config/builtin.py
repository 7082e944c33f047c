"""The macros that every configuration starts with, which HTCondor's files take for granted."""

from roost.formats.config.detected import DETECTORS
from roost.formats.macros import Macros, expand, literal
from roost.formats.macros.conditions import LANGUAGE_VERSION, TRUTH_WORDS

_CONSTANTS = {
    "MINUTE": "60",
    "HOUR": "3600",
    "CONDOR_VERSION": ".".join(map(str, LANGUAGE_VERSION)),
    "REQUIRE_LOCAL_CONFIG_FILE": "true",
    "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP": r"^[.#]|~$|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved)$",
    # Other names for what is detected.
    "NUM_CPUS": "$(DETECTED_CPUS_LIMIT)",
    "UID_DOMAIN": "$(FULL_HOSTNAME)",
    "FILESYSTEM_DOMAIN": "$(FULL_HOSTNAME)",
    "IP_ADDRESS_IS_V6": "$(IP_ADDRESS_IS_IPV6)",
    "OPSYSLEGACY": "$(OPSYS)",
    "OPSYSSHORTNAME": "$(OPSYSNAME)",
    "OPSYSANDVER": "$(OPSYSNAME)$(OPSYSMAJORVER)",
    "OPSYS_AND_VER": "$(OPSYSANDVER)",
    "OPSYS_VER": "$(OPSYSVER)",
    "UNAME_ARCH": "$(UTSNAME_MACHINE)",
    "UNAME_OPSYS": "$(UTSNAME_SYSNAME)",
    # A machine's policy, so that `START = ($(START)) && ...` has something to build on.
    "START": "True",
    "SUSPEND": "False",
    "CONTINUE": "True",
    "PREEMPT": "False",
    "KILL": "False",
    "WANT_SUSPEND": "False",
    "WANT_VACATE": "True",
    "IS_OWNER": "False",
    "MachineMaxVacateTime": "$(MaxVacateTime)",
    # The vocabulary that policies are written in.
    "MaxVacateTime": "10 * $(MINUTE)",
    "MaxSuspendTime": "10 * $(MINUTE)",
    "StartIdleTime": "15 * $(MINUTE)",
    "ContinueIdleTime": "5 * $(MINUTE)",
    "BackgroundLoad": "0.3",
    "HighLoad": "0.5",
    "StateTimer": "(time() - EnteredCurrentState)",
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "ActivationTimer": "ifThenElse(isUndefined(JobStart), 0, time() - JobStart)",
    "NonCondorLoadAvg": "(LoadAvg - CondorLoadAvg)",
    "CpuIdle": "($(NonCondorLoadAvg) <= $(BackgroundLoad))",
    "CpuBusy": "($(NonCondorLoadAvg) >= $(HighLoad))",
    "CpuBusyTimer": "ifThenElse(CpuBusyValue =?= 1, time() - CpuBusyTime, 0)",
    "KeyboardBusy": "(KeyboardIdle < $(MINUTE))",
    "KeyboardNotBusy": "(!($(KeyboardBusy)))",
    "ConsoleBusy": "(ConsoleIdle < $(MINUTE))",
    "MachineBusy": "($(CpuBusy) || $(KeyboardBusy))",
    "JustCpu": "($(CpuBusy) && $(KeyboardNotBusy))",
    "SmallJob": "(TARGET.ImageSize < 15 * 1024)",
    "MediumJob": "(!($(SmallJob)) && !($(BigJob)))",
    "BigJob": "(TARGET.ImageSize >= 50 * 1024)",
    "STANDARD": "1",
    "VANILLA": "5",
    "MPI": "8",
    "VM": "13",
    **{f"Is{name}": f"(TARGET.JobUniverse == $({name}))" for name in ("Standard", "Vanilla", "MPI", "VM")},
}
_BY_KEY = {name.lower(): value for name, value in _CONSTANTS.items()}
_SUBSYSTEMS = ("master", "schedd", "shadow", "negotiator", "collector", "startd", "starter", "submit", "tool")
_CPU_LIMIT_VARIABLES = ("OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE")


class Builtins:
    """The fallback of one configuration's macros."""

    def __init__(self, macros: Macros, subsystem: str, local_name: str | None) -> None:
        self._macros = macros
        self._values = _BY_KEY | {f"is{name}": str(name == subsystem.lower()).lower() for name in _SUBSYSTEMS}
        self._values["subsystem"] = subsystem.upper()
        self._values["localname"] = literal(local_name or subsystem.upper())
        self._values["config_root"] = literal(str(macros.cwd))

    def __call__(self, key: str) -> str | None:
        if key == "detected_cpus":
            threads = TRUTH_WORDS.get(expand("$(COUNT_HYPERTHREAD_CPUS)", self._macros).lower(), True)
            return self("detected_cores" if threads else "detected_physical_cpus")
        if key == "detected_cpus_limit":
            bounds = [
                self("detected_cpus") or "",
                *(self._macros.environ.get(n, "") for n in _CPU_LIMIT_VARIABLES),
            ]
            return str(min(int(bound) for bound in bounds if bound.isdecimal() and int(bound)))
        if key not in self._values and key in DETECTORS:
            self._values[key] = literal(str(DETECTORS[key]()))
        return self._values.get(key)
