"""The pattern work that peers do once, on the host, before their timed calls."""

import numpy as np
import scipy.sparse as sp

from benchmarks.families import Array, Matrix
from benchmarks.jobs import Problem


def index_maps(problem: Problem) -> dict[str, Array]:
    """Positions in value arrays, as int64, which is what NumPy and PyTorch index with.

    - `a`, `b`, `only_b`: the entries of A and B that meet, and those of B that meet none.
    - `c`, `starts`: the result entry that each term of A @ B adds to, and each entry's first term.
    - `rows`, `cols`: where A's entries lie.
    """
    job, A, B = problem.job, problem.inputs[0], problem.inputs[-1]
    if job.second == "other":
        maps = _shared_entries(A, B)
    elif job.name == "spgemm":
        maps = _product_terms(A.tocsr(), B.tocsr())
    elif job.second in ("vector", "columns"):
        maps = dict(zip(("rows", "cols"), A.tocoo(copy=False).coords, strict=True))
    else:
        maps = {}
    return {name: array.astype(np.int64, copy=False) for name, array in maps.items()}


def numbered(matrix: Matrix) -> Matrix:
    """The matrix as CSR, with entries 1, 2, 3… that show where an operation moves them."""
    csr = matrix.tocsr()
    return sp.csr_array((np.arange(1, csr.nnz + 1), csr.indices, csr.indptr), csr.shape)


def _shared_entries(A: Matrix, B: Matrix) -> dict[str, Array]:
    a, b = numbered(A), numbered(B)
    b.data <<= 32
    both = (a + b).data
    in_a, in_b = (both & 0xFFFFFFFF) - 1, (both >> 32) - 1
    shared = np.flatnonzero((in_a >= 0) & (in_b >= 0))
    return {
        "a": in_a[shared],
        "b": in_b[shared],
        "only_b": in_b.compress(in_a < 0),
    }


def _product_terms(A: Matrix, B: Matrix) -> dict[str, Array]:
    terms = numbered(B)[A.indices]  # a row of B for each entry of A
    a = np.repeat(np.arange(A.nnz), np.diff(terms.indptr))
    rows = np.repeat(np.arange(A.shape[0]), np.diff(terms.indptr[A.indptr]))
    keys = rows * B.shape[1] + terms.indices
    order = np.argsort(keys, kind="stable")
    first = np.diff(keys[order], prepend=-1) != 0
    return {
        "a": a[order],
        "b": terms.data[order] - 1,
        "c": np.cumsum(first) - 1,
        "starts": np.append(np.flatnonzero(first), len(first)),
    }
