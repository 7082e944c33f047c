"""Acting as a job's owner on a worker that is root.

The starter's effective user is the owner, so every path is opened with the owner's rights. Its real user
stays root, but for the moment of a spawn, so that the owner cannot signal it. What it starts has neither.
"""

import os
import pwd
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module

# The owner may not be able to read Python's own library.
_IMPORTED_LATE = ("roost.starter.urls", "encodings.idna", "random")
_AS_WE_ARE = nullcontext()
_uid: int | None = None


def import_ahead() -> None:
    for module in _IMPORTED_LATE:
        import_module(module)


def assume(name: str) -> None:
    global _uid
    entry = pwd.getpwnam(name)
    if entry.pw_uid == 0:
        raise KeyError(name)
    os.initgroups(name, entry.pw_gid)
    os.setresgid(entry.pw_gid, entry.pw_gid, entry.pw_gid)
    os.setresuid(0, entry.pw_uid, 0)
    _uid = entry.pw_uid


def is_assumed() -> bool:
    return _uid is not None


def give_up_root() -> None:
    if _uid is not None:
        os.setresuid(_uid, _uid, _uid)


def hand_over(path: str) -> None:
    """Gives the owner a folder that was made `as_startd`."""
    if _uid is not None:
        os.chown(path, _uid, -1, follow_symlinks=False)


def as_startd() -> AbstractContextManager[None]:
    """Never for a path that a user named."""
    return _AS_WE_ARE if _uid is None else _switched(0, _uid)


def as_owner_alone() -> AbstractContextManager[None]:
    """A program that is executed meanwhile keeps nothing of root, as `exec` overwrites the saved user."""
    return _AS_WE_ARE if _uid is None else _switched(_uid, _uid)


@contextmanager
def _switched(meanwhile: int, owner: int) -> Iterator[None]:
    os.setresuid(meanwhile, meanwhile, 0)
    try:
        yield
    finally:
        os.setresuid(0, owner, 0)
