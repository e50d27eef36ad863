"""Small functions with a solve inside, in Argand and in a framework's dense arrays."""

import itertools

import numpy as np
import scipy.sparse as sp

import argand as ag

N = 4
_seeds = itertools.count()


def random(shape, dtype=complex):
    """Never the same twice, so no test meets another's factors."""
    real, imaginary = np.random.default_rng(next(_seeds)).standard_normal(
        (2, *np.atleast_1d(shape))
    )
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


PATTERN = sp.csr_array(sp.eye_array(N) + sp.eye_array(N, k=1) + sp.eye_array(N, k=-2))
PLACE = np.eye(N * N)[:, PATTERN.toarray().ravel() != 0]  # values -> the flat dense matrix


def arguments(matrix=complex, vector=complex):
    values = random(PATTERN.nnz, matrix) / 4
    values[PLACE.T @ np.eye(N).ravel() != 0] += 2
    return values, random(N, vector)


def field(values, b):
    return ag.solve(ag.with_values(PATTERN, values), b)


def loss(values, b):
    return ag.sum(ag.abs(field(values, b) - 0.5j) ** 2)


def several(values, b):
    x = field(values, b)
    return x * ag.conj(b), ag.abs(x), ag.sum(x * x)


def dense_twins(xp, place):
    """The same three by name. `place` is PLACE as an array of the framework `xp`."""

    def field(values, b):
        return xp.linalg.solve((place @ (values + 0j)).reshape(N, N), b + 0j)

    def several(values, b):
        x = field(values, b)
        return x * b.conj(), abs(x), (x * x).sum()

    return {"loss": lambda *args: (abs(field(*args) - 0.5j) ** 2).sum(), "several": several}


TYPES = [(float, float), (complex, complex), (float, complex), (complex, float)]

# Each way in which a function's argument can reach the matrix of a solve.
SOLVES = {
    "with_values": field,
    "scaled": lambda values, b: field(2 * values, b),
    "assembled": lambda values, b: ag.solve(
        ag.sparse_coo_tensor(np.array(PATTERN.nonzero()), values, (N, N)), b
    ),
    "diagonal": lambda values, b: ag.solve(ag.diag(values), ag.concat([b, b[:1], b])),
}
