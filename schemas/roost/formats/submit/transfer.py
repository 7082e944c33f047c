"""File transfer: whether and when it happens, and what goes to the job's sandbox."""

import os

from roost.formats.errors import FormatError
from roost.formats.submit import values
from roost.formats.submit.columns import each
from roost.formats.submit.commands import COMMANDS
from roost.formats.submit.draft import Draft

_PULLED_BY_THE_MACHINE = ("docker://", "oras://")


def set_transfer(draft: Draft) -> None:
    for command in ("transfer_common_input", "public_input_files"):  # ways to cache what are plain inputs
        if (more := draft.setting(command)) is not None:
            draft["TransferInput"] = each(_extended, draft["TransferInput"], more)
    usual = draft.configured(COMMANDS["should_transfer_files"].read, "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES")
    asked, when = draft["ShouldTransferFiles"], draft["WhenToTransferOutput"]
    should = draft["ShouldTransferFiles"] = each(_should, asked, when, usual or "IF_NEEDED")
    draft["WhenToTransferOutput"] = draft.derive("when_to_transfer_output", _when, should, when)
    if should not in ("YES", "IF_NEEDED"):
        draft.derive("transfer_input_files", _check_possible, should, each(bool, draft["TransferInput"]))
        draft.derive("transfer_output_files", _check_possible, should, each(bool, draft["TransferOutput"]))
        draft.derive("transfer_executable", _check_possible, should, draft["TransferExecutable"])
    if draft["OutputDestination"] is not None:
        draft.derive("output_destination", _check_destination, should, draft["OutputDestination"])
    if draft["JarFiles"] is not None:
        draft["TransferInput"] = each(_with_jars, draft["TransferInput"], draft["JarFiles"], should)
    if (image := draft["ContainerImage"]) is not None:
        shared = tuple(draft.context.site.words("CONTAINER_SHARED_FS") or ["/cvmfs"])
        sent = each(_sent_image, image, draft["TransferContainer"], should, shared)
        draft["ContainerImageFullPath"] = sent
        draft["TransferInput"] = each(_extended, draft["TransferInput"], sent)
        draft["ContainerImage"] = each(_image_in_sandbox, image, sent)


def _should(asked: str | None, when: str | None, usual: str) -> str:
    return asked or ("YES" if when == "ON_EXIT_OR_EVICT" and usual == "IF_NEEDED" else usual)


def _when(should: str, when: str | None) -> str | None:
    if when and (
        (should == "NO") != (when == "NEVER") or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT")
    ):
        raise FormatError(f"{when} contradicts should_transfer_files = {should}")
    return None if should == "NO" else when or "ON_EXIT"


def _check_possible(should: str, wanted: bool | None) -> None:
    if wanted and should == "NO":
        raise FormatError("nothing can be transferred, as should_transfer_files is NO")


def _check_destination(should: str, destination: str | None) -> None:
    _check_possible(should, bool(destination))
    if destination and not values.url_scheme(destination):
        raise FormatError("give a URL, such as https://host/folder or file:///folder")


def _extended(names: str | None, more: str | None) -> str | None:
    return f"{names},{more}" if names and more else more or names


def _with_jars(names: str | None, jars: str | None, should: str) -> str | None:
    return names if should == "NO" else _extended(names, values.file_list(jars or ""))


def _sent_image(image: str | None, transfer: bool | None, should: str, shared: tuple[str, ...]) -> str | None:
    stays = (
        not image or transfer is False or should == "NO" or image.startswith(_PULLED_BY_THE_MACHINE + shared)
    )
    return None if stays else image


def _image_in_sandbox(image: str | None, sent: str | None) -> str | None:
    return os.path.basename(sent.rstrip("/")) if sent else image
