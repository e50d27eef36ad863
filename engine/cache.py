"""One byte budget for everything that is kept only to save time."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

ENTRY_BYTES = 1024  # an entry's own Python objects, roughly


def weight(thing: object) -> int:
    """Bytes that `thing` keeps alive: its `nbytes`, or that of its items."""
    if isinstance(thing, tuple | list):
        return 8 * len(thing) + sum(weight(item) for item in thing)
    nbytes = getattr(thing, "nbytes", 0)
    return nbytes if isinstance(nbytes, int) else 0


class Cache:
    """Drops what was least recently used. An entry is charged for its key and its value."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.nbytes = self.hits = self.misses = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.RLock()  # finalisers may come back in

    def find(self, key: Hashable) -> Any:
        """The value stored under `key`, or None."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                self.misses += 1
                return None
            self.hits += 1
            self._entries.move_to_end(key)
            return entry[0]

    def store(self, key: Hashable, value: object) -> None:
        nbytes = ENTRY_BYTES + weight(key) + weight(value)
        with self._lock:
            self.discard(key)
            if nbytes <= self.limit:
                self._entries[key] = (value, nbytes)
                self.nbytes += nbytes
                self.shrink(self.limit)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value: T | None = self.find(key)
        if value is None:
            value = make()
            self.store(key, value)
        return value

    def discard(self, key: Hashable) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self.nbytes -= entry[1]

    def shrink(self, nbytes: int) -> None:
        with self._lock:
            while self._entries and self.nbytes > nbytes:
                _, entry = self._entries.popitem(last=False)
                self.nbytes -= entry[1]
