"""Frees the resident tensors that a program has dropped."""

import atexit
import contextlib
import os
import queue
import threading
import time
from collections import deque

from argand.engine.errors import ArgandError
from argand.remote.http import Http

LINGER = 0.05  # seconds in which the program's next run may carry the handles instead
MAX_BATCH = 500


class Reaper:
    """`drop` and `stop` are called from finalisers, so they neither lock nor use the network."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._owned: set[str] = set()
        self._dropped: deque[str] = deque()
        self._bell: queue.SimpleQueue[bool] = queue.SimpleQueue()  # False ends the thread
        self._starting, self._flushing = threading.Lock(), threading.Lock()
        self._process: int | None = None

    def own(self, handle: str) -> str:
        """See that a new handle is freed, at the latest when the program ends."""
        with self._starting:
            if self._process != os.getpid():  # the first one, or the first in a forked child
                self._process, self._owned, self._flushing = os.getpid(), set(), threading.Lock()
                threading.Thread(target=self._work, name="argand-reaper", daemon=True).start()
                atexit.register(self.finish)
        self._owned.add(handle)
        return handle

    def drop(self, *handles: str) -> None:
        if self._process == os.getpid():  # a forked child leaves its parent's tensors alone
            self._dropped.extend(self._owned.intersection(handles))
            self._bell.put(True)

    def take(self) -> list[str]:
        """Dropped handles for a request to free. It then calls `freed`, or else `drop` again."""
        handles: list[str] = []
        if self._dropped:
            with contextlib.suppress(IndexError):
                while len(handles) < MAX_BATCH:
                    handles.append(self._dropped.popleft())
        return handles

    def freed(self, handles: list[str]) -> None:
        self._owned.difference_update(handles)

    def flush(self) -> None:
        """Free every dropped tensor now. After a failure they go with a later request."""
        if self._process != os.getpid():
            return
        with self._flushing:
            while handles := self.take():
                try:
                    self._http.call("POST", "/v1/run", {"free": handles})
                except ArgandError:
                    self._dropped.extend(handles)
                    return
                self.freed(handles)

    def stop(self) -> None:
        self._bell.put(False)

    def finish(self) -> None:
        atexit.unregister(self.finish)
        if self._process == os.getpid():
            self._dropped.extend(self._owned.copy().difference(self._dropped.copy()))
            self.flush()
            self.stop()
        self._http.close()

    def _work(self) -> None:
        while self._bell.get():
            time.sleep(LINGER)
            with contextlib.suppress(queue.Empty):
                while self._bell.get_nowait():
                    pass
                break
            self.flush()
        self.finish()
