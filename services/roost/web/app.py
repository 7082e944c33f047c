"""The routes, and how a page's failure is shown."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from roost.client import AsyncPool, RoostError, UnreachableError
from roost.web import actions, jobs, metrics, pool_pages
from roost.web.dags import Drawings
from roost.web.rendering import Visit, render
from roost.web.usage import UsageLog

_PAGE_SECONDS = 20


def make_app(pool: AsyncPool, log: UsageLog) -> Starlette:
    drawings = Drawings(pool)

    def page(path: str, compose: Callable[[Visit], Awaitable[str]]) -> Route:
        async def answer(request: Request) -> Response:
            try:
                async with asyncio.timeout(_PAGE_SECONDS):
                    return HTMLResponse(await compose(Visit(request, pool)))
            except (UnreachableError, TimeoutError) as error:
                return _failure("The pool does not answer", str(error), 503)
            except RoostError as error:
                return _failure("Nothing to show", str(error), 404)

        return Route(path, answer)

    async def act(request: Request) -> Response:
        return await actions.carry_out(request, pool)

    async def expose(_: Request) -> Response:
        return Response(await metrics.exposition(pool), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(_: Request) -> Response:
        daemons = metrics.answering(await metrics.health(pool))
        return JSONResponse(daemons, 200 if all(daemons.values()) else 503)

    routes = [
        page("/", pool_pages.queue),
        page("/machines", pool_pages.machines),
        page("/machines/{name}", pool_pages.machine),
        page("/users", lambda visit: pool_pages.users(visit, log)),
        page("/history", jobs.history),
        page("/batch/{id}", lambda visit: jobs.batch(visit, drawings)),
        page("/job/{id}", jobs.job),
        Route("/do/{verb}", act, methods=["POST"]),
        Route("/metrics", expose),
        Route("/healthz", health),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return Starlette(routes=routes, exception_handlers={404: lambda *_: _failure("No such page", "", 404)})


def _failure(heading: str, cause: str, status: int) -> Response:
    return HTMLResponse(render("failure.html", heading=heading, cause=cause), status)
