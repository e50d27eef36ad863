"""SciPy's own sparse operators and default solver, with adjoints by hand and nothing hoisted.

With no set-up to pay for, this is often the fastest peer on a first call.
"""

import numpy as np
from scipy.sparse.linalg import splu

from benchmarks.contenders import Step
from benchmarks.families import Array, Matrix
from benchmarks.jobs import Problem


def prepare(problem: Problem) -> Step | None:
    routes = {"add": _add, "multiply": _multiply, "spgemm": _spgemm, "solve": _solve}
    route = routes.get(problem.job.name)
    if route is None:
        return None
    A, B = (x if isinstance(x, np.ndarray) else x.tocsr() for x in problem.inputs)
    return lambda s: route(A, B, s)


def _add(A: Matrix, B: Matrix, _: float) -> tuple[Array, ...]:
    loss, G = _energy_and_gradient(A + B)
    return loss, _on_pattern(G, A), _on_pattern(G, B)


def _multiply(A: Matrix, B: Matrix, _: float) -> tuple[Array, ...]:
    loss, G = _energy_and_gradient(A * B)
    return loss, _on_pattern(G * B.conj(), A), _on_pattern(G * A.conj(), B)


def _spgemm(A: Matrix, B: Matrix, _: float) -> tuple[Array, ...]:
    loss, G = _energy_and_gradient(A @ B)
    return loss, _on_pattern(G @ B.T.conj(), A), _on_pattern(A.T.conj().tocsr() @ G, B)


def _solve(A: Matrix, b: Array, s: float) -> tuple[Array, ...]:
    factors = splu((A * s).tocsc())
    x = factors.solve(b)
    db = factors.solve(2 * x, trans="H")
    return np.vdot(x, x).real, np.repeat(-s * db, np.diff(A.indptr)) * x.conj()[A.indices], db


def _energy_and_gradient(C: Matrix) -> tuple[Array, Matrix]:
    """Overwrites C."""
    loss = np.vdot(C.data, C.data).real
    C.data *= 2
    return loss, C


def _on_pattern(G: Matrix, A: Matrix) -> Array:
    return G[np.repeat(np.arange(A.shape[0], dtype=A.indices.dtype), np.diff(A.indptr)), A.indices]
