"""Idioms for samples along an axis: differences, integrals and spectra."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from argand.engine.ops.idioms.shapes import at_least, moveaxis
from argand.engine.ops.idioms.table import IDIOMS, idiom, named_axes
from argand.engine.ops.rules import axis_of, check_real
from argand.engine.runtime.dtypes import BOOL
from argand.engine.tensors.graph import Tensor, apply, as_tensor


@idiom
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    x = as_tensor(a)
    before = (slice(None),) * axis_of(axis, x.ndim)
    edge = [1 if at == len(before) else length for at, length in enumerate(x.spec.shape)]
    pieces = [as_tensor(z) for z in (prepend, x, append) if z is not None]
    if n and len(pieces) > 1:
        x = apply("concat", [z if z.ndim else z.broadcast_to(edge) for z in pieces], axis)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


@idiom
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    heights = moveaxis(as_tensor(y), axis, -1)
    if x is not None:
        dx = diff(x if np.ndim(x) == 1 else moveaxis(as_tensor(x), axis, -1))
    return ((heights[..., 1:] + heights[..., :-1]).multiply(dx) / 2).sum(-1)


@idiom
def unwrap(p: Tensor, axis: int = -1, period: float = math.tau) -> Tensor:
    steps = diff(p * 1.0, 1, axis, prepend=p.take([0], axis)) / period
    turns = steps.sign() * (abs(steps) - 0.5).ceil()
    return p - period * turns.cumsum(axis)


@idiom
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    vectors = sorted((at_least(1, x) for x in (a, v)), key=len, reverse=True)
    return apply("convolve", *vectors, mode)


def _shifting(sign: int) -> Callable[..., Tensor]:
    def shifted(x: Tensor, axes: Any = None) -> Tensor:
        along = named_axes(axes, x.ndim)
        return x.roll([sign * (x.spec.shape[at] // 2) for at in along], along)

    return shifted


def _over_all_axes(name: str) -> Callable[..., Tensor]:
    def transformed(x: Tensor, s: Any = None, axes: Any = None, norm: Any = None) -> Tensor:
        last = range(-(x.ndim if s is None else len(s)), 0)
        return apply(name, x, s, last if axes is None else axes, norm)

    return transformed


IDIOMS.update(fftshift=_shifting(1), ifftshift=_shifting(-1))
IDIOMS.update(fftn=_over_all_axes("fft2"), ifftn=_over_all_axes("ifft2"))


@idiom
def rfft(x: Tensor, n: int | None = None, axis: int = -1, norm: Any = None) -> Tensor:
    check_real(x.spec)
    whole = x.fft(n, axis, norm)
    return whole.slice([axis], [0], [whole.spec.shape[axis] // 2 + 1])
