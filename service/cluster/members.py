"""The connection to a scheduler, and which of its workers take runs."""

import asyncio
import contextlib
import math
import pkgutil
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass

from distributed import Client, Security

from argand.engine.errors import ArgandError, BusyError
from argand.service.cluster.worker import SLOT, Offer, admit
from argand.service.logs import log
from argand.service.settings import MEMORY_SHARE
from argand.version import VERSION

POLL_SECONDS = 0.5
ANSWER_SECONDS = 10.0  # in which a live scheduler answers
GRACE_SECONDS = 30.0  # after the last worker's loss in which new runs are still accepted


@dataclass(frozen=True)
class Cluster:
    address: str
    security: Security
    worker_memory: int | None  # a limit on each worker's budget


class Members:
    """Changed on the cluster's event loop only. Other threads may read it."""

    def __init__(self, cluster: Cluster, device: str) -> None:
        self._cluster, self._device = cluster, device
        self.client: Client = None
        self.admitted: dict[str, Offer] = {}  # by address
        self.refused: dict[str, str] = {}  # the reason, by address
        self._vetting: dict[str, asyncio.Task[None]] = {}
        self._last_served = -math.inf

    @contextlib.asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        """Within this, workers are vetted as they come. Those there at the start already are."""
        try:
            await self._look()
        except (OSError, ValueError, TypeError, RuntimeError) as error:  # the last three: bad TLS
            cause = error.__cause__ or error
            raise ArgandError(
                f"can't join the Dask scheduler at {self._cluster.address}: {cause}"
            ) from None
        await asyncio.gather(*self._vetting.values())
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            for task in (watching, *self._vetting.values()):
                task.cancel()
            await self.client.close()

    @property
    def offers(self) -> list[Offer]:
        return list(self.admitted.copy().values())

    def describe(self) -> str:
        kinds = Counter(offer.description for offer in self.offers)
        workers = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
        return f"a Dask cluster of {workers or 'no workers'}"

    def check_served(self) -> None:
        if not self.admitted and time.monotonic() - self._last_served > GRACE_SECONDS:
            reason = next(iter(self.refused.copy().values()), None)
            refusal = f"; a worker was refused because {reason}" if reason else ""
            raise BusyError(f"the cluster has no worker at present{refusal}")

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self._look()
            except Exception as error:  # whatever it is, the next look may succeed
                if self.admitted:
                    log.warning("lost the scheduler: %r", error)
                self.admitted = {}

    async def _look(self) -> None:
        if self.client is None or self.client.status == "closed":
            self.client = await Client(
                self._cluster.address,
                security=self._cluster.security,
                asynchronous=True,
                set_as_default=False,
                name="argand",
            )
        if self.client.status != "running":
            raise ConnectionError("Dask is reconnecting")
        known = set(self.admitted)  # a worker admitted from now on may be missing from the answer
        async with asyncio.timeout(ANSWER_SECONDS):
            workers = (await self.client.scheduler.identity(n_workers=-1))["workers"]
        for address in known:
            if address not in workers or SLOT not in workers[address]["resources"]:
                log.warning("lost the worker %s", address)
                del self.admitted[address]
        self.refused = {address: why for address, why in self.refused.items() if address in workers}
        for address in workers.keys() - {*self.admitted, *self.refused, *self._vetting}:
            self._vetting[address] = asyncio.create_task(self._vet(address))
        if self.admitted:
            self._last_served = time.monotonic()

    async def _vet(self, address: str) -> None:
        """The version is read without any code of ours, which another version may lack."""
        run, terms = self.client.run, (self._device, self._cluster.worker_memory, MEMORY_SHARE)
        try:
            answers = await run(pkgutil.resolve_name, "argand.version:VERSION", workers=[address])
            if answers[address] != VERSION:
                raise ArgandError(f"it has Argand {answers[address]}, and the server has {VERSION}")
            self.admitted[address] = (await run(admit, *terms, workers=[address]))[address]
            self._last_served = time.monotonic()
            log.info("admitted the worker %s", address)
        except OSError:
            pass  # it is vetted again if it is still there
        except Exception as error:  # anything may come from a foreign process
            self.refused[address] = str(error) if isinstance(error, ArgandError) else repr(error)
            log.error("refused the worker %s because %s", address, self.refused[address])
        finally:
            del self._vetting[address]
