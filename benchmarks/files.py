"""Times saving, loading and drawing a matrix of 10M complex128 entries, beside SciPy's mmread."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import argand as ag

ROWS, PER_ROW = 10**6, 10


def timed(label: str, call: Callable[..., Any], *args: Any) -> Any:
    start = time.perf_counter()
    result = call(*args)
    print(f"{label:12}{time.perf_counter() - start:6.2f} s", flush=True)
    return result


def main() -> None:
    values = np.random.default_rng(0).normal(size=2 * ROWS * PER_ROW).view(complex)
    cols = np.sort((np.arange(ROWS)[:, None] + 5003 * np.arange(PER_ROW)) % ROWS).ravel()
    matrix = scipy.sparse.csr_array((values, cols, PER_ROW * np.arange(ROWS + 1)))
    with tempfile.TemporaryDirectory() as folder:
        for ending in (".mtx", ".npz", ".mat"):
            path = Path(folder, f"A{ending}")
            timed(f"save {ending}", ag.save, path, matrix)
            assert np.array_equal(timed(f"load {ending}", ag.load, path).data, values)
        timed("mmread", scipy.io.mmread, Path(folder, "A.mtx"))
    timed("spy", ag.spy, matrix)


if __name__ == "__main__":
    main()
