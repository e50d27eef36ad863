"""Families of square sparse matrices, each of about a given number of entries."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import argand as ag

Matrix = Any  # a SciPy sparse array
Array = Any  # a NumPy, CuPy, PyTorch or JAX array

POOL = 2**15  # drawing from this many random values is quicker than making each one


@dataclass(frozen=True)
class Family:
    make: Callable[[int], Matrix]
    most_to_solve: float = math.inf  # entries; the factors of a random pattern are nearly dense


def random_values(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Of any phase, with moduli in [0.5, 1.5), so that quotients and roots are well conditioned."""
    pool = (0.5 + rng.random(POOL)) * np.exp(2j * np.pi * rng.random(POOL))
    return rng.choice(pool, shape)


def mesh(entries: int) -> Matrix:
    """The damped Helmholtz operator on a square five-point mesh."""
    side = max(2, round(math.sqrt(entries / 5)))
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kronsum(line, line, "csr") - (0.25 + 0.01j) * sp.eye_array(side**2, format="csr")


def block(entries: int) -> Matrix:
    """A mesh with four coupled unknowns at each node."""
    return _dominant(sp.kron(mesh(entries // 16), np.ones((4, 4)), "csr"))


def random(entries: int) -> Matrix:
    """Eight entries a row on average, in uniformly random columns."""
    n = entries // 8
    return _scattered(np.random.default_rng(0).integers(n, size=entries - n), n)


def skewed(entries: int) -> Matrix:
    """Four full rows, which hold half of the entries; the rest are random."""
    n = entries // 8
    scattered = _scattered(np.random.default_rng(0).integers(n, size=3 * n), n)
    rows = np.repeat(np.arange(4) * (n // 4), n)
    full = sp.csr_array((np.ones(4 * n), (rows, np.tile(np.arange(n), 4))), (n, n))
    return _dominant(scattered + full)


FAMILIES = {
    "mesh": Family(mesh),
    "block": Family(block),
    "random": Family(random, 10_000),
    "skewed": Family(skewed, 10_000),
}


def find_family(name: str) -> Family:
    """A family by name, or copies of the matrix in a file, laid along the diagonal."""
    if name in FAMILIES:
        return FAMILIES[name]
    matrix = sp.csr_array(ag.load(name))
    return Family(
        lambda entries: sp.kron(sp.eye_array(max(1, round(entries / matrix.nnz))), matrix, "csr")
    )


def rotated(matrix: Matrix, shift: int) -> Matrix:
    """The same matrix with its unknowns renumbered cyclically: a new pattern of the same size."""
    coo, n = matrix.tocoo(), matrix.shape[0]
    return _csr(coo.data, (coo.row + shift) % n, (coo.col + shift) % n, n)


def half_moved(matrix: Matrix, rng: np.random.Generator) -> Matrix:
    """A pattern that shares a random half of the matrix's entries."""
    coo, n = matrix.tocoo(), matrix.shape[0]
    moves = rng.integers(2, size=coo.nnz) * (n // 2)
    return _csr(coo.data, coo.row, (coo.col + moves) % n, n)


def _csr(values: Array, rows: Array, cols: Array, n: int) -> Matrix:
    return sp.csr_array((values, (rows.astype(np.int32), cols.astype(np.int32))), (n, n))


def _scattered(rows: Array, n: int) -> Matrix:
    cols = np.random.default_rng(1).integers(n, size=len(rows))
    return _dominant(_csr(np.ones(len(rows)), rows, cols, n))


def _dominant(pattern: Matrix) -> Matrix:
    """Random values on the pattern, and a diagonal that keeps the matrix well conditioned."""
    values = random_values(np.random.default_rng(2), pattern.nnz)
    matrix = sp.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)
    return matrix + sp.diags_array(abs(matrix).sum(axis=1) + 1, format="csr")
