"""Records Python arithmetic on real scalars as straight-line code, which each device renders."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from argand.engine.runtime.dtypes import BOOL, DType, Number


class Instruction(NamedTuple):
    """One operation on earlier instructions' results. No operation may be reordered or contracted.

    input, const     `detail` is the input's number, or the repr of the constant
    add sub mul neg  wrap on integers
    div fma          on floats; fma(a, b, c) is a * b + c, rounded once where the hardware can.
                     With a `detail`, the product must not be rounded first on any hardware
    lt le eq ne      give bool; only ne holds for NaN
    and or xor       on bools and integers; shl and shr on unsigned integers
    select           (condition, if true, if false)
    convert bitcast  as a C cast, never to bool; the same bits as another type
    call             the function of C's math.h that `detail` names, or rsqrt of a normal number
    """

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    detail: Any = None


class Trace:
    """A quick trace assumes ordinary values and records a guard. A careful one assumes nothing.

    If the processor `estimates` inverse roots, refining them is quicker than its divider.
    """

    def __init__(self, careful: bool, estimates: bool = True) -> None:
        self.careful, self.estimates = careful, estimates
        self.instructions: list[Instruction] = []
        self.guard: Real | None = None
        self._known: dict[Instruction, Real] = {}
        self._assumed: set[int] = set()

    def emit(self, op: str, dtype: DType, *args: Real, detail: Any = None) -> Real:
        instruction = Instruction(op, dtype, tuple([arg.number for arg in args]), detail)
        if (real := self._known.get(instruction)) is None:
            real = self._known[instruction] = Real(self, len(self.instructions), dtype)
            self.instructions.append(instruction)
        return real

    def real(self, number: int) -> Real:
        return self._known[self.instructions[number]]

    def constant(self, number: Number, dtype: DType) -> Real:
        return self.emit("const", dtype, detail=repr(dtype.type(number).item()))


def assume(condition: Real) -> bool:
    """Whether the caller may rely on `condition`. Where it fails, the careful trace is run."""
    trace = condition.trace
    if not trace.careful and condition.number not in trace._assumed:
        trace._assumed.add(condition.number)
        trace.guard = condition if trace.guard is None else trace.guard & condition
    return not trace.careful


def _binary(
    op: str, swap: bool = False, gives: DType | None = None
) -> Callable[[Real, Real | float], Real]:
    def method(self: Real, other: Real | float) -> Any:
        if isinstance(other, Pair):
            return NotImplemented
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        assert a.dtype == b.dtype, (op, a.dtype, b.dtype)
        if op == "mul" and (a.is_one or b.is_one):
            return b if a.is_one else a
        if op == "mul" and a is b:
            a = b = a.unsigned
        return self.trace.emit(op, gives or self.dtype, a, b)

    return method


class Real:
    """A float, integer or bool in a trace. Python numbers beside it take its type."""

    __slots__ = ("dtype", "number", "trace")

    def __init__(self, trace: Trace, number: int, dtype: DType) -> None:
        self.trace, self.number, self.dtype = trace, number, dtype

    __add__ = _binary("add")
    __radd__ = _binary("add", swap=True)
    __sub__ = _binary("sub")
    __rsub__ = _binary("sub", swap=True)
    __mul__ = _binary("mul")
    __rmul__ = _binary("mul", swap=True)
    __truediv__ = _binary("div")
    __rtruediv__ = _binary("div", swap=True)
    __and__ = _binary("and")
    __or__ = _binary("or")
    __xor__ = _binary("xor")
    __lshift__ = _binary("shl")
    __rshift__ = _binary("shr")
    __lt__ = _binary("lt", gives=BOOL)
    __le__ = _binary("le", gives=BOOL)
    __gt__ = _binary("lt", swap=True, gives=BOOL)
    __ge__ = _binary("le", swap=True, gives=BOOL)
    equals = _binary("eq", gives=BOOL)
    differs = _binary("ne", gives=BOOL)

    def __neg__(self) -> Real:
        return self.trace.emit("neg", self.dtype, self)

    def __invert__(self) -> Real:
        return self ^ True

    def __abs__(self) -> Real:
        if self.dtype.kind == "f":
            return self.call("fabs")
        return select(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __bool__(self) -> bool:
        raise TypeError("a traced value can't steer Python; use select")

    def like(self, other: Real | float) -> Real:
        return other if isinstance(other, Real) else self.trace.constant(other, self.dtype)

    def call(self, function: str, *others: Real | float) -> Real:
        return self.trace.emit("call", self.dtype, self, *map(self.like, others), detail=function)

    def fma(self, factor: Real | float, addend: Real | float) -> Real:
        return self.trace.emit("fma", self.dtype, self, self.like(factor), self.like(addend))

    def cancelling_fma(self, factor: Real, addend: Real) -> Real:
        """For an addend near minus the product, whose every digit then counts on any hardware."""
        return self.trace.emit("fma", self.dtype, self, factor, addend, detail="cancels")

    def convert(self, dtype: DType) -> Real:
        if dtype == self.dtype:
            return self
        return self.differs(0) if dtype == BOOL else self.trace.emit("convert", dtype, self)

    def bitcast(self, dtype: DType) -> Real:
        return self.trace.emit("bitcast", dtype, self)

    def with_sign_of(self, other: Real) -> Real:
        return self.call("copysign", other)

    def conjugate(self) -> Real:
        return self

    @property
    def is_one(self) -> bool:
        """Known while tracing."""
        return bool(self.trace.instructions[self.number].detail == "1.0")

    @property
    def unsigned(self) -> Real:
        """What this is the negative of, or else itself. Their squares are the same."""
        op, _, args, _ = self.trace.instructions[self.number]
        return self.trace.real(args[0]) if op == "neg" else self

    @property
    def is_nan(self) -> Real:
        return self.differs(self)

    @property
    def is_inf(self) -> Real:
        return abs(self).equals(math.inf)

    @property
    def is_finite(self) -> Real:
        return abs(self) < math.inf

    @property
    def limits(self) -> np.finfo[Any]:
        return np.finfo(self.dtype)


class Pair:
    """A complex number in a trace. A real operand is used as it is, not given an imaginary zero.

    Whoever makes a moderate one may pass on its squared size, to save working that out again.
    """

    __slots__ = ("im", "norm", "re")

    def __init__(self, re: Real, im: Real, norm: Real | None = None) -> None:
        self.re, self.im, self.norm = re, im, norm

    def __add__(self, other: Scalar | float) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.re + other.re, self.im + other.im)
        return Pair(self.re + other, self.im)

    def __sub__(self, other: Scalar | float) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.re - other.re, self.im - other.im)
        return Pair(self.re - other, self.im)

    def __rsub__(self, other: Real | float) -> Pair:
        return Pair(other - self.re, -self.im)

    def __mul__(self, other: Scalar | float) -> Pair:
        if isinstance(other, Pair):
            re = self.re * other.re - self.im * other.im
            return Pair(re, self.re * other.im + self.im * other.re)
        return Pair(self.re * other, self.im * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Pair:
        return Pair(-self.re, -self.im, self.norm)

    def conjugate(self) -> Pair:
        return Pair(self.re, -self.im, self.norm)


Scalar: TypeAlias = Real | Pair
S = TypeVar("S", Real, Pair)


def parts(scalar: Scalar) -> tuple[Real, ...]:
    return (scalar.re, scalar.im) if isinstance(scalar, Pair) else (scalar,)


def select(condition: Real, yes: S | float, no: S | float) -> S:
    """`yes` where the condition holds, else `no`. At least one of them is traced."""
    if isinstance(yes, Pair) or isinstance(no, Pair):
        a, b = ((x.re, x.im) if isinstance(x, Pair) else (x, 0.0) for x in (yes, no))
        return Pair(select(condition, a[0], b[0]), select(condition, a[1], b[1]))
    model = yes if isinstance(yes, Real) else no
    assert isinstance(model, Real)
    return model.trace.emit("select", model.dtype, condition, model.like(yes), model.like(no))
