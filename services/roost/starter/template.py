"""The warm process that starters are forked from, one for each socket that the startd passes to its stdin.

It stays until its last starter has gone. What a dying starter leaves behind falls to it and is killed, even
while there is no startd.
"""

import gc
import os
import select
import signal
import socket
import traceback
from pathlib import Path
from typing import NoReturn

import msgspec

from roost.runtime.processes import signal_each
from roost.starter import account, tree
from roost.starter.service import serve_starter
from roost.starter.wakeup import Wakeup
from roost.wire.frames import FrameReader
from roost.wire.starter import REQUEST_BYTES, Fork, ToStarter

_SWEEP_SECONDS = 0.02
# A service manager's SIGTERM is for the master, which ends jobs in order. Unlike SIG_IGN, a handler does not
# pass to jobs.
_SURVIVED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)


def serve_template(folder: Path) -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir("/")
    _reset_signals()
    tree.adopt_orphans()
    wakeup = Wakeup()
    # msgspec studies each type once, and it takes longer than a job's start does.
    FrameReader(ToStarter)
    # A collection would write to every page that starters could share.
    gc.freeze()
    # Each with whether it is another account's.
    starters: dict[int, bool] = {}
    sources = [wakeup.fileno, requests.fileno()]
    sweeping = False
    while len(sources) > 1 or starters or sweeping:
        ready, _, _ = select.select(sources, [], [], _SWEEP_SECONDS if sweeping else None)
        if wakeup.fileno in ready:
            wakeup.clear()
        if _reap(starters) or sweeping:
            strays = tree.descendants(sparing=starters)
            signal_each(strays, signal.SIGKILL)
            sweeping = bool(strays)
        if requests.fileno() in ready:
            data, descriptors, _, _ = socket.recv_fds(requests, REQUEST_BYTES, 1)
            if not data:
                sources.pop()
                continue
            request = msgspec.msgpack.decode(data, type=Fork)
            if request.account:
                account.import_ahead()
            for descriptor in descriptors:
                with socket.socket(fileno=descriptor) as connection:
                    connection.set_inheritable(False)
                    try:
                        pid = os.fork()
                    except OSError:
                        traceback.print_exc()
                        continue
                    if pid == 0:
                        requests.close()
                        wakeup.close()
                        _become_starter(connection, folder, request)
                    starters[pid] = bool(request.account)


def _reset_signals() -> None:
    """Jobs must not inherit what nohup, or a shell's `&`, left ignored."""
    for number in signal.valid_signals():
        if number in _SURVIVED:
            signal.signal(number, lambda *_: None)
        elif signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _reap(starters: dict[int, bool]) -> bool:
    """Whether any child ended badly."""
    badly = False
    try:
        while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            pid, status = changed
            if not os.WIFSTOPPED(status):
                starters.pop(pid, None)
                badly |= status != 0
            elif starters.get(pid):
                # Its owner can signal it while it spawns, and must not escape a limit or a lease by that.
                os.kill(pid, signal.SIGCONT)
    except ChildProcessError:
        pass
    return badly


def _become_starter(connection: socket.socket, folder: Path, request: Fork) -> NoReturn:
    try:
        serve_starter(connection, folder, request)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
