"""Each solver's way to do the job, for the Python of an environment that has it.

The job is new values, x = A⁻¹ b, and the gradients of sum(abs(x) ** 2) / 2 in A and b. Peers are
told of any symmetry, keep their analyses, and check nothing. A setting is a list of words.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from importlib import metadata
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

Job: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
Solve: TypeAlias = Callable[[np.ndarray, bool], np.ndarray]  # of b, and whether by the adjoint


def argand(A: sparse.csr_array, is_symmetric: bool, setting: str) -> Job:
    import argand as ag

    offsets, cols, shape = A.indptr, A.indices, A.shape

    def gradients(values: ag.Tensor, b: ag.Tensor) -> tuple[ag.Tensor, ...]:
        x = ag.solve(ag.sparse_csr_tensor(offsets, cols, values, shape), b)
        return (x, *ag.grad(ag.sum(ag.abs(x) ** 2) / 2, [values, b]))

    return ag.local().function(gradients)


def pardiso(A: sparse.csr_array, is_symmetric: bool, setting: str) -> Job:
    return _by_hand(A, pardiso_factors(A, is_symmetric, setting))


def pardiso_factors(
    A: sparse.csr_array, is_symmetric: bool, setting: str
) -> Callable[[np.ndarray], Solve]:
    """With "definite", A must be Hermitian, and is taken to be positive definite."""
    if "one-thread" in setting:
        os.environ["MKL_NUM_THREADS"] = "1"  # which is read at its first call
    routine, is_complex, is_definite = _mkl().pardiso, A.dtype.kind == "c", "definite" in setting
    kinds = (2, 4) if is_definite else (-2, 6) if is_symmetric else (11, 13)
    kind, is_symmetric = kinds[is_complex], is_symmetric or is_definite
    held, picks = _upper(A) if is_symmetric else (A, slice(None))
    absent = np.flatnonzero(held.data == 0)  # it insists on a full diagonal
    state, iparm = np.zeros(64, np.int64), np.zeros(64, np.int32)
    iparm[[0, 1, 9, 20, 34]] = 1, 3, 8 if is_symmetric else 13, 1, 1  # parallel METIS; from 0
    iparm[1] *= "min-degree" not in setting
    iparm[7] = 20 * ("refining" in setting)  # steps at most
    iparm[[10, 12]] = "matching" in setting
    iparm[23] = (1 if is_symmetric or iparm[12] else 10) if "two-level" in setting else 0
    iparm[24] = 2 if "two-level" in setting else 0  # substitutions in parallel, too
    offsets, cols = held.indptr.astype(np.int32), held.indices.astype(np.int32)

    def call(phase: int, values: np.ndarray, b: np.ndarray) -> np.ndarray:
        numbers, x = np.array([1, 1, kind, phase, A.shape[0], 1, 0, 0], np.int32), np.empty_like(b)
        one = [numbers[at:] for at in range(8)]
        args = state, *one[:5], values, offsets, cols, one[6], one[5], iparm, one[6], b, x, one[7]
        routine(*(ctypes.c_void_p(array.ctypes.data) for array in args))
        if numbers[7]:
            raise RuntimeError(f"PARDISO's error {numbers[7]}")
        return x

    def factor(values: np.ndarray) -> Solve:
        values, iparm[11] = held_values(values), 0
        call(22, values, values[:1])

        def solve(b: np.ndarray, adjoint: bool) -> np.ndarray:
            if adjoint and kind == 6:
                return call(33, values, b.conj()).conj()
            iparm[11] = (1 if is_complex else 2) if adjoint and not is_symmetric else 0
            return call(33, values, b)

        return solve

    def held_values(values: np.ndarray) -> np.ndarray:
        values = values[picks]
        values[absent] = 0
        return values

    call(11, held_values(A.data), A.data[:1])
    return factor


def mumps(A: sparse.csr_array, is_symmetric: bool, setting: str) -> Job:
    from mumps import Context

    context = Context()
    context.set_matrix(A, symmetric=is_symmetric)
    context.analyze(ordering=setting)
    picks = np.flatnonzero(A.indices >= A.tocoo().row) if is_symmetric else slice(None)

    def solve(b: np.ndarray, adjoint: bool) -> np.ndarray:
        context.mumps_instance.icntl[9] = 0 if adjoint else 1
        return context.solve(b.conj()).conj() if adjoint else context.solve(b)

    def factor(values: np.ndarray) -> Solve:
        context.data[:] = values[picks]
        context.factor(reuse_analysis=True)
        return solve

    return _by_hand(A, factor)


def superlu(A: sparse.csr_array, is_symmetric: bool, setting: str) -> Job:
    """It factors the transpose, which needs no conversion. Later calls keep the first's order."""
    ordering, *words = setting.split()
    options = {"diag_pivot_thresh": 0.1 if ordering == "COLAMD" else 0.001}
    options |= {"relax": 1, "panel_size": 1} if "thin" in words else {}
    places: list[np.ndarray] = []

    @functools.cache
    def in_order() -> tuple[np.ndarray, sparse.csc_array, np.ndarray]:
        order = np.argsort(places[0])
        numbered = sparse.csc_array((np.arange(A.nnz), A.indices, A.indptr), A.shape)
        numbered = numbered[order][:, order]
        numbered.sort_indices()
        return order, numbered.astype(A.dtype), numbered.data

    def factor(values: np.ndarray) -> Solve:
        if places:
            order, matrix, picks = in_order()
            values.take(picks, out=matrix.data, mode="clip")
            lu, back = splu(matrix, "NATURAL", **options), places[0]
        else:
            matrix = sparse.csc_array((values, A.indices, A.indptr), A.shape)
            lu = splu(matrix, ordering, **options, options={"SymmetricMode": ordering != "COLAMD"})
            order = back = slice(None)
            places.append(lu.perm_c.astype(np.intp))

        def solve(b: np.ndarray, adjoint: bool) -> np.ndarray:
            return (lu.solve(b[order].conj()).conj() if adjoint else lu.solve(b[order], "T"))[back]

        return solve

    return _by_hand(A, factor)


def free_spare_memory(contender: str) -> None:
    """What a solver keeps for its next call would hide some of that call's needs."""
    if contender == "argand":
        from argand.engine.runtime.device import HOST_BUFFERS

        HOST_BUFFERS.shrink(0)
    elif contender == "pardiso":
        _mkl().MKL_Free_Buffers()


@functools.cache
def _mkl() -> ctypes.CDLL:
    files = metadata.files("mkl")
    return ctypes.CDLL(str(next(f.locate() for f in files if f.name.startswith("libmkl_rt.so"))))


def _upper(A: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """The upper triangle with a full diagonal, and where A holds each of its entries."""
    numbered = sparse.csr_array((np.arange(A.nnz) + 1, A.indices, A.indptr), A.shape)
    upper = sparse.csr_array(sparse.triu(2 * numbered) + sparse.eye_array(A.shape[0], dtype=int))
    upper.sort_indices()
    upper.data //= 2
    return upper, upper.data - 1


def _by_hand(A: sparse.csr_array, factor: Callable[[np.ndarray], Solve]) -> Job:
    counts, cols = np.diff(A.indptr), A.indices.astype(np.intp)

    def job(values: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        solve = factor(values)
        x = solve(b, False)
        back = solve(x, True)
        gradient = np.repeat(-back, counts)
        gradient *= x.conj().take(cols)
        return x, gradient, back

    return job
