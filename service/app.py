"""The routes: HTTP on one side, the handlers' documents on the other."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from argand.engine.errors import ArgandError, BusyError
from argand.service import models
from argand.service.access import Access
from argand.service.bodies import Reply, read_body, reply_type, request_type
from argand.service.catalog import describe_ops
from argand.service.gateway import Gateway, error_reply
from argand.service.handlers import Document, Handlers
from argand.service.job import DisconnectedError, Job
from argand.service.metrics import Metrics
from argand.service.openapi import Description
from argand.service.scheduler import Scheduler
from argand.version import VERSION
from argand.wire.decoding import decode
from argand.wire.encoding import encode


def create_app(handlers: Handlers, scheduler: Scheduler, keys: Sequence[str]) -> FastAPI:
    app = FastAPIOffline(
        title="Argand",
        version=VERSION,
        description="Forward and backward graphs over complex sparse tensors.",
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    metrics, api, exchange = (
        Metrics(handlers, scheduler),
        Description(),
        _Exchange(handlers, scheduler),
    )
    app.add_middleware(Gateway, access=Access(keys), metrics=metrics)
    app.add_exception_handler(HTTPException, _no_route)

    @app.post("/v1/run", **api.route(models.Results, models.Run, models.RUN_EXAMPLE))
    async def run_graph(request: Request) -> Response:
        """Run a graph, forward and backward, and send back or keep its results."""
        return await exchange.post(request, handlers.run)

    @app.post("/v1/tensors", **api.route(models.Stored, models.Upload, models.MATRIX_EXAMPLE))
    async def store_tensor(request: Request) -> Response:
        """Leave a tensor on the server, to use as an input by its handle."""
        return await exchange.post(request, handlers.put)

    @app.get("/v1/tensors/{handle}", **api.route(models.Tensor))
    async def fetch_tensor(request: Request, handle: str) -> Response:
        return await exchange.schedule(request, lambda job: (handlers.get(job, handle), False))

    @app.delete("/v1/tensors/{handle}", **api.route(models.Status))
    async def free_tensor(request: Request, handle: str) -> Response:
        return _answer(request, handlers.delete(request.state.job, handle))

    @app.get("/v1/ops", **api.route(models.Ops))
    async def list_ops(request: Request) -> Response:
        return _answer(request, describe_ops())

    @app.get("/v1/info", **api.route(models.Info))
    async def server_info(request: Request) -> Response:
        """The version, the device, the limits, and the memory in use."""
        return _answer(request, handlers.info(request.state.job))

    @app.get("/health/live", **api.route(models.Status))
    async def live(request: Request) -> Response:
        return _answer(request, {"status": "live"})

    @app.get("/health/ready", **api.route(models.Status))
    async def ready(request: Request) -> Response:
        if not handlers.executor.ready():
            raise BusyError("there is nothing to run graphs on at present")
        return _answer(request, {"status": "ready"})

    @app.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.openapi = functools.cache(lambda: api.document(app, bool(keys)))  # type: ignore[method-assign]
    return app


class _Exchange:
    """Decodes, handles and encodes in one visit to the scheduler's threads."""

    def __init__(self, handlers: Handlers, scheduler: Scheduler) -> None:
        self._scheduler, self._memory, self._settings = (
            scheduler,
            handlers.memory,
            handlers.settings,
        )

    async def post(self, request: Request, handle: Callable[[Job, Any], Document]) -> Reply:
        job, headers = request.scope["state"]["job"], request.scope["state"]["headers"]
        media_type = request_type(headers)
        self._scheduler.check_room()
        body = await read_body(request.receive, headers, job, self._memory, self._settings)

        def work(job: Job) -> tuple[Document, bool]:
            max_text = self._settings.max_text
            given = self._memory.with_room(
                job, lambda: decode(body, media_type, job.claim, max_text)
            )
            return handle(job, given), given.get("known_patterns") is not None

        return await self.schedule(request, work)

    async def schedule(
        self, request: Request, work: Callable[[Job], tuple[Document, bool]]
    ) -> Reply:
        """`work` gives the reply's document, and whether its reader expects padding."""
        job, media_type = (
            request.scope["state"]["job"],
            reply_type(request.scope["state"]["headers"]),
        )

        def perform() -> Reply:
            document, align = work(job)
            body = self._memory.with_room(
                job, lambda: encode(document, media_type, job.claim, align)
            )
            job.lap("encode")
            return Reply(body, media_type)

        async def disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        reply = await self._scheduler.run(job, perform, disconnect)
        if job.undo and await request.is_disconnected():
            raise DisconnectedError("the client disconnected")
        return reply


def _answer(request: Request, document: Document) -> Reply:
    media_type = reply_type(request.state.headers)
    return Reply(encode(document, media_type, request.state.job.claim), media_type)


async def _no_route(request: Request, problem: Exception) -> Response:
    assert isinstance(problem, HTTPException)
    error = ArgandError(
        f"{request.method} {request.scope['path']!r:.100}: {problem.detail}; see /docs"
    )
    error.code, error.status = "no_route", problem.status_code
    headers = {name.encode(): text.encode() for name, text in (problem.headers or {}).items()}
    return error_reply(error, request.state.headers, headers)
