"""Small problems, which LAPACK solves whole."""

from typing import Any

import numpy as np
import scipy.linalg

from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import HostArray, is_complex
from argand.engine.transforms.spectra.run import ROUNDING, Pairs, Rank, Run
from argand.engine.transforms.spectra.small import groups_of, separate, stoppable, with_copies

COPIES = 8  # of the matrix, that are held at once


def dense_pairs(run: Run, count: int, rank: Rank, adjoint: bool) -> Pairs:
    problem, upload, dtype = run.problem, run.device.upload, run.kernels.dtype
    with HOST.budget.reserving(COPIES * 16 * problem.side**2, "a dense eigenproblem"):
        A, M = _arrays(run, adjoint)
        if problem.is_hermitian and not problem.is_ragged:
            with run.needing_definite():
                given: tuple[Any, ...] = (
                    (np.linalg.eigh, A) if M is None else (scipy.linalg.eigh, A, M)
                )
                values, vectors = stoppable(*given)
            chosen = with_copies(values, rank(values), count, run.closeness(values))
            return Pairs(values[chosen], upload(vectors.T[chosen].astype(dtype)))
        values, vectors = stoppable(scipy.linalg.eig, A, M)
        if np.isrealobj(A) and np.isrealobj(M):  # rounding must not order two conjugates
            upper = np.flatnonzero(values.imag[:-1] > 0)
            values[upper + 1] = values[upper].conj()
        if M is not None:
            values[abs(values) * ROUNDING > run.unit] = np.inf
        chosen = with_copies(values, rank(values), count, run.closeness(values))
        values, vectors = values[chosen], vectors[:, chosen]
        if not np.isfinite(values).all():
            raise problem.error(f"M is singular, and fewer than {count} eigenvalues are finite")
        vectors = separate(A, M, values, vectors, groups_of(values, run.closeness(values)))
        if not problem.is_hermitian:
            return Pairs(values, upload(vectors.T.copy()))
        if not is_complex(dtype):
            vectors = np.hstack([vectors.real, vectors.imag])
        span = np.linalg.svd(vectors, full_matrices=False)[0][:, : chosen.size]
        return run.within(upload(span.T.copy()), count, rank)


def dense_values(run: Run) -> HostArray:
    values: HostArray = stoppable(scipy.linalg.eigvals, *_arrays(run, False))
    return values


def _arrays(run: Run, adjoint: bool) -> list[Any]:
    """A, and M or None."""
    arrays: list[Any] = [None, None]
    for at, pattern in enumerate(filter(None, (run.problem.pattern, run.problem.mass_pattern))):
        array = np.zeros(pattern.shape, run.kernels.matrices[at].dtype)
        array[tuple(pattern.on(HOST))] = run.device.download(run.kernels.matrices[at])
        arrays[at] = array.conj().T if adjoint else array
    return arrays
