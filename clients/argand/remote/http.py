"""Documents to and from a server, waiting out its busy spells."""

import functools
import os
import random
import ssl
import time
from collections.abc import Callable
from typing import Any

import httpx

from argand.engine.errors import (
    ArgandError,
    DeadlineError,
    ServerError,
    UnauthorizedError,
    UnreachableError,
)
from argand.remote.channels import Answer, Channel, PlainChannel, TlsChannel
from argand.wire.decoding import decode
from argand.wire.encoding import MSGPACK, Chunk, encode
from argand.wire.errors import read_error

BACKOFF = 1.25
LONGEST_PAUSE = 8.0  # seconds, unless the server asks for more

_jitter = functools.partial(random.SystemRandom().uniform, 1, 1.5)  # whatever seed users set


class Http:
    """Each request has a channel to itself, which is kept for a later one."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        patience: float,
        verify: bool | str | ssl.SSLContext,
    ) -> None:
        self.url, self.timeout, self.patience = _base(url), timeout, patience
        headers = {"content-type": MSGPACK, "accept-encoding": "identity"}
        if api_key:
            key = api_key.strip()
            if not (key.isascii() and key.isprintable()):
                raise UnauthorizedError("an API key is printable ASCII, but this one is not")
            headers["authorization"] = f"Bearer {key}"
        self._open: Callable[[], Channel]
        if self.url.scheme == "https":
            self._open = functools.partial(TlsChannel, self.url, headers, timeout, _trust(verify))
        else:
            self._open = functools.partial(PlainChannel, self.url, headers, timeout)
        self._idle: list[Channel] = []
        self._process = os.getpid()

    def call(self, method: str, path: str, document: Any = None) -> Any:
        """The reply's document, or the server's error raised."""
        body = [] if document is None else encode(document, MSGPACK)
        give_up, pause = time.monotonic() + self.patience, 0.0
        while (answer := self._exchange(method, path, body)).status == 503:
            asked = answer.headers.get(b"retry-after", b"")
            if not asked.isdigit():
                break
            pause = max(int(asked), min(pause * BACKOFF, LONGEST_PAUSE), 0.1)
            if time.monotonic() + pause > give_up:
                break
            time.sleep(pause * _jitter())
        return self._document(answer)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for channel in idle:
            channel.close()

    def _exchange(self, method: str, path: str, body: list[Chunk]) -> Answer:
        if self._process != os.getpid():  # a forked child must not read its parent's replies
            self._process, self._idle = os.getpid(), []
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self._open()
        try:
            return channel.exchange(method, path, body)
        except OSError as error:
            if isinstance(error, TimeoutError) and self.timeout:
                raise DeadlineError(f"{self.url} gave no answer in {self.timeout:g} s") from None
            raise UnreachableError(f"can't reach {self.url}: {error}") from None
        finally:
            self._idle.append(channel)

    def _document(self, answer: Answer) -> Any:
        if answer.headers.get(b"content-type") != MSGPACK.encode():
            raise ServerError(
                f"{self.url} answered {answer.status}, and not as Argand does:"
                f" {bytes(answer.body[:200])!r}"
            )
        document = decode(answer.body, MSGPACK)
        if answer.status != 200:
            raise read_error(document)
        return document


def _base(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url)
    except (httpx.InvalidURL, TypeError) as error:
        raise ArgandError(f"{url!r} is not a URL: {error}") from None
    if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
        raise ArgandError(f"{url!r} is not a URL such as 'http://127.0.0.1:8000'")
    return base.copy_with(userinfo=b"", query=None, fragment=None)


def _trust(verify: bool | str | ssl.SSLContext) -> ssl.SSLContext:
    if isinstance(verify, bool | ssl.SSLContext):
        return httpx.create_ssl_context(verify)
    try:
        return ssl.create_default_context(cafile=verify)
    except OSError as error:
        raise ArgandError(f"can't read certificates from {verify}: {error}") from None
