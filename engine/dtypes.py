"""The value and index types, and how they combine."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from argand.engine.errors import TensorError, suggestion

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = Any  # NumPy's or CuPy's
HostArray: TypeAlias = np.ndarray[Any, Any]
Number: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

HALVES = (FLOAT16, BFLOAT16)
DTYPES: dict[str, DType] = {
    dtype.name: dtype
    for dtype in (
        *(COMPLEX64, COMPLEX128, *HALVES, FLOAT32, FLOAT64),
        *(np.dtype(np.int8), np.dtype(np.int16), INT32, INT64, np.dtype(np.uint8), BOOL),
    )
}
INDEX_DTYPES = {"int32": INT32, "int64": INT64}

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def as_dtype(given: Any, allowed: dict[str, DType] = DTYPES) -> DType:
    """The supported type that a name, a NumPy type or a Python type stands for."""
    name = given
    if isinstance(given, np.dtype | type):
        name = _NAMES.get(given) or np.dtype(given).name  # type: ignore[arg-type]
    if isinstance(name, str) and name in allowed:
        return allowed[name]
    hint = suggestion(name, allowed) if isinstance(given, str) else ""
    raise TensorError(f"type {str(name)[:40]!r} is not one of {', '.join(allowed)}{hint}")


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or dtype == BFLOAT16


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def working(dtype: DType) -> DType:
    """The type that values are computed in."""
    return FLOAT32 if dtype in HALVES else dtype


def real_of(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    return np.promote_types(working(dtype), COMPLEX64)


def inexact_of(dtype: DType) -> DType:
    """The type of NumPy's sqrt or sin of this type."""
    return dtype if is_inexact(dtype) else np.promote_types(dtype, FLOAT16)


def promote(strong: list[DType], weak: list[DType]) -> DType:
    """NumPy 2's common type of tensors and Python scalars. bfloat16 ranks as float16 does."""
    stand_ins = [FLOAT16 if dtype == BFLOAT16 else dtype for dtype in set(strong)]
    common = np.result_type(*stand_ins, *(dtype.type(0).item() for dtype in set(weak)))
    if common == FLOAT16 and BFLOAT16 in strong:
        return FLOAT32 if FLOAT16 in strong else BFLOAT16
    return common


def index_dtype_for(bound: int) -> DType:
    """The narrowest index type that holds 0 to `bound`."""
    return INT32 if bound < 2**31 else INT64
