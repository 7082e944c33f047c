"""Transfers to and from URLs: http, https and file by ourselves, the rest by HTCondor's plugin protocol."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from roost import classad
from roost.formats.submit.values import url_scheme
from roost.formats.transfers import cause_of, is_folder, walk
from roost.wire.starter import Plugin

_SILENCE_SECONDS = 300
_TRIES = 3
_AD = re.compile(r'"(?:\\.|[^"\\])*"|[\[\]]')
# A query or a password may be a secret, and a hold's reason is widely read.
_SECRET = re.compile(r"(?<=://)[^/@]*@|\?.*")


class Move(NamedTuple):
    url: str
    path: str


class UrlError(Exception):
    def __init__(self, url: str, cause: str, number: int) -> None:
        super().__init__(f"{_SECRET.sub('', url)}: {cause}")
        self.number = number


def transfer_urls(
    moves: list[Move], upload: bool, plugins: Mapping[str, Plugin], folder: str, environment: dict[str, str]
) -> None:
    """Plugins run in `folder`, with the job's environment."""
    batches = defaultdict(list)
    for move in moves:
        if plugin := plugins.get(url_scheme(move.url) or ""):
            batches[plugin].append(move)
            continue
        try:
            if not upload:
                os.makedirs(os.path.dirname(move.path), exist_ok=True)
            _move_directly(move, upload)
        except HTTPError as error:
            raise UrlError(move.url, f"the server answered {error.code} {error.reason}", error.code) from None
        except (OSError, ValueError, HTTPException) as error:
            raise UrlError(move.url, cause_of(error), getattr(error, "errno", None) or errno.EIO) from None
    for plugin, batch in batches.items():
        try:
            if plugin.batches:
                _run_batch(plugin, batch, upload, folder, environment)
            else:
                for move in batch:
                    _check(
                        plugin,
                        move,
                        _run([plugin.path, *(move[::-1] if upload else move)], folder, environment),
                    )
        except OSError as error:
            raise UrlError(
                batch[0].url, f"cannot run its plugin: {cause_of(error)}", error.errno or 0
            ) from None


def _move_directly(move: Move, upload: bool) -> None:
    scheme = url_scheme(move.url)
    if scheme == "file":
        far = unquote(urlsplit(move.url).path)
        (_copy(move.path, far, durably=True) if upload else _copy(far, move.path, durably=False))
    elif scheme not in ("http", "https"):
        raise OSError(errno.EPROTONOSUPPORT, f"this machine has no plugin for {scheme}:// URLs")
    elif upload:
        with open(move.path, "rb") as file:
            length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
            urlopen(Request(move.url, file, length, method="PUT"), timeout=_SILENCE_SECONDS).close()
    else:
        _download(move)


def _copy(source: str, target: str, durably: bool) -> None:
    for path, place, status in walk(source, target):
        os.makedirs(place if is_folder(status) else os.path.dirname(place), exist_ok=True)
        if not is_folder(status):
            draft = os.path.join(os.path.dirname(place), f".roost-{os.urandom(6).hex()}")
            try:
                shutil.copy(path, draft)
                if durably:
                    with open(draft, "rb") as file:
                        os.fsync(file.fileno())
                os.replace(draft, place)
            finally:
                if os.path.exists(draft):
                    os.unlink(draft)


def _download(move: Move) -> None:
    for tries_left in reversed(range(_TRIES)):
        with urlopen(move.url, timeout=_SILENCE_SECONDS) as response, open(move.path, "wb") as file:
            shutil.copyfileobj(response, file)
            if not response.length:
                return
            if not tries_left:
                raise OSError(errno.EIO, f"the server hung up with {response.length:,} bytes still to send")


def _run(command: list[str], folder: str, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env={"PATH": os.defpath + ":/usr/local/bin"} | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def _check(plugin: Plugin, move: Move, done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        said = f": {done.stdout.strip()[-500:]}" if done.stdout.strip() else ""
        cause = f"{os.path.basename(plugin.path)} exited with code {done.returncode}{said}"
        raise UrlError(move.url, cause, done.returncode)


def _run_batch(
    plugin: Plugin, moves: list[Move], upload: bool, folder: str, environment: dict[str, str]
) -> None:
    with tempfile.TemporaryDirectory(dir=folder, prefix=".plugin") as own:
        with open(f"{own}/in", "w", errors="surrogateescape") as asked, open(f"{own}/out", "w"):
            for url, path in moves:
                asked.write(f"[ Url = {classad.unparse(url)}; LocalFileName = {classad.unparse(path)} ]\n")
        command = [plugin.path, "-infile", f"{own}/in", "-outfile", f"{own}/out", *(["-upload"] * upload)]
        done = _run(command, folder, environment)
        with open(f"{own}/out", errors="replace") as answered:
            results = _ads_in(answered.read())
    for result in results:
        if result.get("TransferSuccess") is not True:
            cause = str(result.get("TransferError", "its plugin failed"))
            raise UrlError(str(result.get("TransferUrl", moves[0].url)), cause, done.returncode)
    _check(plugin, moves[0], done)
    if len(results) < len(moves):
        cause = f"{os.path.basename(plugin.path)} reported on {len(results)} of {len(moves)} files"
        raise UrlError(moves[len(results)].url, cause, errno.EIO)


def _ads_in(text: str) -> list[classad.ClassAd]:
    """A sequence of ads in brackets. It ends at the first that cannot be read."""
    ads, depth, start = [], 0, 0
    for token in _AD.finditer(text):
        if token[0] == "[":
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] == "]" and not (depth := depth - 1):
            try:
                ads.append(classad.parse_ad(text[start : token.end()]))
            except classad.ParseError:
                break
    return ads
