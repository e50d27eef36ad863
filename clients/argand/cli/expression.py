"""An expression such as `sum(abs(A @ x) ** 2)`, as a lazy tensor.

Python's parser gives the syntax tree, which is walked here. Nothing is evaluated as Python: an
expression reaches only its inputs, the op table and the constants below.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from argand.engine.errors import ArgandError, GraphError, LimitError, suggestion
from argand.engine.ops import OPS
from argand.engine.ops.holding import Holder
from argand.engine.runtime.dtypes import TYPE_NAMES
from argand.engine.tensors.graph import Tensor, as_tensor

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan} | {name: name for name in TYPE_NAMES}
_ARITHMETIC: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
# Python's ^ is left out, since most who type it mean a power.
_BINARY = _ARITHMETIC | {
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NUMBERS = (bool, int, float, complex)
_LARGEST_INTEGER = 2**63


def parse(text: str, inputs: Mapping[str, Tensor]) -> Tensor:
    """The tensor that `text` describes. An error quotes the part of `text` at fault."""
    if len(text) > MAX_LENGTH:
        raise LimitError(
            f"the expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}"
        )
    text = " ".join(text.split())
    result = _Walk(text, inputs).value(_syntax_tree(text), 1)
    if not isinstance(result, (Tensor, *_NUMBERS)):
        raise GraphError("the expression must give one tensor; pick one with [0], or use stack")
    return as_tensor(result)


def _syntax_tree(text: str) -> ast.expr:
    if not text:
        raise GraphError("the expression is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except (SyntaxError, ValueError) as error:
        cause, at = getattr(error, "msg", error), getattr(error, "offset", None)
        place = f" at character {at}" if at else ""
        raise GraphError(f"can't parse the expression{place}: {cause}{_hint(text)}") from None


def _too_deep() -> LimitError:
    return LimitError(
        f"the expression is nested more than {MAX_DEPTH} deep; write a long sum as add_n([...])"
    )


def _hint(text: str) -> str:
    """For the habits of MATLAB and of mathematics."""
    for habit, hint in [
        (r"\^", "write a power as x ** 2"),
        (r"\b[\d.]+i\b", "write an imaginary number as 2j"),
        (r"~=", "write != for 'is not equal to'"),
        (r"\\", "write solve(A, b)"),
        (r"[^\d.]\.[*/]", "* and / work entry by entry, and @ is the matrix product"),
        (r"^[^']*[\w)]'[^']*$", "write the conjugate transpose as A.H"),
    ]:
        if re.search(habit, text):
            return f"; {hint}"
    return ""


class _Walk:
    def __init__(self, text: str, inputs: Mapping[str, Tensor]) -> None:
        self.text, self.inputs = text, inputs

    def value(self, node: ast.expr, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _too_deep()
        combine, children = self.rule(node)
        values = [None if child is None else self.value(child, depth + 1) for child in children]
        try:
            return combine(*values)
        except ArgandError as error:
            raise type(error)(f"in {self.quote(node)}: {error}") from None

    def rule(self, node: ast.expr) -> tuple[Callable[..., Any], list[Any]]:
        """A function that gives the node's value, and the nodes that are its arguments."""
        match node:
            case ast.Constant(constant) if not isinstance(constant, bytes):
                return lambda: constant, []
            case ast.Name(name):
                named = self.lookup(name)
                return lambda: named, []
            case ast.List(items):
                return lambda *values: list(values), items
            case ast.Tuple(items):
                return lambda *values: values, items
            case ast.Slice(start, stop, step):
                return slice, [start, stop, step]
            case ast.Subscript(target, key):
                return _index, [target, key]
            case ast.Attribute(target, "T" | "H" | "shape" as name):
                return lambda value: getattr(_tensor(value), name), [target]
            case ast.UnaryOp(ast.USub(), operand):
                return _negate, [operand]
            case ast.UnaryOp(ast.UAdd(), operand):
                return lambda value: value, [operand]
            case ast.UnaryOp(ast.Invert(), operand):
                return lambda value: ~_tensor(value), [operand]
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _BINARY
            ):
                return lambda *pair: _binary(_BINARY[type(sign)], *pair), [left, right]
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare(_, [_, _, *_]):
                raise GraphError(
                    f"{self.quote(node)} is not allowed: join conditions with & | ~, each in"
                    " brackets, as in (0 < x) & (x < 1)"
                )
            case ast.Call(ast.Name(name), args, keywords) if all(word.arg for word in keywords):
                call = _caller(name, len(args), [str(word.arg) for word in keywords])
                return call, [*args, *(word.value for word in keywords)]
        raise GraphError(
            f"{self.quote(node)} is not allowed: an expression has names, numbers, ops called as"
            f" sum(x), + - * / @ **, comparisons, & | ~, .T, .H, .shape and indexing"
            f"{_hint(self.quote(node)[1:-1])}"
        )

    def lookup(self, name: str) -> Any:
        known = {**_CONSTANTS, **self.inputs}
        if name not in known:
            hint = suggestion(name, known) or f"; give it a file with {name[:40]}=FILE"
            raise GraphError(f"the name {name[:40]!r} is unknown{hint}")
        return known[name]

    def quote(self, node: ast.expr) -> str:
        source = ast.get_source_segment(self.text, node) or ""
        return repr(source if len(source) <= 60 else f"{source[:40]} ... {source[-15:]}")


def _caller(name: str, positional: int, keywords: list[str]) -> Callable[..., Any]:
    if name not in OPS:
        raise GraphError(f"there is no op {name[:40]!r}{suggestion(name, OPS)}")
    if isinstance(OPS[name], Holder):
        raise GraphError(f"{name} takes a function, which an expression can't hold; use the SDK")
    if len(set(keywords)) < len(keywords):
        raise GraphError(f"{name} is given one argument twice")
    return lambda *values: OPS[name](
        *values[:positional], **dict(zip(keywords, values[positional:], strict=True))
    )


def _tensor(value: Any) -> Any:
    if value is None or value is ... or isinstance(value, str):
        raise GraphError(f"{value!r:.40} is neither a tensor nor a number")
    return as_tensor(value)


def _negate(value: Any) -> Any:
    return -value if type(value) in _NUMBERS else -_tensor(value)


def _binary(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Arithmetic on two numbers gives a number, so that 1+2j can be any argument of an op."""
    if type(right) not in _NUMBERS:
        return combine(left if type(left) in _NUMBERS else _tensor(left), _tensor(right))
    if type(left) not in _NUMBERS or combine not in _ARITHMETIC.values():
        return combine(_tensor(left), right)
    try:
        if combine is operator.pow and type(left) is type(right) is int and right > 64:
            left = float(left)  # or 9 ** 9 ** 9 would fill the memory
        number = combine(left, right)
        return float(number) if type(number) is int and abs(number) > _LARGEST_INTEGER else number
    except OverflowError:
        raise GraphError("the number is too large for float64") from None
    except ZeroDivisionError:
        raise GraphError("division by zero; write inf if that is meant") from None


def _index(target: Any, key: Any) -> Any:
    if not isinstance(target, list | tuple):
        return _tensor(target)[key]
    try:
        return target[key]
    except (IndexError, TypeError, ValueError):
        raise GraphError(f"this is no index into a list of {len(target)}") from None
