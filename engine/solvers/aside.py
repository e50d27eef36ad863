"""Runs the analysis of a large pattern in a child process.

The libraries that do it hold the GIL and can't be stopped, which would freeze a server.
"""

import contextlib
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import TypeVar

from scipy.sparse import csr_array

T = TypeVar("T")

MOST_IN_PROCESS = 500_000  # entries, which take a second or so
POLL_SECONDS = 0.05
CHILD = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
analyse, pattern = pickle.load(sys.stdin.buffer)
pickle.dump(analyse(pattern), sys.stdout.buffer)
"""

_checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


@contextlib.contextmanager
def watching(checkpoint: Callable[[], None]) -> Iterator[None]:
    """Within this, an analysis is killed as soon as `checkpoint` raises."""
    token = _checkpoint.set(checkpoint)
    try:
        yield
    finally:
        _checkpoint.reset(token)


def run(analyse: Callable[[csr_array], T], pattern: csr_array) -> T:
    if pattern.nnz <= MOST_IN_PROCESS:
        return analyse(pattern)
    job = pickle.dumps(sys.path) + pickle.dumps((analyse, pattern))
    command, pipe = [sys.executable, "-P", "-c", CHILD], subprocess.PIPE
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    with ThreadPoolExecutor(1) as talker:
        try:
            exchange = talker.submit(child.communicate, job)
            while not wait([exchange], POLL_SECONDS).done:
                _checkpoint.get()()
        finally:
            child.kill()
    answer, errors = exchange.result()
    if child.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or child.returncode
        raise MemoryError(f"the analysis of the matrix ended early ({cause})")
    result: T = pickle.loads(answer)
    return result
