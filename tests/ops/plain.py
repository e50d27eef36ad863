"""Tensors as plain NumPy arrays: what the references compute with. No engine code is involved."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import ml_dtypes
import numpy as np
import scipy.sparse

import argand as ag

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALVES = (np.dtype(np.float16), BFLOAT16)


def is_inexact(dtype):
    return dtype.kind in "fc" or dtype == BFLOAT16


def widest(dtype):
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


@dataclass(frozen=True, eq=False)
class Plain:
    """`coords` is (sparse_dim, nnz) in stored order, without duplicates, or None if dense."""

    format: str
    shape: tuple
    values: np.ndarray
    coords: np.ndarray | None = None
    index_dtype: str | None = None  # None where either will do

    @property
    def sparse(self):
        return self.format != "dense"

    @property
    def sparse_dim(self):
        return len(self.coords) if self.sparse else 0

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def dtype(self):
        return self.values.dtype

    @cached_property
    def array(self):
        """The dense form."""
        if not self.sparse:
            return self.values
        array = np.zeros(self.shape, self.dtype)
        array[tuple(self.coords)] = self.values
        return array

    @property
    def stored(self):
        """Whether each element of the dense form is stored."""
        return self.with_values(np.ones(self.values.shape, bool)).array

    def with_values(self, values):
        return replace(self, values=np.asarray(values))

    def astype(self, dtype):
        return self.with_values(self.values.astype(dtype))

    def filled_from(self, array):
        """This pattern, in this order, holding the dense array's elements."""
        array = np.broadcast_to(array, self.shape)
        return self.with_values(array[tuple(self.coords)] if self.sparse else array)

    def values_of(self, other):
        """The other tensor's values at this one's entries."""
        same = other.coords is self.coords or np.array_equal(other.coords, self.coords)
        return other.values if same else self.filled_from(other.array).values

    def in_order(self, order):
        return replace(self, values=self.values[order], coords=self.coords[:, order])

    def sorted(self):
        return self.in_order(np.lexsort(self.coords[::-1])) if self.sparse else self

    def to_data(self):
        """What a user would pass: a NumPy array, a SciPy array or a SparseArray."""
        values = self.values.copy()
        if not self.sparse:
            return values
        coords = self.coords.astype(self.index_dtype or "int64")
        if self.format == "coo":
            if self.fits_scipy:
                data = scipy.sparse.coo_array((values, tuple(coords)), shape=self.shape)
                data.coords = tuple(coords)  # SciPy widens them past two axes
                return data
            return ag.SparseArray("coo", self.shape, values, indices=coords)
        crows = self.crows.astype(coords.dtype)
        if self.fits_scipy:
            return scipy.sparse.csr_array((values, coords[-1], crows), shape=self.shape)
        return ag.SparseArray("csr", self.shape, values, crows=crows, cols=coords[-1])

    @property
    def fits_scipy(self):
        batched = self.format == "csr" and self.ndim == 3
        return self.sparse_dim == self.ndim and not batched and self.dtype not in HALVES

    @property
    def crows(self):
        counts = np.zeros((*self.shape[:-2], self.shape[-2] + 1), np.int64)
        np.add.at(counts, (*self.coords[:-2], self.coords[-2] + 1), 1)
        return counts.cumsum(-1).ravel()


def dense(array):
    array = np.asarray(array)
    return Plain("dense", array.shape, array)


def sparse(format, array, stored, sparse_dim=None, index_dtype=None):
    """The stored elements of a dense array, sorted. A block counts if any of it is stored."""
    sparse_dim = sparse_dim or array.ndim
    coords = np.argwhere(stored.any(axis=tuple(range(sparse_dim, array.ndim)))).T
    return Plain(format, array.shape, array[tuple(coords)], coords, index_dtype)


def array_of(operand):
    """The dense form of a Plain. A Python number stays one, and so stays weak."""
    return operand.array if isinstance(operand, Plain) else operand


def csr_coords(crows, cols, shape):
    batches, rows = math.prod(shape[:-2]), shape[-2]
    lengths = np.diff(crows.reshape(batches, rows + 1)).ravel()
    batch, row = np.divmod(np.repeat(np.arange(batches * rows), lengths), max(rows, 1))
    return np.stack([batch, row, cols][-len(shape) :])


def from_result(result):
    """Read what a client returned, checking that it is in the container that users are promised."""
    if isinstance(result, np.ndarray | np.generic):
        return dense(result)
    own = isinstance(result, ag.SparseArray)
    shape = tuple(result.shape)
    if result.format == "coo":
        arrays = list(result.indices if own else result.coords)
        coords = np.array(arrays, np.int64)
    else:
        arrays = [result.crows, result.cols] if own else [result.indptr, result.indices]
        assert not arrays[0][:: shape[-2] + 1].any(), "each matrix's crows start at 0"
        coords = csr_coords(*arrays, shape)
    (index_dtype,) = {array.dtype.name for array in arrays}
    plain = Plain(result.format, shape, result.data, coords, index_dtype)
    assert result.data.shape == (coords.shape[1], *shape[len(coords) :])
    assert (result.nnz, result.dtype) == (coords.shape[1], result.data.dtype)
    assert own != plain.fits_scipy, f"{type(result).__name__} is the wrong container"
    if not own:
        assert isinstance(result, scipy.sparse.csr_array | scipy.sparse.coo_array)
        if result.has_canonical_format:  # SciPy trusts this flag
            np.testing.assert_array_equal(coords, plain.sorted().coords, "not canonical")
    return plain
