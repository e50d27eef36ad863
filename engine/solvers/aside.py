"""Runs a long step of an analysis on another thread, so that a deadline needn't wait for it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any, TypeVar

from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import HostArray

T = TypeVar("T")

MOST_IN_PLACE = 100_000  # entries, which take a few hundredths of a second
COPIED_AT_ONCE = 1 << 20
POLL_SECONDS = 0.02

_checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


@contextlib.contextmanager
def watching(checkpoint: Callable[[], None]) -> Iterator[None]:
    """Within this, a step is abandoned as soon as `checkpoint` raises."""
    token = _checkpoint.set(checkpoint)
    try:
        yield
    finally:
        _checkpoint.reset(token)


def check() -> None:
    """For between the steps that are done in place."""
    _checkpoint.get()()


def call(entries: int, step: Callable[..., T], *args: Any) -> T:
    """The step must release the GIL, and take time about in proportion to `entries`.

    Its large arrays are best made beforehand, since malloc keeps what other threads have freed.
    """
    check()
    return step(*args) if entries <= MOST_IN_PLACE else result(start(step, *args))


def call_quick(entries: int, step: Callable[..., T], *args: Any) -> T:
    """For a step that only passes over its entries once or twice."""
    return call(entries // 8, step, *args)


def copy_into(target: HostArray, source: HostArray) -> None:
    """Flat arrays, with checks in between, since fresh memory is slow to write."""
    for first in range(0, source.size, COPIED_AT_ONCE):
        if first:
            check()
        part = slice(first, first + COPIED_AT_ONCE)
        HOST.copy_into(target[part], source[part])


def start(step: Callable[..., T], *args: Any) -> Future[T]:
    future: Future[T] = Future()

    def fulfil() -> None:
        try:
            future.set_result(step(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=fulfil, name="argand-analysis", daemon=True).start()
    return future


def result(future: Future[T]) -> T:
    while wait([future], POLL_SECONDS).not_done:
        check()
    return future.result()
