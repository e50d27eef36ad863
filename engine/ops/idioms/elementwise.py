"""Idioms that work element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from argand.engine.errors import GraphError
from argand.engine.ops.idioms.shapes import astype, broadcast_arrays
from argand.engine.ops.idioms.table import IDIOMS, idiom
from argand.engine.ops.rules import common_dtype
from argand.engine.runtime.dtypes import BOOL, inexact_of, is_complex, is_inexact
from argand.engine.tensors.graph import OPS, Tensor, apply, as_tensor
from argand.engine.tensors.methods import method


def _inexact(*given: Any) -> list[Tensor]:
    """In the one float or complex type that NumPy would compute them in."""
    tensors = [as_tensor(x) for x in given]
    dtype = inexact_of(common_dtype(x.spec for x in tensors))
    return [astype(x, dtype) for x in tensors]


@idiom
def reciprocal(x: Tensor) -> Tensor:
    if not is_inexact(x.dtype):
        raise TypeError("np.reciprocal of integers would round; write 1 / x")
    return apply("reciprocal", x)


@idiom
def angle(z: Tensor, deg: bool = False) -> Tensor:
    return z.angle().rad2deg() if deg else z.angle()


@idiom
@method
def round_(x: Tensor, decimals: int = 0) -> Tensor:
    """To so many decimals, with a half going to the even side."""
    if not is_inexact(x.dtype) and decimals >= 0:
        return x.copy()
    scale = 10.0 ** abs(decimals)
    rounded = (x * scale).rint() / scale if decimals >= 0 else (x / scale).rint() * scale
    return astype(rounded, x.dtype)


@idiom
def trunc(x: Tensor) -> Tensor:
    return apply("where", x < 0, x.ceil(), x.floor())


@idiom
def log2(x: Tensor) -> Tensor:
    """Exact at the real powers of 2, so that floor and ceil of it are right."""
    if is_complex(x.dtype):
        return apply("complex", x.log().real / math.log(2), x.angle() / math.log(2))
    near = (rough := x.log() / math.log(2)).rint()
    is_exact = (2**near == x) & near.isfinite()
    return rough + apply("where", is_exact, near - rough, 0).stop_gradient()


@idiom
def hypot(x: Any, y: Any) -> Tensor:
    return abs(apply("complex", x, y))


@idiom
def logaddexp(x: Any, y: Any) -> Tensor:
    return apply("logsumexp", apply("stack", broadcast_arrays(*_inexact(x, y))), 0)


@idiom
def sinc(x: Tensor) -> Tensor:
    """Near 0 by its series, whose derivatives lose no digits."""
    is_small = abs(turn := x * math.pi) < 0.25
    series = polyval([(-1) ** n / math.factorial(2 * n + 1) for n in range(6, -1, -1)], turn**2)
    return apply("where", is_small, astype(series, turn.dtype), turn.sin() / turn)


@idiom
def nan_to_num(x: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    if not is_inexact(x.dtype):
        return x.copy()
    if is_complex(x.dtype):
        return apply("complex", *(nan_to_num(z, nan, posinf, neginf) for z in (x.real, x.imag)))
    largest = float(np.finfo(x.dtype).max)
    above, below = largest if posinf is None else posinf, -largest if neginf is None else neginf
    finite = apply("where", x == math.inf, above, apply("where", x == -math.inf, below, x))
    return astype(apply("where", x.isnan(), nan, finite), x.dtype)


@idiom
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y = as_tensor(a), as_tensor(b) * 1.0
    close = abs(x - y).less_equal(atol + rtol * abs(y)) & y.isfinite() | (x == y)
    return close | (x.isnan() & y.isnan()) if equal_nan else close


@idiom
def polyval(p: Any, x: Any) -> Tensor:
    point = as_tensor(x)
    return functools.reduce(lambda rest, c: rest * point + c, as_tensor(p), point.zeros_like())


@idiom
def divmod_(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    return apply("floor_divide", x, y), apply("remainder", x, y)


def _enter_operator(name: str, function: Callable[..., Any]) -> None:
    def forward(x: Tensor, other: Any) -> Any:
        return function(x, other)

    def reflected(x: Tensor, other: Any) -> Any:
        return function(other, x)

    method(forward, f"__{name}__")
    method(reflected, f"__r{name}__")


_enter_operator("floordiv", functools.partial(apply, "floor_divide"))
_enter_operator("mod", functools.partial(apply, "remainder"))
_enter_operator("divmod", divmod_)
IDIOMS.update(around=round_, exp2=lambda x: 2 ** _inexact(x)[0], fabs=lambda x: abs(*_inexact(x)))


def _of_bools(sign: str, name: str) -> Callable[..., Tensor]:
    def combined(*operands: Any) -> Tensor:
        tensors = [as_tensor(x) for x in operands]
        if other := next((x.dtype.name for x in tensors if x.dtype != BOOL), None):
            raise GraphError(
                f"{sign} takes bools, not {other}; put comparisons in brackets: (x > 0) & (y > 0)"
            )
        result: Tensor = OPS[name](*tensors)
        return result

    return combined


for _sign, _name in [("&", "and"), ("|", "or"), ("^", "xor")]:
    IDIOMS[f"bitwise_{_name}"] = _operator = _of_bools(_sign, f"logical_{_name}")
    method(_operator, f"__{_name}__")
    method(_operator, f"__r{_name}__")
IDIOMS["invert"] = method(_of_bools("~", "logical_not"), "__invert__")
