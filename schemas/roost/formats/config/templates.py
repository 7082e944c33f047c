"""What `use CATEGORY : Name(arguments)` stands for. `$(1)` is the first argument."""

from roost.formats.macros.use import Templates


def _needs(count: int, usage: str) -> str:
    return f"if ! $({count}?)\nerror : too few arguments for {usage}\nendif\n"


def _without_effect(category: str, names: str, reason: str) -> dict[str, str]:
    return {name: f"warning : use {category} : {name} has no effect: {reason}" for name in names.split()}


_ROLES = {
    "Personal": "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR STARTD SCHEDD",
    "CentralManager": "DAEMON_LIST = $(DAEMON_LIST:MASTER) COLLECTOR NEGOTIATOR",
    "Submit": "DAEMON_LIST = $(DAEMON_LIST:MASTER) SCHEDD",
    "Execute": "DAEMON_LIST = $(DAEMON_LIST:MASTER) STARTD",
    "get_htcondor_central_manager": "use ROLE : CentralManager",
    "get_htcondor_submit": "use ROLE : Submit",
    "get_htcondor_execute": "use ROLE : Execute",
}


def _cron_hook(kind: str, mode: str, *settings: str) -> str:
    periodic = mode == "Periodic"
    program = 4 if periodic else 3
    usage = f"{kind}CronHook(daemon, name, {'period, ' if periodic else ''}executable [, arguments])"
    assignments = (f"MODE = {mode}", f"EXECUTABLE = $({program})", *settings)
    return (
        _needs(program, usage)
        + "$(1)_JOBLIST = $($(1)_JOBLIST) $(2)\n"
        + "".join(f"$(1)_$(2)_{assignment}\n" for assignment in assignments)
        + f"if $({program + 1}?)\n$(1)_$(2)_ARGS = $({program + 1}+)\nendif"
    )


_FEATURES = {
    "PartitionableSlot": """
        SLOT_TYPE_$(1:1) = $(2+:100%)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = true
        NUM_SLOTS_TYPE_$(1:1) = 1
    """,
    "StaticSlots": """
        SLOT_TYPE_$(1:1) = $(3+)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = false
        NUM_SLOTS_TYPE_$(1:1) = $(2:$(NUM_CPUS))
    """,
    "GPUs": "STARTD_DETECT_GPUS = -properties $(0) $(GPU_DISCOVERY_EXTRA)",
    "OneShotCronHook": _cron_hook("OneShot", "OneShot", "KILL = true", "RECONFIG_RERUN = true"),
    "PeriodicCronHook": _cron_hook("Periodic", "Periodic", "PERIOD = $(3)"),
    "ContinuousCronHook": _cron_hook("Continuous", "WaitForExit", "PERIOD = 0"),
    **{
        f"{daemon}Cron{kind}": f"use FEATURE : {kind}CronHook({daemon.upper()}_CRON, $(0))"
        for daemon in ("Startd", "Schedd")
        for kind in ("OneShot", "Periodic", "Continuous")
    },
    "Monitor": _needs(5, "Monitor(resource, mode, period, executable, metrics...)")
    + """
        STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) $(1)_MONITOR
        STARTD_CRON_$(1)_MONITOR_EXECUTABLE = $(4)
        STARTD_CRON_$(1)_MONITOR_METRICS = $(5+)
        STARTD_CRON_$(1)_MONITOR_MODE = $(2)
        STARTD_CRON_$(1)_MONITOR_PERIOD = $(3)
    """,
    "ScheddUserMapFile": _needs(2, "ScheddUserMapFile(map, file)")
    + """
        CLASSAD_USER_MAPFILE_$(1) = $(2)
        SCHEDD_CLASSAD_USER_MAP_NAMES = $(SCHEDD_CLASSAD_USER_MAP_NAMES) $(1)
    """,
    "SetJobAttrFromUserMap": _needs(3, "SetJobAttrFromUserMap(attribute, source, map [, file])")
    + """
        if $(4?)
            use FEATURE : ScheddUserMapFile($(3), $(4))
        endif
        JOB_TRANSFORM_Set$(1) = EVALSET $(1) userMap("$(3)", $(2), $(1))
        JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Set$(1)
        SUBMIT_REQUIREMENT_Require$(1) = !isUndefined($(1))
        SUBMIT_REQUIREMENT_Require$(1)_REASON = "the map $(3) has no $(1) for this job's $(2)"
        SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) Require$(1)
    """,
    "AssignProjectName": _needs(1, "AssignProjectName(map [, file])")
    + "use FEATURE : SetJobAttrFromUserMap(ProjectName, Owner, $(1+))",
    "AssignAccountingGroup": _needs(1, "AssignAccountingGroup(file [, check_request])")
    + """
        use FEATURE : ScheddUserMapFile(AssignAccountingGroup, $(1))
        JOB_TRANSFORM_AssignAccountingGroup @=end
            COPY AcctGroup RequestedAcctGroup
            EVALSET AcctGroup userMap("AssignAccountingGroup", Owner, AcctGroup)
            EVALSET AcctGroupUser Owner
            EVALSET AccountingGroup strcat(AcctGroup, ".", Owner)
        @end
        JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) AssignAccountingGroup
        IMMUTABLE_JOB_ATTRS = $(IMMUTABLE_JOB_ATTRS) AcctGroup AcctGroupUser AccountingGroup
        if $(2:true)
            SUBMIT_REQUIREMENT_CheckRequestedGroup = (RequestedAcctGroup ?: AcctGroup) == AcctGroup
            SUBMIT_REQUIREMENT_CheckRequestedGroup_REASON = strcat(Owner, " is not in that accounting group")
            SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) CheckRequestedGroup
        endif
        SUBMIT_REQUIREMENT_AssignAccountingGroup = isString(AcctGroup)
        SUBMIT_REQUIREMENT_AssignAccountingGroup_REASON = strcat(Owner, " has no accounting group")
        SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) AssignAccountingGroup
    """,
    "Policy_Expr_Fragments": "",  # always defined here
    "Policy_Hours_To_Start": """
        # New jobs stop half an hour before the working day, and the rest leave ten minutes before it.
        WorkdayBegin = ($(1:8)) * 60
        WorkdayEnd = ($(2:17)) * 60
        IsWorkday = true
        if $(3?)
            IsWorkday = (ClockDay >= $(3) && ClockDay <= $(4:5))
        endif
        RunJobsHours = (!$(IsWorkday) || ClockMin < $(WorkdayBegin) - 30 || ClockMin > $(WorkdayEnd))
        NoJobsHours = ($(IsWorkday) && ClockMin > $(WorkdayBegin) - 10 && ClockMin < $(WorkdayEnd))
    """,
    "UWCS_Desktop_Policy_Values": """
        STARTD_LATCH_EXPRS = $(STARTD_LATCH_EXPRS) CpuBusy
        UWCS_START = (KeyboardIdle > $(StartIdleTime) && \\
            ($(CpuIdle) || !member(State, {"Unclaimed", "Owner"})))
        UWCS_SUSPEND = ($(KeyboardBusy) || ($(CpuBusyTimer) > 120 && $(ActivationTimer) > 90))
        UWCS_WANT_SUSPEND = (($(SUSPEND)) && ($(IsVanilla) || $(SmallJob) || $(KeyboardNotBusy)))
        UWCS_CONTINUE = (KeyboardIdle > $(ContinueIdleTime) && $(CpuIdle) && $(ActivityTimer) > 10)
        UWCS_PREEMPT = ((Activity == "Suspended" && $(ActivityTimer) > $(MaxSuspendTime)) || \\
            (($(SUSPEND)) && !($(WANT_SUSPEND))))
        UWCS_WANT_VACATE = ($(IsVanilla) || $(ActivationTimer) > 600)
    """,
    **_without_effect(
        "FEATURE",
        "Adstash ChildCollector CommonCloudAttributesAWS CommonCloudAttributesGoogle "
        "DefaultCheckpointDestination Ganglia GPUsMonitor HPC_Annex JobsHaveInstanceIDs KRB Librarian OAuth "
        "PelicanCache PelicanRetryPolicy Remote_Config Remote_Runtime_Config TestingMode_Policy_Values",
        "Roost has no such feature",
    ),
}

_NEVER_SUSPEND = """
    SUSPEND = False
    WANT_SUSPEND = False
    CONTINUE = True
    WANT_VACATE = True
    KILL = False
"""
_OWNER_COMES_FIRST = """
    IS_OWNER = ($(START)) =?= False
    MAXJOBRETIREMENTTIME = 0
"""

# What is exceeded: the name of the test, the test, the hold subcode and the hold reason.
_LIMITS = {
    "Cpus_Exceeded": ("CPU_EXCEEDED", "CpusUsage > Cpus + 0.8", 101, "the job used more than request_cpus"),
    "Memory_Exceeded": (
        "MEMORY_EXCEEDED",
        "MemoryUsage > Memory",
        102,
        "the job used more than request_memory",
    ),
    "Disk_Exceeded": ("DISK_EXCEEDED", "DiskUsage > Disk", 104, "the job used more than request_disk"),
    "Runtime_Exceeds": (
        "RUNTIME_EXCEEDS",
        "TotalJobRunTime > $(MAX_JOB_RUNTIME)",
        103,
        "the job ran for more than $INT(MAX_JOB_RUNTIME) seconds",
    ),
}
_RUNTIME_LIMIT = "MAX_JOB_RUNTIME = $(1:24 * 3600)\n"
_PREPARATIONS = {"CPU_EXCEEDED": "use POLICY : Startd_Publish_CpusUsage\n", "RUNTIME_EXCEEDS": _RUNTIME_LIMIT}


def _limit_policies() -> dict[str, str]:
    policies = {}
    for limit, (name, test, subcode, reason) in _LIMITS.items():
        trigger = f"{_PREPARATIONS.get(name, '')}{name} = (({test}) =?= true)\n"
        policies[f"Preempt_If_{limit}"] = f"{trigger}use POLICY : Preempt_If({name})"
        policies[f"Hold_If_{limit}"] = (
            f"{trigger}HOLD_REASON_{name} = $(HOLD_REASON_{name}:{reason})\n"
            f"use POLICY : Want_Hold_If({name}, $(HOLD_SUBCODE_{name}:{subcode}), $(HOLD_REASON_{name}))"
        )
    return policies


_POLICIES = {
    "Always_Run_Jobs": _NEVER_SUSPEND
    + """
        START = True
        PREEMPT = False
        MAXJOBRETIREMENTTIME = 2147483647
        NEGOTIATOR_CONSIDER_PREEMPTION = False
        PREEMPTION_REQUIREMENTS = False
    """,
    "Desktop": """
        use FEATURE : UWCS_Desktop_Policy_Values
        START = $(UWCS_START)
        SUSPEND = $(UWCS_SUSPEND)
        WANT_SUSPEND = $(UWCS_WANT_SUSPEND)
        CONTINUE = $(UWCS_CONTINUE)
        PREEMPT = $(UWCS_PREEMPT)
        WANT_VACATE = $(UWCS_WANT_VACATE)
        KILL = False
    """
    + _OWNER_COMES_FIRST,
    "UWCS_Desktop": """
        use POLICY : Desktop
        PREEMPTION_REQUIREMENTS = MY.NiceUser =?= true || (SubmitterGroup =?= RemoteGroup && \\
            $(StateTimer) > $(HOUR) && RemoteUserPrio > 1.2 * TARGET.SubmitterUserPrio)
        PREEMPTION_RANK = 1000000 * RemoteUserPrio - (TotalJobRunTime ?: 0)
    """,
    "Desktop_Hours": """
        use FEATURE : Policy_Hours_To_Start($(0))
        START = $(RunJobsHours)
        PREEMPT = $(NoJobsHours)
    """
    + _NEVER_SUSPEND
    + _OWNER_COMES_FIRST,
    "Desktop_Idle": """
        STARTD_LATCH_EXPRS = $(STARTD_LATCH_EXPRS) CpuBusy
        START = (KeyboardIdle > $(StartIdleTime) && $(CpuIdle))
        PREEMPT = (KeyboardIdle < $(PreemptKeyboardIdleTime:60) || \\
            $(CpuBusyTimer) > $(PreemptCpuBusyTime:120))
        if $(1?)
            use FEATURE : Policy_Hours_To_Start($(0))
            START = $(RunJobsHours) || $(START)
            PREEMPT = $(NoJobsHours) && $(PREEMPT)
        endif
    """
    + _NEVER_SUSPEND
    + _OWNER_COMES_FIRST,
    "Limit_Job_Runtimes": _RUNTIME_LIMIT
    + """
        PREEMPT = Activity == "Busy" && $(ActivityTimer) > $(MAX_JOB_RUNTIME)
        MAXJOBRETIREMENTTIME = ($(MAX_JOB_RUNTIME)) + 120
    """,
    "Preempt_If": _needs(1, "Preempt_If(setting)")
    + """
        PREEMPT = ($($(1))) =?= true || ($(PREEMPT:false))
        # A job that is to go is neither suspended nor allowed to retire.
        WANT_SUSPEND = ($($(1))) =!= true && ($(WANT_SUSPEND:false))
        MAXJOBRETIREMENTTIME = ifThenElse(($($(1))) =?= true, -1, $(MAXJOBRETIREMENTTIME:0))
    """,
    "Want_Hold_If": _needs(3, "Want_Hold_If(setting, subcode, reason)")
    + """
        use POLICY : Preempt_If($(1))
        WANT_HOLD = ($($(1))) =?= true || ($(WANT_HOLD:false))
        WANT_HOLD_REASON = ifThenElse(($($(1))) =?= true, "$(3+)", $(WANT_HOLD_REASON:undefined))
        WANT_HOLD_SUBCODE = ifThenElse(($($(1))) =?= true, $(2), $(WANT_HOLD_SUBCODE:undefined))
    """,
    **_limit_policies(),
    "Startd_Publish_CpusUsage": """
        CpusUsage = ifThenElse(Activity == "Idle", 0, CondorLoadAvg)
        STARTD_ATTRS = $(STARTD_ATTRS) CpusUsage
    """,
    **_without_effect("POLICY", "OnlyRegisteredCheckpointDestinations", "Roost has no such feature"),
}

TEMPLATES: Templates = {
    "ROLE": _ROLES,
    "FEATURE": _FEATURES,
    "POLICY": _POLICIES,
    "SECURITY": _without_effect(
        "SECURITY",
        "FIPS get_htcondor_idtokens Host_Based Recommended Recommended_v9_0 Recommended_v24_0 Strong "
        "User_Based With_Authentication",
        "Roost always requires its own logins",
    ),
}
