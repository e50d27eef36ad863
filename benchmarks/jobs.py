"""The ten jobs. Each is a real loss and its gradient in every input."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import argand as ag
from benchmarks.families import Array, Matrix, find_family, half_moved, random_values, rotated

COLUMNS = 12
FULL_SIZE_UP_TO = 20_000  # entries; past this, the two heavy jobs get only a share of the size


@dataclass(frozen=True)
class Job:
    """`formula` describes `loss`, which takes the inputs, and then s if the job is `scaled`.

    A is the family's matrix. The second input, if any, is a matrix on the "same" pattern, a matrix
    on an "other" pattern that shares half of A's entries, a dense "vector", or dense "columns".
    """

    name: str
    formula: str
    loss: Callable[..., Any]
    second: str | None = None
    reads_indices: bool = False
    share: float = 1.0
    scaled: bool = False  # s changes on every call, so that no factors can carry over


def _energy(z: Any) -> Any:
    return ag.sum(ag.abs(z) ** 2)


JOBS = {
    job.name: job
    for job in [
        Job("abs", "sum(abs(A))", lambda A: ag.sum(ag.abs(A))),
        Job("sqrt", "sum(real(sqrt(A)))", lambda A: ag.sum(ag.real(ag.sqrt(A)))),
        Job("add", "sum(abs(A + B)**2)", lambda A, B: _energy(A + B), "other", True),
        Job("multiply", "sum(abs(A * B)**2)", lambda A, B: _energy(A * B), "other", True),
        Job("divide", "sum(abs(A / B)**2)", lambda A, B: _energy(A / B), "same"),
        Job(
            "chain",
            "sum(abs(sqrt(A*B + A)))",
            lambda A, B: ag.sum(ag.abs(ag.sqrt(A * B + A))),
            "same",
        ),
        Job("matvec", "sum(abs(A @ x)**2)", lambda A, x: _energy(A @ x), "vector", True),
        Job("matmat", "sum(abs(A @ X)**2)", lambda A, X: _energy(A @ X), "columns", True),
        Job("spgemm", "sum(abs(A @ B)**2)", lambda A, B: _energy(A @ B), "same", True, 0.15),
        Job(
            "solve",
            "sum(abs(solve(s*A, b))**2)",
            lambda A, b, s: _energy(ag.solve(ag.with_values(A, ag.values(A) * s), b)),
            "vector",
            True,
            0.169,  # a mesh of 260 by 260 at the default size
            scaled=True,
        ),
    ]
}


@dataclass(frozen=True)
class Workload:
    """What the jobs run on, and where."""

    family: str = "mesh"
    size: int = 2_000_000
    dtype: str = "complex128"
    format: str = "csr"
    device: str = "cpu"
    interface: str = "local"
    url: str | None = None  # of the server, for a remote interface


@dataclass(frozen=True)
class Problem:
    """A job with its inputs: NumPy arrays, and SciPy arrays whose entries are sorted by row."""

    job: Job
    workload: Workload
    inputs: Sequence[Any]

    @property
    def values(self) -> list[Array]:
        return [x.data if sp.issparse(x) else x for x in self.inputs]

    @property
    def least_bytes(self) -> int:
        """Each input read and each gradient written once, and the indices read if they matter."""
        indices = sum(x.nnz + x.shape[0] for x in self.inputs if sp.issparse(x))
        return int(2 * sum(x.nbytes for x in self.values) + 4 * indices * self.job.reads_indices)


def make_problem(job: Job, workload: Workload, variant: int = 0) -> Problem:
    """Each variant has patterns of its own."""
    size, dtype = workload.size, workload.dtype
    entries = min(size, max(FULL_SIZE_UP_TO, round(size * job.share)))
    if job.name == "solve":
        entries = int(min(entries, find_family(workload.family).most_to_solve))
    matrix = _matrix(workload.family, entries, variant)
    rng, n = np.random.default_rng(variant), matrix.shape[0]

    def dense(*shape: int) -> Array:
        return random_values(rng, shape).astype(dtype, copy=False)

    def sparse(pattern: Matrix, values: Array) -> Matrix:
        structure = pattern.indices.copy(), pattern.indptr.copy()
        return sp.csr_array((values, *structure), (n, n)).asformat(workload.format)

    values = matrix.data.astype(dtype) if job.name == "solve" else dense(matrix.nnz)
    inputs = [sparse(matrix, values)]
    if job.second in ("same", "other"):
        pattern = matrix if job.second == "same" else half_moved(matrix, rng)
        inputs.append(sparse(pattern, dense(pattern.nnz)))
    elif job.second:
        inputs.append(dense(n) if job.second == "vector" else dense(n, COLUMNS))
    return Problem(job, workload, inputs)


@functools.lru_cache(maxsize=1)
def _matrix(family: str, entries: int, variant: int) -> Matrix:
    return rotated(find_family(family).make(entries), variant)
