"""The workers' copies of resident tensors and patterns.

The server keeps each original, so a lost worker loses nothing. Each worker's copy is a Dask key of
its own: Dask would drop replicas of one key between tasks, and would crowd tasks onto its holders.
A copy is freed with its original, since that drops the last reference to its future.
"""

import asyncio
import secrets
import weakref
from collections.abc import Container
from dataclasses import dataclass, field

from distributed import Client, Future

from argand.engine.pattern import Pattern
from argand.engine.value import Value
from argand.service.cluster.parcels import Parcel, pack


@dataclass
class _Entry:
    name: str = field(default_factory=lambda: secrets.token_hex(12))
    sent: dict[str, asyncio.Task[Future]] = field(default_factory=dict)  # by worker


class Copies:
    """Used on the cluster's event loop only."""

    def __init__(self) -> None:
        self._entries: weakref.WeakKeyDictionary[Value | Pattern, _Entry]
        self._entries = weakref.WeakKeyDictionary()

    def name(self, original: Value | Pattern) -> str:
        if original not in self._entries:
            self._entries[original] = _Entry()
        return self._entries[original].name

    async def deliver(self, client: Client, original: Value | Pattern, worker: str) -> Future:
        """The worker's copy. Runs that ask at the same time share one transfer."""
        sent = self._entries[original].sent
        if worker not in sent:
            sent[worker] = asyncio.create_task(_scatter(client, pack(original), worker))
        return await asyncio.shield(sent[worker])

    def forget(self, original: Value | Pattern, worker: str) -> None:
        self._entries[original].sent.pop(worker, None)

    async def make_room(self, client: Client, worker: str, spared: Container[str]) -> bool:
        """Free a worker's copies but those named, ahead of any later task. Whether it had any."""
        tasks = [
            entry.sent.pop(worker)
            for entry in list(self._entries.values())
            if worker in entry.sent and entry.sent[worker].done() and entry.name not in spared
        ]
        if futures := [task.result() for task in tasks if not task.exception()]:
            await client.cancel(futures)
        return bool(futures)


async def _scatter(client: Client, parcel: Parcel, worker: str) -> Future:
    try:
        return await client.scatter(parcel, workers=[worker], hash=False)
    except KeyError:  # which is how the scheduler says it
        raise ConnectionError(f"the worker {worker} has left") from None
