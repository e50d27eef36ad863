"""A sparse array in the formats that SciPy lacks."""

import math
from dataclasses import dataclass

import numpy as np

from argand.engine.runtime.device import HOST, HOST_BUDGET
from argand.engine.runtime.dtypes import INT32, INT64, DType, HostArray
from argand.engine.runtime.spec import Format, Shape
from argand.engine.tensors.value import Value, coo_value, csr_value


@dataclass(frozen=True, eq=False)
class SparseArray:
    """A sparse result that SciPy can't hold: hybrid COO, batched CSR, or half floats.

    COO has `indices`, of shape (sparse_dim, nnz). CSR has `crows` and `cols`.
    """

    format: Format
    shape: Shape
    data: HostArray
    indices: HostArray | None = None
    crows: HostArray | None = None
    cols: HostArray | None = None

    @property
    def dtype(self) -> DType:
        dtype: DType = self.data.dtype
        return dtype

    @property
    def nnz(self) -> int:
        return len(self.data)

    def to_value(self, copy: bool) -> Value:
        shape = tuple(self.shape)
        if self.format == "coo":
            indices = np.asarray(self.indices)
            return coo_value(indices, self.data, shape, index_dtype_of(indices), copy)
        cols = np.asarray(self.cols)
        return csr_value(self.crows, cols, self.data, shape, index_dtype_of(cols), copy)

    def toarray(self) -> HostArray:
        value = self.to_value(copy=False)
        assert value.pattern is not None
        HOST_BUDGET.require(
            math.prod(self.shape) * self.dtype.itemsize, f"an array of shape {self.shape}"
        )
        array = np.zeros(self.shape, self.dtype)
        array[tuple(value.pattern.on(HOST))] = value.array.reshape(value.spec.values_shape)
        return array

    def __repr__(self) -> str:
        return f"<SparseArray {self.format} {self.dtype} of shape {self.shape}, nnz={self.nnz}>"


def index_dtype_of(indices: HostArray) -> DType:
    return INT32 if indices.itemsize == 4 and indices.dtype.kind == "i" else INT64
