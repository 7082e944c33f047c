"""What a job asks of a machine: cores, memory, disk and GPUs."""

from roost.classad import Attribute, Expr, unparse
from roost.formats.errors import FormatError
from roost.formats.submit import values
from roost.formats.submit.columns import distinct, each
from roost.formats.submit.draft import Draft, first_given

_DEFAULT_MEMORY_MIB = 128


def set_resources(draft: Draft) -> None:
    draft.default("RequestCpus", first_given(draft.configured(values.amount, "JOB_DEFAULT_REQUESTCPUS"), 1))
    draft.default("RequestGPUs", draft.configured(values.amount, "JOB_DEFAULT_REQUESTGPUS"))
    _set_size(draft, "Memory", values.MIB, _DEFAULT_MEMORY_MIB)
    # A job that asked for nothing is not held to the default while its machine has room.
    draft["DefaultRequestMemory"] = each(
        lambda asked, usual: None if asked else usual, draft.setting("request_memory"), draft["RequestMemory"]
    )
    _set_size(draft, "Disk", values.KIB, draft["DiskUsage"])
    for attribute in ("RequestCpus", "RequestGPUs", "RequestMemory", "RequestDisk"):
        draft[attribute] = each(_unless_undefined, draft[attribute])


def _set_size(draft: Draft, resource: str, unit_bytes: int, usual: object) -> None:
    command = f"request_{resource.lower()}"
    texts = first = draft.setting(command)
    # `request_memory = 1GB, 4GB` is short for retry_request_memory.
    if "," in "".join(filter(None, distinct(texts))):
        first = each(lambda text: text and values.first_size(text), texts)
    if first != texts:
        draft.settings[f"retry_{command}"] = each(_later_sizes, texts, first)
        draft.locations[f"retry_{command}"] = draft.locations[command]
    missing_units = draft.context.site.get("SUBMIT_REQUEST_MISSING_UNITS")
    if missing_units and any(text and values.lacks_unit(text) for text in distinct(first)):
        complaint = "give a unit (K, M, G or T); SUBMIT_REQUEST_MISSING_UNITS asks for one"
        if missing_units.lower() == "error":
            with draft.about(command):
                raise FormatError(complaint)
        draft.warn(command, complaint)
    asked = draft.derive(command, lambda text: values.size(text, unit_bytes) if text else None, first)
    configured = draft.configured(
        lambda text: values.size(text, unit_bytes), f"JOB_DEFAULT_REQUEST{resource}"
    )
    draft[f"Request{resource}"] = first_given(asked, first_given(configured, usual))
    retry = f"retry_{command}"
    draft.default(
        f"RetryRequest{resource}",
        draft.derive(retry, lambda text: _sizes(text, unit_bytes), draft.setting(retry)),
    )
    for part in ("Increase", "Max"):
        name = f"{retry}_{part.lower()}"
        amount = draft.derive(name, lambda text: text and values.size(text, unit_bytes), draft.setting(name))
        draft.default(f"RetryRequest{resource}{part}", amount)


def _later_sizes(text: str | None, first: str | None) -> str | None:
    return text.partition(",")[2].strip() or None if text and text != first else None


def _sizes(text: str | None, unit_bytes: int) -> Attribute | None:
    if not text or values.first_size(text) == text:
        return values.size(text, unit_bytes) if text else None
    return Expr(
        "{" + ",".join(unparse(values.size(part, unit_bytes)) for part in values.file_names(text)) + "}"
    )


def _unless_undefined(value: Attribute | None) -> Attribute | None:
    return None if value == values.UNDEFINED else value
