"""A bounded queue before a pool of threads, so that the event loop only moves bytes."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from argand.engine.errors import BusyError
from argand.service.job import DisconnectedError, Job
from argand.service.settings import Settings

T = TypeVar("T")

WATCH_AFTER = 0.02  # seconds; quicker work is not worth watching its connection


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool = ThreadPoolExecutor(settings.max_running, "argand-job")
        self._admitted: set[Job] = set()

    @property
    def running(self) -> int:
        return min(len(self._admitted), self._settings.max_running)

    @property
    def queued(self) -> int:
        return max(len(self._admitted) - self._settings.max_running, 0)

    def check_room(self) -> None:
        if len(self._admitted) >= self._settings.max_running + self._settings.max_queue:
            raise BusyError(
                f"the server is busy: {self.running} requests are running, and {self.queued} wait"
            )

    async def run(
        self, job: Job, work: Callable[[], T], disconnect: Callable[[], Coroutine[Any, Any, object]]
    ) -> T:
        """At the deadline or a disconnect this raises at once; `work` at its next checkpoint."""

        def perform() -> T:
            job.lap("queue")
            job.checkpoint()
            return work()

        self.check_room()
        job.limit(self._settings.max_seconds)
        self._admitted.add(job)
        future = job.work = self._pool.submit(perform)
        future.add_done_callback(lambda _: self._admitted.discard(job))
        result: asyncio.Future[T] = asyncio.wrap_future(future)
        try:
            await asyncio.wait([result], timeout=WATCH_AFTER)
            if not result.done():
                await _watch(job, result, asyncio.create_task(disconnect()))
            return result.result()
        finally:
            result.cancel()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


async def _watch(job: Job, result: asyncio.Future[Any], gone: asyncio.Task[object]) -> None:
    try:
        left = job.deadline - time.perf_counter()
        await asyncio.wait([result, gone], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if gone.done():
            raise DisconnectedError("the client disconnected")
        if not result.done():
            raise job.overdue()
    finally:
        gone.cancel()
