"""Array fields, as bins or as lists of numbers, to NumPy arrays."""

import re
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np

from argand.engine.device import HOST
from argand.engine.dtypes import COMPLEX128, FLOAT64, DType, HostArray, is_inexact
from argand.engine.errors import TensorError
from argand.wire.encoding import Claim

Real: TypeAlias = float | Literal["nan", "inf", "-inf"]
NON_FINITE = ("nan", "inf", "-inf")
LIST_SCRATCH = 128  # bytes for each item on its way from a list to an array

_BINS = (bytes, memoryview)
_UINT8 = np.dtype(np.uint8)


def read_array(field: Any, dtype: DType, name: str, claim: Claim) -> HostArray:
    """A flat array. That of a single bin shares its memory, so may be unaligned or read-only."""
    if isinstance(field, list) and field and all(isinstance(item, _BINS) for item in field):
        field = _joined(field, name, claim)
    if isinstance(field, _BINS):
        if len(field) % dtype.itemsize:
            raise TensorError(
                f"{name} has {len(field)} bytes, which is no whole number of {dtype} items"
            )
        return np.frombuffer(field, dtype)
    if not isinstance(field, list):
        given = "is missing" if field is None else f"is a {type(field).__name__}"
        raise TensorError(f"{name} {given}, but must be a flat list, or in msgpack a bin")
    claim(LIST_SCRATCH * len(field), f"reading {name}")
    if not is_inexact(dtype):
        return _integers(field, dtype, name)
    if dtype.kind == "c":
        items = _checked(field, list[tuple[Real, Real] | Real], name, "a number or [re, im]")
        pairs = [item if type(item) is tuple else (item, 0.0) for item in items]
        array = np.array(pairs, FLOAT64).reshape(-1).view(COMPLEX128)
    else:
        array = np.array(_checked(field, list[Real], name, f"a number, for {dtype}"), FLOAT64)
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def _joined(bins: list[bytes | memoryview], name: str, claim: Claim) -> memoryview:
    nbytes = sum(map(len, bins))
    claim(nbytes, f"joining {name}")
    joined = HOST.empty(nbytes, _UINT8)
    np.concatenate([np.frombuffer(piece, _UINT8) for piece in bins], out=joined)
    return memoryview(joined)


def _integers(field: list[Any], dtype: DType, name: str) -> HostArray:
    if dtype.kind == "b":
        low, high = 0, 1
        items = _checked(field, list[bool | int], name, "true or false")
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        items = _checked(field, list[int], name, "an integer")
    if items and (min(items) < low or max(items) > high):
        at = next(at for at, item in enumerate(items) if not low <= item <= high)
        raise TensorError(f"{name}[{at}] is {str(items[at])[:40]}, which {dtype} can't hold")
    return np.array(items, dtype)


def _checked(field: list[Any], kind: Any, name: str, expected: str) -> list[Any]:
    try:
        items: list[Any] = msgspec.convert(field, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        place = re.search(r"at `\$(\[\d+\])[\[\]\d]*`$", str(error))
        item = name + place[1] if place else f"each item of {name}"
        raise TensorError(f"{item} must be {expected}; array fields are flat") from None
    return items
