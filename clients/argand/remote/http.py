"""Documents to and from a server over HTTP, waiting out its busy spells."""

import os
import random
import ssl
import time
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np

from argand.engine.device import HOST
from argand.engine.errors import (
    ArgandError,
    DeadlineError,
    DecodeError,
    ServerError,
    UnauthorizedError,
    UnreachableError,
)
from argand.progress import progress
from argand.wire.decoding import decode
from argand.wire.encoding import MSGPACK, Chunk, encode, slices
from argand.wire.errors import read_error

CONNECT_SECONDS = 10.0
LONGEST_PAUSE = 8.0
SEND_BYTES = 1 << 18
DIRECT_BYTES = 1 << 21  # replies this long are worth a new connection; see `_receive`
_UINT8 = np.dtype(np.uint8)


class Http:
    """Each request has a connection to itself, which is kept for a later one."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        patience: float,
        verify: bool | str | ssl.SSLContext,
    ) -> None:
        self.url = _base(url)
        self.patience = patience
        self._headers = [(b"host", self.url.netloc), (b"content-type", MSGPACK.encode())]
        if api_key:
            key = api_key.strip()
            if not (key.isascii() and key.isprintable()):
                raise UnauthorizedError("an API key is printable ASCII, but this one is not")
            self._headers.append((b"authorization", f"Bearer {key}".encode()))
        self._timeouts = {"connect": CONNECT_SECONDS, "read": timeout, "write": timeout}
        if isinstance(verify, str):
            verify = ssl.create_default_context(cafile=verify)
        self._tls = httpx.create_ssl_context(verify if self.url.scheme == "https" else False)
        self._urls: dict[str, httpx.URL] = {}
        self._idle: list[httpx.HTTPTransport] = []
        self._process = os.getpid()

    def call(self, method: str, path: str, document: Any = None, patient: bool = True) -> Any:
        """The reply's document, or the server's error raised. `path` is one of a fixed few."""
        body = [] if document is None else encode(document, MSGPACK, align=True)
        if path not in self._urls:
            self._urls[path] = self.url.copy_with(path=self.url.path.rstrip("/") + path)
        give_up = time.monotonic() + patient * self.patience
        growth = 1.0
        while True:
            response, reply = self._exchange(method, self._urls[path], body)
            asked = response.headers.get("retry-after", "") if response.status_code == 503 else ""
            if not asked.isdecimal():
                return self._document(response, reply)
            backed_off = min(max(int(asked), 0.1) * growth, LONGEST_PAUSE)
            pause = max(int(asked), backed_off) * random.SystemRandom().uniform(1, 1.5)
            if time.monotonic() + pause > give_up:
                return self._document(response, reply)
            time.sleep(pause)
            growth *= 1.25

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _exchange(
        self, method: str, url: httpx.URL, body: list[Chunk]
    ) -> tuple[httpx.Response, memoryview]:
        length = sum(map(len, body))
        request = httpx.Request(
            method,
            url,
            headers=[*self._headers, (b"content-length", b"%d" % length)],
            stream=_Upload(body, length),
            extensions={"timeout": self._timeouts},
        )
        connection = self._connection()
        try:
            response = connection.handle_request(request)
            try:
                return response, _receive(response)
            finally:
                response.close()
        except (httpx.ReadTimeout, httpx.WriteTimeout, TimeoutError):
            seconds = self._timeouts["read"]
            raise DeadlineError(f"{self.url} did not answer within {seconds} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(f"can't connect to {self.url}: {error}") from None
        except (httpx.TransportError, OSError) as error:
            raise UnreachableError(f"the connection to {self.url} broke: {error}") from None
        finally:
            self._idle.append(connection)

    def _connection(self) -> httpx.HTTPTransport:
        if self._process != os.getpid():  # a forked child must not read its parent's replies
            self._process, self._idle = os.getpid(), []
        try:
            return self._idle.pop()
        except IndexError:
            return httpx.HTTPTransport(verify=self._tls)

    def _document(self, response: httpx.Response, reply: memoryview) -> Any:
        if response.headers.get("content-type") == MSGPACK:
            try:
                document = decode(reply, MSGPACK)
                if response.status_code == 200:
                    return document
                raise read_error(document)
            except DecodeError:
                if response.status_code == 400:
                    raise
            except (KeyError, TypeError):
                pass
        raise ServerError(
            f"{self.url} answered {response.status_code} {response.reason_phrase},"
            f" and not as Argand does: {bytes(reply[:200])!r}"
        )


class _Upload(httpx.SyncByteStream):
    def __init__(self, body: list[Chunk], length: int) -> None:
        self.body, self.length = body, length

    def __iter__(self) -> Iterator[Any]:
        if self.length <= SEND_BYTES:
            yield b"".join(self.body)
            return
        with progress("upload", self.length, "B") as advance:
            for piece in slices(self.body, SEND_BYTES):
                yield piece
                advance(len(piece))


def _receive(response: httpx.Response) -> memoryview:
    """The reply in one aligned, writable buffer.

    httpx copies a body several times over in 64 KiB steps, so the rest of a long one is read from
    its socket. httpx then sees an unfinished reply, and drops the connection.
    """
    length = int(response.headers.get("content-length", 0))
    if length < SEND_BYTES // 2:
        return memoryview(response.read())
    buffer = memoryview(HOST.empty(length, _UINT8))
    filled, pieces = 0, response.iter_raw()
    for piece in pieces:
        buffer[filled : filled + len(piece)] = piece
        filled += len(piece)
        if length >= DIRECT_BYTES:
            break
    socket = response.extensions["network_stream"].get_extra_info("socket")
    while filled < length:
        if not (count := socket.recv_into(buffer[filled:])):
            raise ConnectionError(f"the reply ended after {filled:,} of {length:,} bytes")
        filled += count
    return buffer


def _base(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url)
    except (httpx.InvalidURL, TypeError) as error:
        raise ArgandError(f"{url!r} is not a URL: {error}") from None
    if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
        raise ArgandError(f"{url!r} is not a URL such as 'http://127.0.0.1:8000'")
    return base.copy_with(userinfo=b"")
