"""How long it takes to import the SDK, start a server, and compile a small new graph."""

import statistics
import subprocess
import sys
import time

import numpy as np
import scipy.sparse

import argand as ag
from benchmarks.server import serving

IMPORT = """
import time, numpy, scipy.sparse
start = time.perf_counter()
import argand
print(time.perf_counter() - start)
"""
FUNCTIONS = [ag.abs, ag.sqrt, ag.square, ag.sin, ag.tanh, ag.log1p, ag.sign, ag.asinh]


def importing() -> float:
    return float(subprocess.check_output([sys.executable, "-c", IMPORT]))


def starting() -> float:
    start = time.perf_counter()
    with serving("cpu"):
        return time.perf_counter() - start


def compiling() -> list[float]:
    """The first call of each of several losses, with two gradients."""
    client, rng, seconds = ag.local("cpu"), np.random.default_rng(0), []
    A = ag.tensor(scipy.sparse.random_array((100, 100), density=0.1, dtype=complex, rng=rng))
    x = ag.tensor(np.ones(100, complex))
    for function in FUNCTIONS:
        start = time.perf_counter()
        loss = ag.sum(ag.abs(function(A) @ x) ** 2)
        client.run(loss, *ag.grad(loss, [A, x]))
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    for name, seconds in [
        ("import argand, beyond NumPy and SciPy", [importing() for _ in range(5)]),
        ("argand serve, until it is ready", [starting() for _ in range(3)]),
        ("first call of a small new graph", compiling()),
    ]:
        low, middle, high = (1e3 * f(seconds) for f in (min, statistics.median, max))
        print(f"{name:40} {middle:6.0f} ms  ({low:.0f} to {high:.0f})")


if __name__ == "__main__":
    main()
