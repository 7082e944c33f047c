"""Binds the port, makes the tokens, and serves until it is told to stop."""

import asyncio
import errno
import ipaddress
import json
import secrets
import socket
import sys
from pathlib import Path

import msgspec
import uvicorn

from roost.client import AsyncPool
from roost.runtime.files import replace_durably
from roost.web.app import make_app
from roost.web.gate import Gate
from roost.web.usage import Recorder, UsageLog
from roost.wire.errors import RoostError

_USUAL_PORT = 8618


class Options(msgspec.Struct):
    bind: str
    port: int | None
    names: list[str]
    certificate: str | None
    key: str | None
    plain_http: bool
    json: bool


def serve(options: Options) -> None:
    with _listen(options) as listener:
        asyncio.run(_serve(options, listener))


async def _serve(options: Options, listener: socket.socket) -> None:
    address, port = listener.getsockname()[:2]
    everywhere = ipaddress.ip_address(address).is_unspecified
    names = [*options.names, *([socket.gethostname()] if everywhere else [options.bind])]
    async with AsyncPool() as pool:
        folder = pool.home.data("web")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Made anew each time: a browser keeps it for this port, which someone else may bind once we are gone.
        token = secrets.token_urlsafe(32)
        log = UsageLog(folder / "usage.sqlite")
        gate = Gate(make_app(pool, log), names, token, _lasting_token(folder / "metrics.token"))
        config = uvicorn.Config(
            gate,
            ssl_certfile=options.certificate,
            ssl_keyfile=options.key,
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        try:
            config.load()
        except OSError as error:
            raise RoostError(
                f"cannot use the certificate {options.certificate} and its key: {error}"
            ) from None
        host = f"[{names[0]}]" if ":" in names[0] else names[0]
        url = f"{'https' if options.certificate else 'http'}://{host}:{port}"
        _announce(options, url, f"{url}/#login={token}", folder)
        recording = asyncio.create_task(Recorder(pool, log).run())
        try:
            await uvicorn.Server(config).serve([listener])
        finally:
            recording.cancel()


def _listen(options: Options) -> socket.socket:
    port = _USUAL_PORT if options.port is None else options.port
    try:
        family, _, _, _, (address, *_) = socket.getaddrinfo(options.bind, None, type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address).is_loopback or options.certificate or options.plain_http):
            raise RoostError(
                f"on {options.bind} your login would cross the network in the clear. Give --certificate, "
                "or --plain-http behind a proxy that adds TLS, or stay on loopback and use `ssh -L`"
            )
        listener = socket.create_server((str(address), port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and options.port is None:
            return _listen(msgspec.structs.replace(options, port=0))
        raise RoostError(f"cannot listen on {options.bind} port {port}: {error.strerror}") from None
    # Connections inherit it. asyncio would set it only on a socket that it had made.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _lasting_token(path: Path) -> str:
    if not (path.exists() and path.read_text().strip()):
        replace_durably(path, secrets.token_urlsafe(32).encode())
    return path.read_text().strip()


def _announce(options: Options, url: str, link: str, folder: Path) -> None:
    replace_durably(folder / "link", f"{link}\n".encode())
    if options.json:
        print(json.dumps({"url": url, "link": link, "metrics_token_file": str(folder / "metrics.token")}))
    elif sys.stdout.isatty():
        print(f"The dashboard is up. This link logs you in, so keep it to yourself:\n\n  {link}\n")
    else:
        # Others may be able to read a service's log.
        print(f"The dashboard is at {url}. The link that logs you in is in {folder / 'link'}.")
    sys.stdout.flush()
