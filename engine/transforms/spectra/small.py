"""Dense problems on the host: small matrices, and those that the iteration projects to."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside

R = TypeVar("R")

QUICK_SIDE = 300


def stoppable(function: Callable[..., R], matrix: HostArray, *args: object) -> R:
    """A call of LAPACK, which a deadline needn't wait for."""
    call = functools.partial(function, matrix, *args)
    return call() if len(matrix) <= QUICK_SIDE else aside.result(aside.start(call))


class Schur(NamedTuple):
    """A matrix as Z T Zᴴ, where T is triangular, but for 2×2 blocks if it is real."""

    T: HostArray
    Z: HostArray
    values: HostArray
    is_diagonal: bool

    @classmethod
    def of(cls, matrix: HostArray, is_hermitian: bool) -> "Schur":
        if is_hermitian:
            values, Z = np.linalg.eigh(matrix)
            return cls(np.diag(values), Z, values, True)
        gees = scipy.linalg.get_lapack_funcs("gees", [matrix])
        T, _, *parts, Z, _, failed = gees(lambda *_: False, matrix)
        if failed:
            raise np.linalg.LinAlgError("the QR iteration did not converge")
        return cls(T, Z, _joined(parts), False)

    def leading(self, chosen: HostArray) -> "Schur":
        """The invariant subspace of some values, and of the conjugates that come with them."""
        if self.is_diagonal:
            return Schur(np.diag(self.values[chosen]), self.Z[:, chosen], self.values[chosen], True)
        trsen = scipy.linalg.get_lapack_funcs("trsen", [self.T])
        selected = np.isin(np.arange(len(self.T)), chosen)
        T, Z, *parts, size, _, _, failed = trsen(selected, self.T, self.Z, job="N")
        if failed and size < len(T) and T[size, size - 1]:  # two were too close to be swapped
            size += 1
        return Schur(T[:size, :size], Z[:, :size], _joined(parts)[:size], False)


def _joined(parts: list[HostArray]) -> HostArray:
    return parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]


def groups_of(values: HostArray, closeness: HostArray | float) -> HostArray:
    """A label for each value, which those that coincide share."""
    reach = np.broadcast_to(closeness, values.shape)
    are_close = abs(values[:, None] - values) <= np.maximum(reach[:, None], reach)
    if are_close.sum() == values.size:
        return np.arange(values.size)
    labels: HostArray = connected_components(are_close, directed=False)[1]
    return labels.astype(np.int64)


def with_copies(
    values: HostArray, ranked: HostArray, count: int, closeness: HostArray | float
) -> HostArray:
    """The first `count` positions, and then the later ones whose values coincide with theirs."""
    wanted, later = ranked[:count], ranked[count:]
    reach = np.broadcast_to(closeness, values.shape)[wanted]
    is_copy = (abs(values[later, None] - values[wanted]) <= reach).any(axis=1)
    return np.concatenate([wanted, later[is_copy]])


def separate(
    A: HostArray, M: HostArray | None, values: HostArray, vectors: HostArray, groups: HostArray
) -> HostArray:
    """Orthonormal columns for each repeated value, where LAPACK's may be all but parallel."""
    vectors = vectors.astype(complex)
    for label in np.flatnonzero(np.bincount(groups) > 1):
        members = groups == label
        left, sizes, _ = np.linalg.svd(vectors[:, members], full_matrices=False)
        if sizes[-1] < 1e-3 * sizes[0]:
            singular = A - values[members].mean() * (np.eye(len(A)) if M is None else M)
            left = np.linalg.svd(singular)[2][::-1][: members.sum()].conj().T
        vectors[:, members] = left
    return vectors
