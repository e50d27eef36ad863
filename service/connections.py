"""The limits on a connection that uvicorn lacks."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD = 1 << 20  # bytes of request line and headers


class Connection(HttpToolsProtocol):
    """Drops a client whose headers are endless or late, or that stops reading its reply."""

    stall_seconds: ClassVar[float]

    _head_bytes: int | None = 0  # None once the headers are complete
    _late_head: asyncio.TimerHandle | None = None
    _late_reader: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._late_head = self._abort_later()

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._late_head)
        _cancel(self._late_reader)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD:
                self.send_400_response(f"The headers are longer than {MAX_HEAD} bytes.")
            elif self._late_head is None:
                self._late_head = self._abort_later()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        _cancel(self._late_head)
        self._head_bytes = self._late_head = None
        super().on_headers_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._late_reader = self._abort_later()

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._late_reader)

    def _abort_later(self) -> asyncio.TimerHandle:
        return self.loop.call_later(self.stall_seconds, self.transport.abort)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
