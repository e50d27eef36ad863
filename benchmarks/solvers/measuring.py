"""Measures one solver on saved systems, each time in a new fork of this process.

It reads a line of JSON with the arguments of `measure`, and answers with a line of its own.
"""

import ctypes
import gc
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.solvers import contenders

SECONDS, FEWEST_REPEATS, MOST_REPEATS = 0.15, 3, 200
WRONG = 1e-9  # a backward error that puts a setting out of the race; Argand allows itself 1e-13


class Problem:
    def __init__(self, path: str, is_symmetric: bool) -> None:
        self.is_symmetric = is_symmetric
        self.A = A = sparse.csr_array(sparse.load_npz(path))
        self.b = np.random.default_rng(0).normal(size=A.shape[0]).astype(A.dtype)
        self._rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
        # New values differ unevenly from the first, but keep their symmetry and their condition.
        scales = np.random.default_rng(1).uniform(0.9, 1.1, A.shape[0])
        self._others = A.data * (scales[self._rows] * scales[A.indices])
        self.values = A.data.copy()

    def renew(self, number: int) -> None:
        np.multiply(self._others, 1 + number / 7, out=self.values)

    def check(self, x: np.ndarray, gradient: np.ndarray, back: np.ndarray) -> None:
        A = sparse.csr_array((self.values, self.A.indices, self.A.indptr), self.A.shape)
        errors = [
            abs(M @ found - given).max() / (abs(M) @ abs(found) + abs(given)).max()
            for M, found, given in [(A, x, self.b), (A.conj().T, back, x)]
        ]
        wanted = -back[self._rows] * x.conj()[A.indices]
        errors.append(abs(gradient - wanted).max() / abs(wanted).max())
        if not np.max(errors) < WRONG:
            raise ArithmeticError("wrong")


def measure(
    contender: str, setting: str, saved: list[tuple[str, bool]], repeats: bool, limit: float
) -> dict[str, float]:
    """`saved` has the path of a system to warm up on and whether it is symmetric, and then those
    of the real one. So loading the library counts for no one.

    A first call that takes over `limit` seconds ends the process, unless that is 0.
    """
    prepare = getattr(contenders, contender)
    small, problem = (Problem(*pair) for pair in saved)
    signal.setitimer(signal.ITIMER_REAL, 2 * limit)
    earlier = prepare(small.A, small.is_symmetric, setting)
    earlier(small.values, small.b)
    signal.setitimer(signal.ITIMER_REAL, limit)

    before, start = _forget_peak(contender), time.perf_counter()
    job = prepare(problem.A, problem.is_symmetric, setting)
    results = job(problem.values, problem.b)
    found = {"first": time.perf_counter() - start}
    signal.setitimer(signal.ITIMER_REAL, 0)

    times: list[float] = []
    while repeats and np.isfinite(results[0][0]) and not _are_enough(times):
        del results
        problem.renew(len(times))
        start = time.perf_counter()
        results = job(problem.values, problem.b)
        times.append(time.perf_counter() - start)
    if times:
        found |= {"seconds": statistics.median(times), "bytes": _memory("VmHWM") - before}
        problem.check(*results)
        problem.values[:] = problem.A.data  # again, since a check would have spoilt the peak
        results = job(problem.values, problem.b)
    problem.check(*results)
    return found


def _are_enough(times: list[float]) -> bool:
    return len(times) >= (FEWEST_REPEATS if sum(times) >= SECONDS else MOST_REPEATS)


def _forget_peak(contender: str) -> int:
    """Gives what is resident, once all that is free has gone back to the system."""
    gc.collect()
    contenders.free_spare_memory(contender)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")


def _memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # since libraries may print
    for line in sys.stdin:
        if child := os.fork():
            if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                fault = "stopped as too slow" if code == -signal.SIGALRM else f"ended with {code}"
                print(json.dumps(fault), file=answers, flush=True)
            continue
        try:
            with np.errstate(all="ignore"):
                answer: object = measure(*json.loads(line))
        except Exception as error:
            answer = str(error)
        print(json.dumps(answer), file=answers, flush=True)
        os._exit(0)


if __name__ == "__main__":
    serve()
