"""One byte budget for everything that is kept only to save time."""

import threading
import weakref
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from argand.engine.runtime.forks import reset_after_fork
from argand.engine.runtime.remaking import remade

T = TypeVar("T")

ENTRY_BYTES = 2048  # an entry's own Python objects, roughly
SHORTEST_TRIAL = 1 << 26  # bytes
TRIAL_ENTRIES = 4  # a trial lasts for so many of the largest recent entries
MOST_TRACES = 1 << 14


@remade
@dataclass(frozen=True, eq=False)
class Footprint:
    """Stands for memory that is in no array."""

    nbytes: int


def holdings(*things: object) -> dict[int, int]:
    """The `nbytes` of each object within `things`, by id, looking into sequences and `parts`."""
    found: dict[int, int] = {}
    for leaf in _leaves(things):
        if type(nbytes := getattr(leaf, "nbytes", None)) is int:
            found[id(leaf)] = nbytes
    return found


def _leaves(thing: object, closed: str = "") -> list[Any]:
    """What has the attribute `closed` is not looked into."""
    pending, leaves, opened = [thing], [], set()
    for thing in pending:  # which grows meanwhile, and keeps alive what `opened` has the ids of
        parts = thing if isinstance(thing, (tuple, list)) else getattr(thing, "parts", None)
        if parts is None or (closed and hasattr(thing, closed)):
            leaves.append(thing)
        elif id(thing) not in opened:
            opened.add(id(thing))
            pending += parts
    return leaves


def _trace(key: Hashable) -> Hashable:
    """Recognises a key without keeping it alive. A part's `fingerprint` stands for its content."""
    hashes, identities = [], []
    for leaf in _leaves(key, closed="fingerprint"):
        if hasattr(leaf, "fingerprint"):
            hashes.append(leaf.fingerprint)
        elif hasattr(leaf, "__weakref__") and _is_only_itself(type(leaf)):
            identities.append(weakref.ref(leaf))
        elif isinstance(leaf, Hashable):
            hashes.append(hash(leaf))
    return hash(tuple(hashes)), *identities


def _is_only_itself(kind: Any) -> bool:
    """Such an object's hash is its address, which a later object is likely to get too."""
    return kind.__hash__ is object.__hash__


@dataclass(eq=False, slots=True)
class _Entry:
    key: Hashable
    value: Any  # None once it is dropped
    held: dict[int, int]
    born: int  # both on the cache's clock
    used: int
    proven: bool


class Cache:
    """Keeps what is reused, up to `limit`. What several keys or values hold is charged once.

    Its clock counts the bytes stored. A new entry is dropped after lying unused for a trial period,
    so that a stream of patterns that are each used for a moment takes little memory. It is proven,
    and stays until room is needed, once it is used half a period later, or is made a second time.

    Only `shrink` waits for the lock, so finalisers may call the rest.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.hits = self.misses = self._clock = 0
        self._trial = SHORTEST_TRIAL
        self._entries: dict[Hashable, _Entry] = {}
        self._traces: OrderedDict[Hashable, None] = OrderedDict()  # of keys that failed their trial
        self._changed: deque[_Entry] = deque()  # stored or dropped, but not yet in the accounts
        self._lock = threading.Lock()  # for the accounts
        self._interrupted = False
        self._open_accounts()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def find(self, key: Hashable) -> Any:
        """The value stored under `key`, or None."""
        entry = self._entries.get(key)
        if entry is None:
            self.misses += 1
            return None
        self.hits += 1
        entry.used = self._clock
        return entry.value

    def store(self, key: Hashable, value: object) -> None:
        held, now = holdings(key, value), self._clock
        entry = _Entry(key, value, held, now, now, False)
        if old := self._entries.get(key):
            entry.born, entry.proven = old.born, old.proven
            self._drop(old)
        elif self._traces:
            entry.proven = _trace(key) in self._traces
        if sum(held.values()) < self.limit:
            self._changed.append(entry)
            self._entries[key] = entry
        if not self._lock.locked():
            self.shrink(self.limit)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value: T | None = self.find(key)
        if value is None:
            value = make()
            self.store(key, value)
        return value

    def discard(self, key: Hashable) -> None:
        if entry := self._entries.get(key):
            self._drop(entry)

    def shrink(self, nbytes: int) -> None:
        """Bring the accounts up to date, and drop the least recently used beyond `nbytes`."""
        doomed = []  # their finalisers run once the lock is free
        with self._lock:
            if self._interrupted:
                self._open_accounts()
            self._interrupted = True
            while self._changed:
                self._account(self._changed.popleft())
            while entry := self._failed_trial() or (self.nbytes > nbytes and self._least_used()):
                doomed.append((entry.key, entry.value))
                self._drop(entry)
                self._account(entry)
            self._interrupted = False

    def _open_accounts(self) -> None:
        """From scratch, also after Ctrl-C or a fork has cut a change short."""
        self.nbytes = 0
        self._holders: Counter[tuple[int, int]] = Counter()
        # Each entry, with the time of the use that its place in the queue stands for.
        self._on_trial: OrderedDict[_Entry, int] = OrderedDict()
        self._proven: OrderedDict[_Entry, int] = OrderedDict()
        self._changed.extend(self._entries.copy().values())

    def _drop(self, entry: _Entry) -> None:
        if self._entries.get(entry.key) is entry:
            self._entries.pop(entry.key, None)
        entry.key = entry.value = None
        self._changed.append(entry)

    def _account(self, entry: _Entry) -> None:
        queue = self._proven if entry in self._proven else self._on_trial
        if entry.value is None and entry in queue:
            del queue[entry]
            self.nbytes -= ENTRY_BYTES
            for holding in entry.held.items():
                self._holders[holding] -= 1
                if not self._holders[holding]:
                    del self._holders[holding]
                    self.nbytes -= holding[1]
        elif entry.value is not None and entry not in queue:
            held = entry.held.items()
            added = ENTRY_BYTES + sum(n for at, n in held if (at, n) not in self._holders)
            self._holders.update(held)
            self.nbytes += added
            self._clock += added
            queue[entry] = entry.used = self._clock
            entry.born += added
            longest = TRIAL_ENTRIES * sum(entry.held.values())
            self._trial = max(SHORTEST_TRIAL, longest, self._trial - added // TRIAL_ENTRIES)

    def _failed_trial(self) -> _Entry | None:
        while (entry := _first(self._on_trial)) and self._clock - entry.used > self._trial:
            if not (entry.proven or entry.used - entry.born > self._trial // 2):
                self._traces[_trace(entry.key)] = None
                if len(self._traces) > MOST_TRACES:
                    self._traces.popitem(last=False)
                return entry
            entry.proven, self._proven[entry] = True, self._on_trial.pop(entry)
        return None

    def _least_used(self) -> _Entry | None:
        firsts = filter(None, map(_first, (self._on_trial, self._proven)))
        return min(firsts, key=lambda entry: entry.used, default=None)


def _first(queue: OrderedDict[_Entry, int]) -> _Entry | None:
    """The head of a queue, once those that were used since they joined it have gone to the back."""
    while queue:
        entry, joined = next(iter(queue.items()))
        if entry.used == joined:
            return entry
        queue[entry] = entry.used
        queue.move_to_end(entry)
    return None
