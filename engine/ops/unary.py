"""Elementwise ops of one tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import STOP_GRADIENT, Node, alias, literal
from argand.engine.ops.attrs import (
    Number,
    OptionalDType,
    OptionalIndexDType,
    OptionalReal,
    Real,
    is_sequence,
)
from argand.engine.ops.rules import check_real, densifies
from argand.engine.ops.table import Rule, check_fits, op
from argand.engine.runtime.dtypes import (
    BOOL,
    FLOAT64,
    DType,
    inexact_of,
    is_complex,
    is_inexact,
    named,
    promote,
    real_of,
)
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import Tensor, apply
from argand.engine.tensors.value import Value, weak_scalar, widen_indices

OPERATORS = ("neg", "abs")  # which, as in Python, make a number of a number
SPARSE, DENSE = "Unary", "Unary, dense only"


def _as_given(dtype: DType) -> DType:
    return dtype


def _not_bool(dtype: DType) -> DType:
    if dtype == BOOL:
        raise GraphError("is not defined for bool; cast the tensor first")
    return dtype


def _bool_as_int8(dtype: DType) -> DType:
    return named("int8") if dtype == BOOL else dtype


def _as_quotient(dtype: DType) -> DType:
    return dtype if is_inexact(dtype) else FLOAT64


def _define(
    name: str,
    doc: str,
    compute: Callable[[Node], Node] | None = None,  # by default, the scalar function of that name
    computed_in: Callable[[DType], DType] = inexact_of,
    gives: Callable[[DType], DType] = _as_given,
    group: str = SPARSE,
    real_only: bool = False,
    divert: Callable[..., Tensor | None] | None = None,
) -> None:
    def rule(x: Spec) -> Rule:
        if x.sparse and group == DENSE:
            raise densifies(f"{name} of a sparse tensor")
        if real_only:
            check_real(x)
        dtype = computed_in(x.dtype)

        def lower(_: Lowering, x: Lowered) -> Lowered:
            values = x.cast(dtype).values
            return x.of(compute(values) if compute else values.map(name))

        return Rule(x.of(gives(dtype))._replace(weak=x.weak and name in OPERATORS), lower)

    rule.__doc__ = doc
    op(group, name, divert=divert, looks_back=bool(divert))(rule)


def _relu(x: Node) -> Node:
    return x.map("less_equal", 0).map("where", 0, x)


def _sign(x: Node) -> Node:
    return x.map("sign") if is_complex(x.dtype) else alias(STOP_GRADIENT, x).map("sign")


def _angle(x: Node) -> Node:
    return (x if is_complex(x.dtype) else alias(STOP_GRADIENT, x)).map("angle")


def _as_phase(*args: Any, **_: Any) -> Tensor | None:
    return apply("exp_imaginary", *args) if len(args) == 1 and _is_imaginary(*args) else None


def _is_imaginary(x: Any, depth: int = 8) -> bool:
    """Whether it is an imaginary Python number, times or over a few real tensors."""
    if not (isinstance(x, Tensor) and is_complex(x.dtype) and depth):
        return False
    if not x.call:
        return x.spec.weak and isinstance(x.source, Value) and x.source.array[0].real == 0
    factors = [arg for arg in x.args if is_complex(arg.dtype)]
    is_product = x.call.op in ("multiply", "divide", "neg") and len(factors) == 1
    return is_product and _is_imaginary(factors[0], depth - 1)


def _define_test(name: str, doc: str, of_integers: bool, group: str = SPARSE) -> None:
    def compute(x: Node) -> Node:
        return x.map(name) if is_inexact(x.dtype) else literal(of_integers, BOOL).fill(x.shape)

    _define(name, doc, compute, _as_given, lambda _: BOOL, group)


def _whole(function: str) -> Callable[[Node], Node]:
    return lambda x: x.map(function) if is_inexact(x.dtype) else x


_define("abs", "The magnitude, which is real. Its gradient at 0 is 0.", None, _as_given, real_of)
_define("neg", "The negative, -x.", computed_in=_not_bool)
_define("conj", "The complex conjugate.", Node.conj, _bool_as_int8)
_define("real", "The real part.", None, _as_given, real_of)
_define("imag", "The imaginary part.", None, _as_given, real_of)
_define("angle", "The phase in radians, from -π to π.", _angle, gives=real_of)
_define("sign", "x / abs(x), and 0 at 0.", _sign, _not_bool)
_define("sqrt", "The principal square root. A negative real value gives NaN.")
_define("square", "x * x.", Node.square, _bool_as_int8)
_define("sin", "The sine.")
_define("tan", "The tangent.")
_define("asin", "The inverse sine.")
_define("atan", "The inverse tangent.")
_define("sinh", "The hyperbolic sine.")
_define("tanh", "The hyperbolic tangent.")
_define("asinh", "The inverse hyperbolic sine.")
_define("atanh", "The inverse hyperbolic tangent.")
_define("log1p", "log(1 + x), accurate for small x.")
_define("expm1", "exp(x) - 1, accurate for small x.")
_define("deg2rad", "Degrees to radians.", lambda x: x * (math.pi / 180))
_define("rad2deg", "Radians to degrees.", lambda x: x * (180 / math.pi))
_define("floor", "The whole number at or below x.", _whole("floor"), _as_given, real_only=True)
_define("ceil", "The whole number at or above x.", _whole("ceil"), _as_given, real_only=True)
_define("rint", "The nearest whole number in each part, or of two the even one.")
_define_test("isnan", "Whether either part is NaN.", False)
_define_test("isinf", "Whether either part is infinite.", False)
_define_test("isfinite", "Whether neither part is infinite or NaN.", True, DENSE)
_define("relu", "max(x, 0), of real values.", _relu, _bool_as_int8, real_only=True)
_define(
    "relu6",
    "min(max(x, 0), 6), of real values.",
    lambda x: literal(6, x.dtype).map("less_equal", x).map("where", 6, _relu(x)),
    _bool_as_int8,
    real_only=True,
)
_define("exp", "The exponential.", group=DENSE, divert=_as_phase)
_define(
    "exp_imaginary",
    "exp, but quicker where the real part is 0 and slower elsewhere. `exp(1j * t)` uses it.",
    group=DENSE,
)
_define("log", "The principal natural logarithm.", group=DENSE)
_define("log10", "The principal logarithm to base 10.", group=DENSE)
_define("acos", "The inverse cosine.", group=DENSE)
_define("cos", "The cosine.", group=DENSE)
_define("cosh", "The hyperbolic cosine.", group=DENSE)
_define("reciprocal", "1 / x.", None, _as_quotient, group=DENSE)
_define("sigmoid", "1 / (1 + exp(-x)).", group=DENSE)


def _with_numbers(x: Spec, *numbers: Number | None) -> Spec:
    """The spec of x combined with Python numbers."""
    given = [number for number in numbers if number is not None]
    return x.of(promote([x.dtype], [weak_scalar(number).spec.dtype for number in given]))


def _to_power(*args: Any, **named: Any) -> Tensor | None:
    if not named and len(args) == 2 and type(args[1]) in (int, float):
        return None
    given = [*args, *named.values()]
    if len(given) != 2 or (named and list(named) not in (["factor"], ["x", "factor"])):
        return None
    # Over HTTP, a pair of numbers in the attr is one complex number.
    is_array = isinstance(given[1], Tensor) or (
        is_sequence(given[1]) and not (named and isinstance(given[1], list))
    )
    return apply("power", *given) if is_array else None


@op(SPARSE, divert=_to_power)
def pow_(x: Spec, factor: Number) -> Rule:
    """x ** factor. For a sparse x the factor must be positive. A tensor as factor gives power."""
    if x.sparse and not factor.real > 0:
        raise densifies(f"a sparse tensor to the power of {factor}")
    x = x._replace(dtype=_bool_as_int8(x.dtype)) if factor == 2 else x  # as NumPy squares
    out = _with_numbers(x, factor)._replace(weak=x.weak)
    out = out._replace(dtype=_bool_as_int8(out.dtype))
    exact = not is_inexact(out.dtype)
    if exact and factor.real < 0:
        raise GraphError("integers can't be raised to a negative power; cast the tensor first")
    # Beyond these, repeated multiplication loses more digits than the library's pow.
    small = abs(factor) <= (99 if is_complex(out.dtype) else 4)

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        base = x.cast(out.dtype).values
        if factor == 0:
            return x.of(literal(1, base.dtype).fill(base.shape))
        if factor == 0.5:
            return x.of(base.map("sqrt"))
        if exact or (small and factor == int(factor.real)):
            count = int(factor.real)
            return x.of(_repeated(base if count > 0 else base.map("reciprocal"), abs(count)))
        exponent = (factor, out.dtype) if factor.imag else (factor.real, real_of(out.dtype))
        return x.of(base.map("power", lowering.scalar(*exponent)))

    return Rule(out, lower)


def _repeated(base: Node, count: int) -> Node:
    if count == 1:
        return base
    half = _repeated(base.square(), count // 2)
    return half * base if count % 2 else half


@op(SPARSE)
def scale(x: Tensor, factor: Number) -> Tensor:
    """x times a number."""
    return x * factor


@op(SPARSE)
def cast(
    x: Spec, index_dtype: OptionalIndexDType = None, value_dtype: OptionalDType = None
) -> Rule:
    """x with other types. Complex to real keeps the real part; float to integer truncates."""
    out = x.of(named(value_dtype) if value_dtype else x.dtype)
    if index_dtype and x.sparse:
        out = out._replace(index_dtype=named(index_dtype))
        if widen_indices(out) != out:
            raise GraphError(f"the indices of a {x} don't fit in {index_dtype}")
    return Rule(out, lambda _, x: x.of(x.values.cast(out.dtype)))


@op(SPARSE)
def leaky_relu(x: Spec, negative_slope: Real = 0.01) -> Rule:
    """x where it is positive, else `negative_slope * x`, of real values."""
    check_real(x)
    out = _with_numbers(x, float(negative_slope))

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        values = x.cast(out.dtype).values
        sloped = values * lowering.scalar(negative_slope, out.dtype)
        return x.of(values.map("less_equal", 0).map("where", sloped, values))

    return Rule(out, lower)


def _between_tensors(
    x: Any = None, min: Any = None, max: Any = None, *extra: Any, **others: Any
) -> Any:
    if (
        extra
        or others
        or not any(isinstance(limit, Tensor) or is_sequence(limit) for limit in (min, max))
    ):
        return None
    raised = x if min is None else apply("maximum", x, min)
    return raised if max is None else apply("minimum", raised, max)


@op(DENSE, divert=_between_tensors)
def clip(x: Spec, min: OptionalReal = None, max: OptionalReal = None) -> Rule:
    """Real values limited to the range from `min` to `max`. None is no limit."""
    check_real(x)
    if x.sparse:
        raise densifies("clip of a sparse tensor")
    out = _with_numbers(x, min, max)
    out = out.of(_bool_as_int8(out.dtype))
    if out.dtype.kind in "iu":  # a limit that no value can pass is none
        limits = np.iinfo(out.dtype)
        min = None if min is None or min < limits.min else min
        max = None if max is None or max > limits.max else max
        for limit in (min, max):
            check_fits(int(limit or 0), out)

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        values = x.cast(out.dtype).values
        for limit, is_floor in ((min, True), (max, False)):
            if limit is not None:
                bound = lowering.scalar(limit, out.dtype)
                beyond = values.map("less", bound) if is_floor else bound.map("less", values)
                values = values + bound if math.isnan(limit) else beyond.map("where", bound, values)
        return x.of(values)

    return Rule(out, lower)
