"""Users' NumPy and SciPy objects to values, and back."""

import functools
import operator
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import scipy.sparse

from argand.engine.errors import TensorError
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.buffers import POOLED_BYTES
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, Array, DType, HostArray, as_dtype, is_half
from argand.engine.runtime.snapshots import copier_of_constant
from argand.engine.runtime.spec import Format, Shape, Spec, check, dense
from argand.engine.tensors.frameworks import from_framework
from argand.engine.tensors.sparse_array import SparseArray as SparseArray
from argand.engine.tensors.sparse_array import index_dtype_of
from argand.engine.tensors.value import Value, coo_value, csr_value, dense_value

SMALL = 1 << 16  # bytes, up to which the quickest call beats the quickest loop
MAX_RECENT = 256
# Types that kernels take just as NumPy stores them.
_READY = frozenset(map(np.dtype, ["f4", "f8", "c8", "c16", "i4", "i8"]))
_SCIPY = (scipy.sparse.sparray, scipy.sparse.spmatrix)

# The latest matrix of each kind. Another usually has its indices, which then need no checking.
_recent: dict[Hashable, tuple[Spec, weakref.ref[Pattern]]] = {}


def to_value(data: Any, copy: bool = True) -> Value:
    """Validate a SciPy matrix, a SparseArray, a framework's tensor, or what NumPy can read."""
    if type(data) is np.ndarray:
        if spec := _ready_spec(data.shape, data.dtype):
            return Value(spec, _flat(data, copy))
    elif isinstance(data, np.generic):
        return to_value(np.asarray(data), copy=False)
    elif isinstance(data, _SCIPY):
        return _from_scipy(data, copy)
    else:
        data = from_framework(data)
    if isinstance(data, SparseArray):
        return data.to_value(copy)
    if isinstance(data, np.ma.MaskedArray):
        raise TensorError("a masked array would lose its mask; pass array.filled(value)")
    try:
        array = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TensorError(f"can't read a {type(data).__name__} as an array: {error}") from None
    if array.dtype.kind in "OSU":
        raise TensorError(
            f"can't read a {type(data).__name__} as an array of numbers;"
            " to join tensors, use stack or concat"
        )
    if array.dtype.kind == "u" and array.itemsize > 1:  # as index arrays often are
        if array.size and array.max() >= 2**63:
            raise TensorError(f"{array.max()} is too large for int64")
        array = array.astype(INT64)
    return dense_value(array, copy)


@functools.lru_cache(1024)
def _ready_spec(shape: Shape, dtype: DType) -> Spec | None:
    return check(dense(shape, as_dtype(dtype))) if dtype in _READY else None


def _flat(array: HostArray, copy: bool) -> HostArray:
    """`ravel` itself copies what is not contiguous."""
    if copy or not array.flags.aligned:
        array = HOST.copy(array) if array.nbytes > POOLED_BYTES else array.copy()
    return array.ravel()


def _from_scipy(matrix: Any, copy: bool) -> Value:
    format = matrix.format
    if format != "coo" and (format != "csr" or len(matrix.shape) == 1):
        if format == "dia" and not matrix.dtype.isnative:  # which SciPy can't convert
            native = matrix.data.astype(matrix.dtype.newbyteorder())
            matrix = scipy.sparse.dia_array((native, matrix.offsets), matrix.shape)
        matrix = matrix.tocoo(copy=False) if matrix.ndim == 1 else matrix.tocsr(copy=False)
        format = matrix.format
    values = matrix.data
    indices = matrix.coords if format == "coo" else (matrix.indptr, matrix.indices)
    kind = (format, matrix.shape, values.shape, values.dtype, indices[-1].dtype)
    if (recent := _recent.get(kind)) and (pattern := recent[1]()):
        value = Value(recent[0], values, pattern)
        if all(map(_equal, value.index_arrays(), indices)):
            value.array = _flat(values, copy)
            return value
    shape, index_dtype = tuple(map(int, matrix.shape)), index_dtype_of(indices[-1])
    if format == "coo":
        value = coo_value(indices, values, shape, index_dtype, copy)
    else:
        value = csr_value(indices[0], indices[1], values, shape, index_dtype, copy)
    if value.pattern and values.dtype in _READY and values.shape == (value.spec.nnz,):
        if len(_recent) >= MAX_RECENT:
            _recent.clear()
        _recent[kind] = value.spec, weakref.ref(value.pattern)
    return value


def _equal(known: HostArray, given: HostArray) -> bool:
    if known.shape != given.shape or given.dtype.kind != "i":
        return False
    if known.nbytes <= SMALL and known.dtype is given.dtype:
        return known.tobytes() == given.tobytes()
    return bool((known == given).all())


def result_of(value: Value) -> Any:
    """What a run gives: `from_value`, but a NumPy scalar for an array with no axes."""
    return result_maker(value)(value.array)


def from_value(value: Value) -> Any:
    """The user's kind of array. It takes over the values' memory, and copies the indices."""
    return result_of(value) if value.spec.shape else value.device.download(value.array).reshape(())


def result_maker(like: Value) -> Callable[[Array], Any]:
    """`result_of` for the arrays of all values with this spec, pattern and device."""
    shape, download = like.spec.shape, like.device.download
    make: Callable[[HostArray], Any]
    if like.pattern is not None:
        make = _sparse_maker(like)
    else:
        make = operator.methodcaller("reshape", shape) if shape else operator.itemgetter(0)
    return make if like.device is HOST else lambda array: make(download(array))


def _sparse_maker(like: Value) -> Callable[[HostArray], Any]:
    """Skips SciPy's constructors, which would scan the indices again and may narrow them."""
    assert like.pattern is not None
    spec, indices = like.spec, like.index_arrays()
    blank, copiers = _blank(spec), [_copier(array, spec.index_dtype) for array in indices]
    crows, cols = copiers[0], copiers[-1]

    def csr(data: HostArray) -> Any:
        result = object.__new__(scipy.sparse.csr_array)
        result.__dict__ = fields = attributes.copy()
        fields["data"], fields["indptr"], fields["indices"] = data, crows(), cols()
        return result

    def coo(data: HostArray) -> Any:
        result = object.__new__(scipy.sparse.coo_array)
        result.__dict__ = {**attributes, "data": data, "coords": tuple([x() for x in copiers])}
        return result

    def other(data: HostArray) -> SparseArray:
        if spec.format == "csr":
            return SparseArray("csr", spec.shape, data, crows=crows(), cols=cols())
        data = data.reshape(spec.values_shape)
        return SparseArray("coo", spec.shape, data, indices=np.array(indices, spec.index_dtype))

    if blank is None:
        return other
    if spec.format == "csr":
        attributes = blank
        return csr
    attributes = {**blank, "has_canonical_format": like.pattern.canonical}
    return coo


def _copier(array: HostArray, dtype: DType) -> Callable[[], HostArray]:
    if array.nbytes > POOLED_BYTES:
        return copier_of_constant(array, dtype)
    return array.copy if array.dtype == dtype else functools.partial(array.astype, dtype)


@functools.lru_cache(1024)
def _blank(spec: Spec) -> dict[str, Any] | None:
    """The attributes of such a SciPy array, if SciPy can hold it."""
    is_batch = spec.format == "csr" and spec.ndim > 2
    if is_batch or spec.sparse_dim < spec.ndim or is_half(spec.dtype):
        return None
    return {**_attributes(spec.format), "_shape": spec.shape}


@functools.cache
def _attributes(format: Format) -> dict[str, Any]:
    kind = scipy.sparse.csr_array if format == "csr" else scipy.sparse.coo_array
    return dict(vars(kind((1, 1))))
