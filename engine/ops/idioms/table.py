"""The idioms by name, and how they read NumPy's `axis`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from argand.engine.ops.rules import axes_of

F = TypeVar("F", bound=Callable[..., Any])

IDIOMS: dict[str, Callable[..., Any]] = {}


def idiom(function: F) -> F:
    IDIOMS[function.__name__.rstrip("_")] = function
    return function


def named_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return axes_of(None if axis is None else np.atleast_1d(axis).tolist(), ndim)
