"""What the buttons do."""

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from roost.client import AsyncPool, RefusedError, RoostError, UnreachableError
from roost.formats.units import counted
from roost.wire.machines import Ordered
from roost.wire.queue import Controlled, Reason

_MOST_BYTES = 16_384


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    target: str
    reason: Reason = ""


async def carry_out(request: Request, pool: AsyncPool) -> Response:
    """Answers with a sentence for the person."""
    if not 0 < int(request.headers.get("content-length", 0)) <= _MOST_BYTES:
        return PlainTextResponse(f"An order needs a Content-Length of at most {_MOST_BYTES:,}.", 413)
    try:
        order = msgspec.json.decode(await request.body(), type=_Order)
        sentence, done = await _obey(pool, request.path_params["verb"], order.target, order.reason)
    except (msgspec.DecodeError, UnicodeError, RoostError) as error:
        return PlainTextResponse(str(error), 503 if isinstance(error, UnreachableError) else 400)
    return PlainTextResponse(sentence, 200 if done else 409)


async def _obey(pool: AsyncPool, verb: str, target: str, reason: str) -> tuple[str, bool]:
    match verb:
        case "hold":
            return _jobs("Held", await pool.hold(target, reason=reason))
        case "release":
            return _jobs("Released", await pool.release(target))
        case "remove":
            return _jobs("Removed", await pool.remove(target, reason=reason))
        case "drain":
            return _machines(f"Draining {target}.", await pool.drain([target], reason=reason))
        case "undrain":
            return _machines(f"{target} takes jobs again.", await pool.undrain([target]))
    raise RefusedError(f"there is no action {verb!r}")


def _jobs(done: str, result: Controlled) -> tuple[str, bool]:
    sentences = [f"{done} {counted(result.changed, 'job')}."]
    sentences += [f"Left {counted(count, 'job')} alone: {cause}." for cause, count in result.skipped.items()]
    sentences += [f"{target} is no longer in the queue." for target in result.missing]
    return " ".join(sentences) + _silence(result.silent_machines), bool(
        result.changed
    ) and not result.silent_machines


def _machines(done: str, result: Ordered) -> tuple[str, bool]:
    return done + _silence(result.silent), not result.silent


def _silence(machines: list[str]) -> str:
    return (
        f" No answer from {', '.join(machines[:10])}; the order applies on their return." if machines else ""
    )
