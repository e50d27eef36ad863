"""What every request goes through: an id, the access check, errors as documents, and records."""

import itertools
import logging
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from argand.engine.errors import ArgandError, LimitError, ServerError
from argand.service.access import Access
from argand.service.bodies import Headers, Reply, reply_type
from argand.service.job import Job
from argand.service.logs import log
from argand.service.metrics import Metrics
from argand.wire.encoding import encode
from argand.wire.errors import write_error

PUBLIC = ("/health/", "/docs", "/openapi.json")  # they reveal and change nothing
QUIET = ("/health/", "/metrics")
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_ERROR_HEADERS = {401: {b"www-authenticate": b"Bearer"}, 503: {b"retry-after": b"1"}}


class Gateway:
    """ASGI middleware. Routes find the request's `job` and `headers` in its state."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._ids = map(f"{secrets.token_hex(4)}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        job = Job(given.decode() if _REQUEST_ID.fullmatch(given) else next(self._ids))
        scope["state"] = {"job": job, "headers": headers}
        status, code = 0, None

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_stamps(job)]
            await send(message)

        try:
            if not scope["path"].startswith(PUBLIC):
                host, key = headers.get(b"host", b""), headers.get(b"authorization", b"")
                job.owner = self._access.identify(host, key)
            await self._app(scope, receive, stamped)
        except Exception as caught:
            error = _explain(caught, job)
            code = error.code
            if not status:
                await error_reply(error, headers)(scope, receive, stamped)
        finally:
            job.close(delivered=status == 200)
            self._record(scope, job, status, code)

    def _record(self, scope: Scope, job: Job, status: int, code: str | None) -> None:
        """Names the route, since a path may hold a handle."""
        route = getattr(scope.get("route"), "path", "other")
        if job.phases:
            job.lap("download")
        self._metrics.record(job, route, status)
        level = logging.DEBUG if route.startswith(QUIET) else logging.INFO
        if log.isEnabledFor(level):
            fields = {
                "request_id": job.id,
                "client": scope["client"] and scope["client"][0],
                "key": job.owner or None,
                "method": scope["method"],
                "route": route,
                "status": status,
                "error": code,
                "body_bytes": job.body_bytes,
                "ms": round(1000 * (time.perf_counter() - job.started), 3),
            }
            log.log(level, "request", extra={"fields": fields})


def error_reply(error: ArgandError, request: Headers, headers: Headers | None = None) -> Reply:
    media_type = reply_type(request)
    body = encode(write_error(error), media_type, claim=lambda nbytes, purpose: None)
    return Reply(body, media_type, error.status, headers or _ERROR_HEADERS.get(error.status))


def _explain(caught: Exception, job: Job) -> ArgandError:
    if isinstance(caught, ArgandError):
        error = caught
    elif isinstance(caught, MemoryError):
        error = LimitError("the machine ran out of memory before the budget did")
    else:
        log.error("request failed", exc_info=caught, extra={"fields": {"request_id": job.id}})
        error = ServerError(f"the server failed; its log has the cause under request id {job.id}")
    # Tracebacks form cycles, which would hold the request's arrays until the next collection.
    caught.__traceback__ = caught.__context__ = caught.__cause__ = None
    return error


def _stamps(job: Job) -> list[tuple[bytes, bytes]]:
    timings = [*job.phases.items(), ("total", time.perf_counter() - job.started)]
    timing = ", ".join([f"{phase};dur={1000 * seconds:.3f}" for phase, seconds in timings])
    return [(b"x-request-id", job.id.encode()), (b"server-timing", timing.encode())]
