"""What a cluster costs and gains: python -m benchmarks.cluster {cost,sweep,kill}

Every worker has one thread. `--workers 0` is a single server with one thread, for comparison.
"""

import argparse
import contextlib
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import psutil

import argand as ag
from benchmarks.frequency_sweep import Helmholtz, assert_right, frequencies
from benchmarks.machine import describe, seconds
from benchmarks.server import serving

THREAD_COUNTS = ("ARGAND_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
FREQUENCIES = 200
TASKS = 500
RESULT_MB = 8


@contextlib.contextmanager
def cluster(workers: int) -> Iterator[ag.Client]:
    os.environ |= dict.fromkeys(THREAD_COUNTS, "1")
    os.environ["ARGAND_WORKERS"] = str(workers or "")
    os.environ["ARGAND_MAX_RUNNING"] = "" if workers else "1"
    with serving("cpu") as url, ag.connect(url) as client:
        yield client


def worker_processes() -> list[psutil.Process]:
    family = psutil.Process().children(recursive=True)
    return [process for process in family if "--multiprocessing-fork" in process.cmdline()]


def usage(call: Callable[[], object], count: int) -> str:
    """Milliseconds for each of `count`: by the clock, and of each party's CPU."""
    parties = [[psutil.Process()], psutil.Process().children(), worker_processes()]

    def clocks() -> list[float]:
        used = [sum(sum(process.cpu_times()[:2]) for process in party) for party in parties]
        return [time.perf_counter(), *used]

    before = clocks()
    call()
    wall, client, server, workers = 1000 * np.subtract(clocks(), before) / count
    return f"{wall:.2f} ms; CPU: client {client:.2f}, server {server:.2f}, workers {workers:.2f}"


def cost(client: ag.Client, side: int) -> None:
    double = client.function(lambda x: 2 * x)
    resident = client.put(np.ones(RESULT_MB * 125_000))
    scale = client.function(lambda x: x * resident)
    client.map(double, range(50))
    client.map(scale, range(12))
    alone = statistics.median(seconds(partial(double, 1), "cpu") for _ in range(100))
    print(f"  one call, alone: {1000 * alone:.2f} ms")
    print(f"  an item of map: {usage(partial(client.map, double, range(TASKS)), TASKS)}")
    summed = partial(client.map_sum, double, range(8 * TASKS))
    print(f"  an item of map_sum: {usage(summed, 8 * TASKS)}")
    print(f"  a MB of results: {usage(partial(client.map, scale, range(40)), 40 * RESULT_MB)}")


def sweep(client: ag.Client, side: int) -> None:
    problem, omegas = Helmholtz(side), frequencies(FREQUENCIES)
    misfit = client.function(problem.misfit)
    client.map(misfit, frequencies(6))
    for method in (client.map, client.map_sum):
        timing = usage(partial(method, misfit, omegas), FREQUENCIES)
        print(f"  {method.__name__}, a frequency: {timing}", flush=True)
    assert_right(misfit(omegas[0]), problem.expected(omegas[0]))


def kill(client: ag.Client, side: int) -> None:
    """A worker is killed halfway through, and every answer is then checked against SciPy."""
    problem, omegas = Helmholtz(side), frequencies(FREQUENCIES)
    misfit = client.function(problem.misfit)
    client.map(misfit, frequencies(6))
    half = seconds(partial(client.map, misfit, frequencies(20)), "cpu") * FREQUENCIES / 40
    killer = threading.Timer(half, worker_processes()[0].kill)
    killer.start()
    start = time.perf_counter()
    results = client.map(misfit, omegas)
    print(f"  {time.perf_counter() - start:.1f} s, with a kill after {half:.1f} s", flush=True)
    assert killer.finished.is_set()
    for result, omega in zip(results, omegas, strict=True):
        assert_right(result, problem.expected(omega))
    print(f"  all {len(results)} losses and gradients are right")


def main() -> None:
    parts = {part.__name__: part for part in (cost, sweep, kill)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--workers", type=int, nargs="+", help="cluster sizes; by default 0 1 2")
    parser.add_argument("--side", type=int, default=160, help="nodes along the mesh's side")
    options = parser.parse_args()
    print(describe("cpu"))
    for workers in options.workers or ([2] if options.part == "kill" else [0, 1, 2]):
        print(f"--workers {workers}", flush=True)
        with cluster(workers) as client:
            parts[options.part](client, options.side)


if __name__ == "__main__":
    main()
