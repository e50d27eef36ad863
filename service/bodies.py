"""Bodies in and out of ASGI: one buffer on the way in, and views of the arrays on the way out."""

import asyncio
import functools
from collections.abc import Mapping

import numpy as np
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from argand.engine.device import HOST
from argand.engine.errors import DeadlineError, LimitError, MediaTypeError
from argand.service.job import ALLOWANCE, DisconnectedError, Job
from argand.service.memory import Memory
from argand.service.settings import Settings
from argand.wire.decoding import check_text
from argand.wire.encoding import JSON, MSGPACK, Chunk, slices

STRIDE = 1 << 18  # bytes that a transfer must move within `stall_seconds`
MEDIA_TYPES = {JSON: JSON, MSGPACK: MSGPACK, "application/x-msgpack": MSGPACK}

Headers = Mapping[bytes, bytes]


def request_type(headers: Headers) -> str:
    """Browsers send neither type to another site without its consent, which we never give."""
    declared = _bare(headers.get(b"content-type", b""))
    if declared not in MEDIA_TYPES:
        raise MediaTypeError(f"Content-Type must be {JSON} or {MSGPACK}, not {declared[:80]!r}")
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise MediaTypeError("a body must not be compressed")
    return MEDIA_TYPES[declared]


def reply_type(headers: Headers) -> str:
    """The one that Accept prefers, else the request's, else JSON."""
    accepted = _accepted(headers.get(b"accept", b"")[:500])
    return accepted or MEDIA_TYPES.get(_bare(headers.get(b"content-type", b"")), JSON)


@functools.lru_cache(maxsize=32)
def _accepted(accept: bytes) -> str | None:
    offers = []
    for offer in accept.split(b","):
        quality = offer.lower().partition(b"q=")[2].partition(b";")[0].strip() or b"1"
        if _bare(offer) in MEDIA_TYPES and quality.strip(b"0."):
            offers.append((quality.rstrip(b"0").rstrip(b"."), MEDIA_TYPES[_bare(offer)]))
    return max(offers, key=lambda offer: offer[0])[1] if offers else None


def _bare(media_type: bytes) -> str:
    return media_type.partition(b";")[0].strip().lower().decode("latin-1")


async def read_body(
    receive: Receive, headers: Headers, job: Job, memory: Memory, settings: Settings
) -> memoryview:
    """The budget is claimed as bytes arrive, so a length that is only announced holds none."""
    is_json = request_type(headers) == JSON

    def check_size(nbytes: int) -> None:
        if nbytes > settings.max_body:
            raise LimitError(f"the body has more than the limit of {settings.max_body:,} bytes")
        if is_json:
            check_text(nbytes, settings.max_text)

    announced = int(headers.get(b"content-length", 0))
    check_size(announced)
    if announced > ALLOWANCE:
        memory.with_room(job, lambda: HOST.require(announced, "the body"))
    buffer = memoryview(HOST.empty(announced, np.dtype(np.uint8))) if announced else bytearray()
    clock = asyncio.get_running_loop().time
    last_moment = clock() + settings.upload_seconds
    filled, milestone, more = 0, STRIDE, True
    try:
        async with asyncio.timeout(min(settings.stall_seconds, settings.upload_seconds)) as timer:
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise DisconnectedError("the client disconnected")
                piece, more = message["body"], message["more_body"]
                check_size(filled + len(piece))
                memory.with_room(job, functools.partial(job.claim, len(piece), "the body"))
                buffer[filled : filled + len(piece)] = piece
                filled += len(piece)
                if filled >= milestone:
                    milestone = filled + STRIDE
                    timer.reschedule(min(clock() + settings.stall_seconds, last_moment))
    except TimeoutError:
        raise DeadlineError(
            f"the upload was too slow after {filled:,} bytes: it has {settings.stall_seconds:g} s"
            f" for every {STRIDE:,} bytes, and {settings.upload_seconds:g} s in all"
        ) from None
    job.body_bytes = filled
    job.lap("upload")
    return memoryview(buffer)


class Reply(Response):
    """A body of known length that is never joined into one piece."""

    def __init__(
        self,
        chunks: list[Chunk],
        media_type: str,
        status_code: int = 200,
        headers: Headers | None = None,
    ) -> None:
        self.chunks, self.length = chunks, sum(map(len, chunks))
        self.status_code, self.background = status_code, None
        self.raw_headers = [
            (b"content-type", media_type.encode()),
            (b"content-length", b"%d" % self.length),
            *(headers or {}).items(),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        if self.length <= STRIDE:
            await send({"type": "http.response.body", "body": b"".join(self.chunks)})
            return
        for number, piece in enumerate(slices(self.chunks, STRIDE), 1):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            if number % 16 == 0:  # a quick reader never makes `send` wait, nor lets others in
                await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": b""})
