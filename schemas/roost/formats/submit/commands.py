"""Every submit command: its spellings, how its text is read, and the attribute it sets.

A command without an attribute is a setting, which the rules that `job.py` applies turn into attributes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from roost.formats.submit import values
from roost.formats.submit.quoting import read_arguments, read_environment
from roost.formats.submit.values import (
    amount,
    boolean,
    cron_field,
    expression,
    file_list,
    integer,
    natural,
    one_of,
    signal_name,
    unquoted,
)

Reader = Callable[[str], Any]


class Command(NamedTuple):
    name: str
    read: Reader
    attribute: str | None
    spellings: tuple[str, ...]  # lower case; the first that is defined counts


def _sets(name: str, attribute: str, read: Reader, *aliases: str) -> Command:
    """A command that may also be spelt as its attribute."""
    return Command(name, read, attribute, tuple(dict.fromkeys(map(str.lower, (name, attribute, *aliases)))))


def _sets_only(name: str, attribute: str, read: Reader, *aliases: str) -> Command:
    """A command whose attribute's name is free for use as a macro."""
    return _setting(name, read, *aliases)._replace(attribute=attribute)


def _setting(name: str, read: Reader, *aliases: str) -> Command:
    return Command(name, read, None, tuple(map(str.lower, (name, *aliases))))


UNIVERSES = {
    "standard": 1,
    "vanilla": values.VANILLA,
    "scheduler": values.SCHEDULER,
    "grid": 9,
    "java": values.JAVA,
    "parallel": values.PARALLEL,
    "local": values.LOCAL,
    "vm": 13,
}

_universe = one_of(
    {name: name for name in (*UNIVERSES, "docker", "container")}
    | {str(number): name for name, number in UNIVERSES.items()}
)
_should_transfer = one_of(
    dict.fromkeys(("yes", "true", "always"), "YES")
    | dict.fromkeys(("no", "false", "never"), "NO")
    | dict.fromkeys(("if_needed", "auto"), "IF_NEEDED")
)
_when_to_transfer = one_of(
    {when.lower(): when for when in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER")}
)
_notification = one_of({"never": 0, "always": 1, "complete": 2, "error": 3, "start": 4})

_PROGRAM = (
    _setting("universe", _universe, "JobUniverse"),
    _setting("executable", str, "Cmd"),
    _setting("shell", str),
    _sets_only("arguments", "Arguments", read_arguments, "arguments2", "Args"),
    _sets_only("environment", "Environment", read_environment, "environment2", "Env"),
    _setting("allow_arguments_v1", boolean),
    _setting("allow_environment_v1", boolean),
    _setting("getenv", str.strip, "get_env"),
    _setting("initialdir", str, "Iwd", "initial_dir", "job_iwd"),
    _sets("remote_initialdir", "RemoteIwd", str),
    _sets_only("input", "In", str, "stdin"),
    _sets_only("output", "Out", str, "stdout"),
    _sets_only("error", "Err", str, "stderr"),
    _sets("stack_size", "StackSize", expression),
    _sets("core_size", "CoreSize", integer),
    _sets("run_as_owner", "RunAsOwner", boolean),
    _sets("load_profile", "LoadProfile", boolean),
    _sets("primary_unix_group", "PrimaryUnixGroup", str),
    _sets("want_job_networking", "WantJobNetworking", boolean),
    _sets("want_io_proxy", "WantIOProxy", boolean),
    _setting("machine_count", str.strip, "MachineCount", "node_count", "NodeCount"),
    _sets("want_parallel_scheduling", "WantParallelScheduling", boolean),
    _sets("jar_files", "JarFiles", str),
    _sets("java_vm_args", "JavaVMArguments", read_arguments, "java_vm_arguments", "JavaVMArgs"),
)

_CONTAINERS = (
    _sets("docker_image", "DockerImage", unquoted),
    _sets("docker_network_type", "DockerNetworkType", str),
    _sets("docker_pull_policy", "DockerPullPolicy", str),
    _sets("docker_override_entrypoint", "DockerOverrideEntrypoint", boolean),
    _sets("docker_send_credentials", "DockerSendCredentials", boolean),
    _sets("container_image", "ContainerImage", unquoted),
    _sets("container_target_dir", "ContainerTargetDir", unquoted),
    _sets("container_service_names", "ContainerServiceNames", str),
    _sets("container_is_common", "ContainerIsCommon", boolean),
    _sets("transfer_container", "TransferContainer", boolean),
    _sets("mount_under_scratch", "MountUnderScratch", unquoted),
)

_RECORDS = (
    _sets("log", "UserLog", str),
    _sets("log_xml", "UserLogUseXML", boolean),
    _sets("dagman_log", "DAGManNodesLog", str),
    _sets("dag_node_name", "DAGNodeName", str),
    _sets("dagman_job_id", "DAGManJobId", natural),
    _sets("submit_event_notes", "SubmitEventNotes", str),
    _sets("submit_event_user_notes", "SubmitEventUserNotes", str),
    _sets("submit_event_notes_attrs", "SubmitEventNotesAttrs", str),
    _sets("ulog_execute_attrs", "UserLogExecuteEventAttrs", str),
    _sets("job_ad_information_attrs", "JobAdInformationAttrs", str),
    _sets("job_machine_attrs", "JobMachineAttrs", str),
    _sets("job_machine_attrs_history_length", "JobMachineAttrsHistoryLength", natural),
    _sets("match_list_length", "LastMatchListLength", integer),
    _sets("batch_name", "JobBatchName", unquoted),
    _sets("batch_id", "JobBatchId", unquoted),
    _sets("jobset", "JobSetName", unquoted),
    _sets("description", "JobDescription", str),
    _sets("project_name", "ProjectName", unquoted),
    _sets("notification", "JobNotification", _notification),
    _sets("notify_user", "NotifyUser", str),
    _sets("email_attributes", "EmailAttributes", values.word_list),
    _sets("manifest", "ManifestDesired", boolean),
    _sets("manifest_dir", "ManifestDir", str),
    _sets("starter_debug", "JobStarterDebug", unquoted),
    _sets("starter_log", "JobStarterLog", unquoted),
)

_MATCHING = (
    _sets("requirements", "Requirements", expression),
    _sets("rank", "Rank", expression, "preferences"),
    _sets("request_cpus", "RequestCpus", amount),
    _setting("request_memory", str.strip, "RequestMemory"),
    _setting("request_disk", str.strip, "RequestDisk"),
    *(
        _setting(f"retry_request_{resource}{part}", str.strip)
        for resource in ("memory", "disk")
        for part in ("", "_increase", "_max")
    ),
    _sets("request_gpus", "RequestGPUs", amount),
    _sets("require_gpus", "RequireGPUs", expression),
    _sets("gpus_minimum_capability", "GPUsMinCapability", expression),
    _sets("gpus_maximum_capability", "GPUsMaxCapability", expression),
    _sets("gpus_minimum_memory", "GPUsMinMemory", values.mebibytes),
    _sets("gpus_minimum_runtime", "GPUsMinRuntime", values.runtime_version),
    _sets("cuda_version", "CUDAVersion", values.cuda_version),
    _sets("image_size", "ImageSize", values.positive_kibibytes),
    _sets("disk_usage", "DiskUsage", values.positive_kibibytes),
    _sets("priority", "JobPrio", integer, "prio"),
    _sets("nice_user", "NiceUser", boolean),
    _sets_only("accounting_group", "AcctGroup", values.account_name, "AccountingGroup"),
    _sets("accounting_group_user", "AcctGroupUser", values.account_name),
    _sets_only("concurrency_limits", "ConcurrencyLimits", values.concurrency_limits),
    _setting("concurrency_limits_expr", expression),
)

_TRANSFER = (
    _sets("should_transfer_files", "ShouldTransferFiles", _should_transfer),
    _sets("when_to_transfer_output", "WhenToTransferOutput", _when_to_transfer),
    _sets("transfer_executable", "TransferExecutable", boolean),
    _sets_only("transfer_input_files", "TransferInput", file_list, "TransferInputFiles"),
    _sets_only("transfer_output_files", "TransferOutput", file_list, "TransferOutputFiles"),
    _setting("transfer_common_input", file_list, "CommonInputFiles"),
    _setting("public_input_files", file_list, "PublicInputFiles"),
    _sets("transfer_output_remaps", "TransferOutputRemaps", values.remap_list),
    _sets("preserve_relative_paths", "PreserveRelativePaths", boolean),
    _sets("transfer_input", "TransferIn", boolean),
    _sets("transfer_output", "TransferOut", boolean),
    _sets("transfer_error", "TransferErr", boolean),
    _sets("stream_input", "StreamIn", boolean),
    _sets("stream_output", "StreamOut", boolean),
    _sets("stream_error", "StreamErr", boolean),
    _sets("output_destination", "OutputDestination", str),
    _sets("output_directory", "OutputDirectory", str),
    _sets("transfer_plugins", "TransferPlugins", str),
    _sets("max_transfer_input_mb", "MaxTransferInputMB", expression),
    _sets("max_transfer_output_mb", "MaxTransferOutputMB", expression),
    _sets("erase_output_and_error_on_restart", "EraseOutputAndErrorOnRestart", boolean),
    _sets("skip_if_dataflow", "SkipIfDataflow", boolean),
    _setting("skip_filechecks", lambda text: "warn" if text.lower() == "warn" else boolean(text)),
    _sets("checkpoint_exit_code", "SuccessCheckpointExitCode", integer),
    _sets("transfer_checkpoint_files", "TransferCheckpoint", str),
    _sets("checkpoint_destination", "CheckpointDestination", str),
    _sets("encrypt_execute_directory", "EncryptExecuteDirectory", boolean),
    _sets("encrypt_input_files", "EncryptInputFiles", str),
    _sets("encrypt_output_files", "EncryptOutputFiles", str),
    _sets("dont_encrypt_input_files", "DontEncryptInputFiles", str),
    _sets("dont_encrypt_output_files", "DontEncryptOutputFiles", str),
)

_CREDENTIALS = (
    _sets("x509userproxy", "x509userproxy", str),
    _setting("use_x509userproxy", boolean),
    _setting("delegate_job_gsi_credentials_lifetime", integer),
    _setting("use_scitokens", lambda text: text.lower() == "auto" or boolean(text), "use_scitoken"),
    _sets("scitokens_file", "ScitokensFile", str),
    _sets_only("use_oauth_services", "OAuthServicesNeeded", values.word_list, "UseOAuthServices"),
    _setting("rendezvousdir", str),
    _sets("aws_region", "AWSRegion", str),
    _sets("aws_access_key_id_file", "EC2AccessKeyId", str, "s3_access_key_id_file", "gs_access_key_id_file"),
    _sets(
        "aws_secret_access_key_file",
        "EC2SecretAccessKey",
        str,
        "s3_secret_access_key_file",
        "gs_secret_access_key_file",
    ),
)

_POLICY = (
    _setting("hold", boolean),
    _sets("pausable", "Pausable", boolean),
    _sets("periodic_hold", "PeriodicHold", expression),
    _sets("periodic_hold_reason", "PeriodicHoldReason", expression),
    _sets("periodic_hold_subcode", "PeriodicHoldSubCode", expression),
    _sets("periodic_release", "PeriodicRelease", expression),
    _sets("periodic_remove", "PeriodicRemove", expression),
    _sets("periodic_vacate", "PeriodicVacate", expression),
    _sets("on_exit_hold", "OnExitHold", expression),
    _sets("on_exit_hold_reason", "OnExitHoldReason", expression),
    _sets("on_exit_hold_subcode", "OnExitHoldSubCode", expression),
    _sets("on_exit_remove", "OnExitRemove", expression),
    _sets("max_retries", "JobMaxRetries", integer),
    _sets("success_exit_code", "JobSuccessExitCode", integer),
    _setting("retry_until", expression),
    _sets("allowed_job_duration", "AllowedJobDuration", amount),
    _sets("allowed_execute_duration", "AllowedExecuteDuration", amount),
    _sets("leave_in_queue", "LeaveJobInQueue", expression),
    _sets("keep_claim_idle", "KeepClaimIdle", expression),
    _sets("max_idle", "JobMaterializeMaxIdle", integer, "materialize_max_idle"),
    _sets("max_materialize", "JobMaterializeLimit", integer),
    _sets("kill_sig", "KillSig", signal_name),
    _sets("remove_kill_sig", "RemoveKillSig", signal_name),
    _sets("hold_kill_sig", "HoldKillSig", signal_name),
    _sets("kill_sig_timeout", "KillSigTimeout", natural),
    _sets("job_max_vacate_time", "JobMaxVacateTime", expression),
    _sets("max_job_retirement_time", "MaxJobRetirementTime", expression),
    _sets("want_graceful_removal", "WantGracefulRemoval", expression),
    _sets("job_lease_duration", "JobLeaseDuration", amount),
    _sets("next_job_start_delay", "NextJobStartDelay", expression),
    _sets("noop_job", "IsNoopJob", expression),
    _sets("noop_job_exit_code", "NoopJobExitCode", expression),
    _sets("noop_job_exit_signal", "NoopJobExitSignal", expression),
    _sets("deferral_time", "DeferralTime", amount),
    _sets_only("cron_window", "DeferralWindow", amount, "CronWindow", "deferral_window", "DeferralWindow"),
    _sets_only(
        "cron_prep_time", "DeferralPrepTime", amount, "CronPrepTime", "deferral_prep_time", "DeferralPrepTime"
    ),
    _sets("cron_minute", "CronMinute", cron_field(0, 59)),
    _sets("cron_hour", "CronHour", cron_field(0, 23)),
    _sets("cron_day_of_month", "CronDayOfMonth", cron_field(1, 31)),
    _sets("cron_month", "CronMonth", cron_field(1, 12)),
    _sets("cron_day_of_week", "CronDayOfWeek", cron_field(0, 7)),
)

COMMANDS = {
    command.name: command
    for command in (*_PROGRAM, *_CONTAINERS, *_RECORDS, *_MATCHING, *_TRANSFER, *_CREDENTIALS, *_POLICY)
}
SPELLINGS = {spelling: command for command in COMMANDS.values() for spelling in command.spellings}

# As custom resources these would leave the job waiting for ever.
MISSPELT_REQUESTS = {
    "request_cpu": "request_cpus",
    "request_gpu": "request_gpus",
    "request_gpu_memory": "gpus_minimum_memory",
    "request_gpus_memory": "gpus_minimum_memory",
}


def command_for(name: str) -> Command | None:
    """The command that a macro of this name is, if any."""
    key = name.lower()
    if (known := SPELLINGS.get(key)) is not None:
        return known
    prefix, _, resource = name.partition("_")
    if (
        prefix.lower() == "request"
        and len(resource) > 1
        and resource[0] != "_"
        and key not in MISSPELT_REQUESTS
    ):
        return Command(key, expression, f"Request{resource}", (key,))
    if key.endswith("_container_port"):
        return Command(key, values.port, name[: -len("_container_port")] + "_ContainerPort", (key,))
    return None
