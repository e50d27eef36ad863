"""The memory that a device may use, and who has claimed it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Self

from argand.engine.errors import BudgetError
from argand.engine.runtime.buffers import BufferPool
from argand.engine.runtime.cache import Cache, holdings
from argand.engine.runtime.machine import trim_heap
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.symbols import recorded

WORTH_TRIMMING = 1 << 22  # bytes


class Claim:
    """Part of a budget, held until `release`, the end of a `with`, or the last reference to it.

    Its end runs no Python code and takes no lock, so no Ctrl-C or fork can come in between.
    """

    __slots__ = ("__weakref__", "_budget", "_key")

    def __init__(self, budget: "Budget") -> None:
        budget.claims[key := weakref.ref(self, budget.claims.pop)] = 0
        self._budget, self._key = budget, key

    @property
    def nbytes(self) -> int:
        return self._budget.claims[self._key]

    def grow(self, nbytes: int, purpose: str) -> None:
        """Claim more, before allocating it."""
        budget = self._budget
        budget.claims[self._key] += nbytes  # first, so that of two threads one sees the other
        free = budget.limit - sum(budget.claims.values())
        if free < 0 < nbytes:
            budget.claims[self._key] -= nbytes
            raise BudgetError(
                f"{purpose} needs {nbytes:,} bytes, but {max(free + nbytes, 0):,} of"
                f" the memory budget of {budget.limit:,} are free",
                needed=nbytes,
                short=-free,
            )
        if budget.cache.nbytes + budget.buffers.limit > free:
            budget.buffers.shrink(free - budget.cache.nbytes)
            budget.cache.shrink(free)
        if nbytes >= WORTH_TRIMMING and free < budget.limit // 2:
            trim_heap()

    def release(self, down_to: int = 0) -> None:
        self._budget.claims[self._key] = down_to

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._budget.claims[self._key] = 0


def _nothing() -> None:
    return None


class _ThreadState(threading.local):
    """Weak, so that a scope which Ctrl-C kept from closing ends with its frame."""

    def __init__(self) -> None:
        self.scratch: Callable[[], Claim | None] = _nothing
        self.holder: Callable[[], _Holder | None] = _nothing


class _Holder:
    def __init__(self, claim: Claim, given: object) -> None:
        self.claim, self.charged = claim, set(holdings(given))
        self.things = [given]  # kept alive, so that no other takes the id of what is charged


@shared
class Budget:
    """The cache and the spare buffers take a share of it, and give way to claims."""

    def __init__(self, limit: int, cache: Cache, buffers: BufferPool) -> None:
        self.cache, self.buffers = cache, buffers
        self.claims: dict[weakref.ref[Claim], int] = {}
        self._thread = _ThreadState()
        self.set_limit(limit)

    def set_limit(self, nbytes: int) -> None:
        self.limit = nbytes
        self.cache.limit = nbytes // 4
        self.buffers.limit = nbytes // 8

    @property
    def reserved(self) -> int:
        return sum(self.claims.values())

    def reserving(self, nbytes: int, purpose: str) -> Claim:
        """A claim for a `with`, or for whatever owns the memory to keep as an attribute."""
        claim = Claim(self)
        claim.grow(nbytes, purpose)
        return claim

    @recorded
    def require(self, nbytes: int, purpose: str) -> None:
        """Check that a short-lived allocation fits. A plan holds the most that it asked for."""
        scratch = self._thread.scratch()
        if scratch is None:
            self.reserving(nbytes, purpose)
        elif nbytes > scratch.nbytes:
            scratch.release()
            scratch.grow(nbytes, purpose)

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        """Plans that are made at the same time share the budget."""
        if self._thread.scratch():  # within another plan
            yield
            return
        with Claim(self) as scratch:
            try:
                self._thread.scratch = weakref.ref(scratch)
                yield
            finally:
                self._thread.scratch = _nothing

    @contextlib.contextmanager
    def holding(self, given: object) -> Iterator[Claim]:
        """Charge what this thread passes to `hold`, apart from what is `given`, until the end."""
        outer = self._thread.holder
        with Claim(self) as claim:
            holder = _Holder(claim, given)
            try:
                self._thread.holder = weakref.ref(holder)
                yield claim
            finally:
                self._thread.holder = outer
                holder.things.clear()

    def hold(self, thing: object, purpose: str) -> None:
        """The cache can't free what its caller still holds, so that needs a claim."""
        if holder := self._thread.holder():
            new = {at: n for at, n in holdings(thing).items() if at not in holder.charged}
            if new:
                holder.claim.grow(sum(new.values()), purpose)
                holder.things.append(thing)
                holder.charged.update(new)
