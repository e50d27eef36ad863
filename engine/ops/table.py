"""How an op is defined, and how a call of it becomes a node of a graph.

An op is a function from its tensors' specs and its attrs to a Rule: the result's spec, and how
to lower it. It is called as the user builds the graph, so that mistakes show at their line, and
again while the graph is lowered, when no length is UNKNOWN any more. A function of Tensors is an
op too, which stands for the ops that it calls.
"""

import functools
import inspect
import operator
import reprlib
from collections.abc import Callable, Sequence
from itertools import takewhile
from types import MethodType
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import ArgandError, GraphError, suggestion
from argand.engine.ops.attrs import Attr
from argand.engine.runtime.dtypes import INT64
from argand.engine.runtime.spec import Spec, check
from argand.engine.runtime.symbols import THREAD
from argand.engine.tensors.graph import OPS, Call, Tensor, as_tensor
from argand.engine.tensors.methods import Methods
from argand.engine.tensors.value import widen_indices

F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty
UNCHECKED = ("cast", "take")  # a number given to these is not promoted
PLAIN_TYPES = frozenset([int, bool, str, type(None)])  # of attrs that are remembered
SYNONYMS = {"keepdims": "keepdim"}  # NumPy's spelling, and Paddle's
ABSENT = "absent"  # the attr that names the optional tensors left out before one that is given
REMEMBERED_ARGS = 8  # rules of longer lists aren't worth their memory
REMEMBERED_CALLS = 256  # of each op
_SPEC = operator.attrgetter("spec")


class Rule(NamedTuple):
    spec: Spec
    lower: Callable[..., Lowered]  # (Lowering, *Lowered)


class Parameter(NamedTuple):
    name: str
    kind: Literal["tensor", "tensors", "attr"]
    type: str
    default: Any
    attr: Attr | None


class Op:
    def __init__(
        self,
        name: str,
        group: str,
        define: Callable[..., Any],
        check: Callable[..., None] | None = None,
        divert: Callable[..., Any] | None = None,
        looks_back: bool = False,
    ) -> None:
        self.name = self.__name__ = name
        self.group, self._define, self.__doc__ = group, define, inspect.getdoc(define)
        self._check, self._divert, self._looks_back = check, divert, looks_back
        signature = inspect.signature(define)
        self.parameters = [_parameter(given) for given in signature.parameters.values()]
        self._names = [p.name for p in self.parameters]
        self._operands = [p for p in self.parameters if not p.attr]
        self._expands = signature.return_annotation is not Rule
        self._takes_list = any(p.kind == "tensors" for p in self.parameters)
        self._has_optional = any(p.default is not REQUIRED for p in self._operands)
        # A call with just this many tensors needs no binding.
        leading = takewhile(lambda p: p.kind == "tensor" and p.default is REQUIRED, self.parameters)
        self._arity = len(list(leading))
        self._plain = Call(name)
        self._is_plain = all(p.default is not REQUIRED for p in self.parameters[self._arity :])
        self._seen: dict[tuple[Any, ...], tuple[Spec, Call, int]] = {}
        self._remembered = functools.lru_cache(REMEMBERED_CALLS)(self._rule)
        self.__signature__ = inspect.Signature(
            [_shown(p, is_first=not at) for at, p in enumerate(self.parameters)],
            return_annotation="Tensor"
            if name not in ("slogdet", "unstack")
            else "tuple[Tensor, ...]",
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A call like an earlier one, of tensors and then plain attrs, is not checked again."""
        if THREAD.recording:  # lengths may be symbols, which can't be looked up
            return self._apply(args, kwargs, None)
        typed: list[Any] = [*kwargs]
        for arg in (*args, *kwargs.values()) if kwargs else args:
            if type(arg) is Tensor:
                typed.append(arg.spec)
            elif type(arg) in PLAIN_TYPES:
                typed += type(arg), arg
            else:
                return self._apply(args, kwargs, None)
        if seen := self._seen.get(key := tuple(typed)):
            spec, call, count = seen
            return Tensor(spec, None, call, args[:count])
        return self._apply(args, kwargs, key)

    def _apply(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], key: tuple[Any, ...] | None
    ) -> Any:
        try:
            if len(args) == self._arity and not kwargs and self._is_plain and not self._looks_back:
                tensors, call = tuple(map(as_tensor, args)), self._plain
            elif self._divert and (diverted := self._diverted(args, kwargs)) is not None:
                return diverted
            else:
                tensors, call = self._bind(args, kwargs)
            if self._expands:
                return self._define(**self._arguments(call, tensors))
            spec = self.rule(call, tuple(map(_SPEC, tensors))).spec
            if self._check:
                self._check(*tensors)
            if narrows := self._narrows(spec):
                _check_python_integers(tensors, spec)
        except ArgandError as error:
            raise type(error)(f"{self.name}: {error}") from None
        # A key tells no tensor's values, which a check may look at, and an attr may be read from.
        sees_values = self._check or self._looks_back or narrows
        if key and not sees_values and _lead_alone(tensors, (*args, *kwargs.values()), len(args)):
            if len(self._seen) >= REMEMBERED_CALLS:
                self._seen.clear()
            self._seen[key] = spec, call, len(tensors)
        return Tensor(spec, None, call, tensors)

    def _diverted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        assert self._divert
        try:
            return self._divert(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if not isinstance(error, ArgandError):
                self._bind(args, kwargs)  # which names the argument that is wrong
            raise

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        return self if tensor is None else MethodType(self, tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def from_wire(self, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """`args` are the tensors in order, less the optional ones that the attr `absent` names."""
        attrs, known = dict(attrs), [p.name for p in self.parameters if p.attr]
        absent = attrs.pop(ABSENT, ()) if self._has_optional else ()
        for name in attrs:
            if SYNONYMS.get(name, name) not in known:
                hint = suggestion(name, known)
                raise GraphError(f"{self.name}: there is no attr {reprlib.repr(name)}{hint}")
        if self._takes_list:
            return self(**{self._operands[0].name: args}, **attrs)
        if not isinstance(absent, list | tuple):
            raise GraphError(f"{self.name}: {ABSENT} must be a list of names")
        names = [p.name for p in self._operands if p.name not in absent]
        if len(args) == self._arity or len(args) > len(names):
            return self(*args, **attrs)
        return self(**dict(zip(names, args, strict=False)), **attrs)

    def rule(self, call: Call, specs: tuple[Spec, ...]) -> Rule:
        is_remembered = len(specs) <= REMEMBERED_ARGS and not THREAD.recording
        return (self._remembered if is_remembered else self._rule)(call, specs)

    def _rule(self, call: Call, specs: tuple[Spec, ...]) -> Rule:
        spec, lower = self._define(**self._arguments(call, specs))
        if self._narrows(spec) and any(x.weak for x in specs):
            lower = functools.partial(_lower_if_fits, lower, specs, spec)
        return Rule(widen_indices(check(spec)), lower)

    def _arguments(self, call: Call, operands: tuple[Any, ...]) -> dict[str, Any]:
        """The attrs, and the tensors or their specs, by the names of the definition."""
        attrs = dict(call.attrs)
        absent = attrs.pop(ABSENT, ())
        names = [p.name for p in self._operands if p.name not in absent]
        return attrs | dict(zip(names, [operands] if self._takes_list else operands, strict=False))

    def _narrows(self, result: Spec) -> bool:
        """Whether a Python integer among the operands might not fit in the result's type."""
        return result.dtype.kind in "iu" and result.dtype != INT64 and self.name not in UNCHECKED

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Tensor, ...], Call]:
        given = self._by_name(args, kwargs)
        tensors, attrs, skipped = [], [], []
        absent: tuple[str, ...] = ()
        for name, kind, _, default, attr in self.parameters:
            value = given.get(name, default)
            if value is REQUIRED:
                raise GraphError(f"{name} is missing")
            if value is default:
                if not attr:
                    skipped.append(name)
            elif attr:
                attrs.append((name, _read(name, attr, value)))
            elif kind == "tensor":
                tensors.append(as_tensor(value))
                absent = tuple(skipped)
            elif isinstance(value, list | tuple) and value:
                tensors += map(as_tensor, value)
            else:
                raise GraphError(f"{name} must be a list of at least one tensor")
        if absent:
            attrs.append((ABSENT, absent))
        return tuple(tensors), Call(self.name, tuple(attrs), repr(attrs)) if attrs else self._plain

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = self._names
        if len(args) > len(names):
            raise GraphError(f"takes {', '.join(names)}, but got {len(args)} arguments")
        given = dict(zip(names, args, strict=False))
        for spelled, value in kwargs.items():
            name = spelled if spelled in names else SYNONYMS.get(spelled)
            if name is None or name not in names:
                hint = suggestion(spelled, names) or f"; it takes {', '.join(names)}"
                raise GraphError(f"there is no argument {spelled!r}{hint}")
            if name in given:
                raise GraphError(f"{name} is given twice")
            given[name] = value
        return given

    def __repr__(self) -> str:
        return f"<op {self.name}{self.__signature__}>"


def op(
    group: str,
    name: str | None = None,
    check: Callable[..., None] | None = None,
    divert: Callable[..., Any] | None = None,
    looks_back: bool = False,
) -> Callable[[F], F]:
    """Enter a function in the table, under its own name less any trailing underscore.

    `check` sees a call's tensors, and so the constants among them. `divert` sees its arguments as
    they were typed, and gives the result of a call that other ops serve, or else None. If it
    `looks_back` at how they were made, it is asked on every call.
    """

    def enter(define: F) -> F:
        entry = Op(name or define.__name__.rstrip("_"), group, define, check, divert, looks_back)
        OPS[entry.name] = entry
        if entry.parameters[0].kind == "tensor" and entry.name not in vars(Methods):
            setattr(Methods, entry.name, entry)
        return define

    return enter


def _lead_alone(operands: tuple[Tensor, ...], given: tuple[Any, ...], positional: int) -> bool:
    """Whether the operands are the first positional arguments, and no other is a tensor."""
    count = len(operands)
    are_first = count <= positional and all(map(operator.is_, operands, given))
    return are_first and Tensor not in map(type, given[count:])


def _named(name: str) -> Any:
    return OPS[name]


def _parameter(given: inspect.Parameter) -> Parameter:
    if metadata := getattr(given.annotation, "__metadata__", None):
        return Parameter(given.name, "attr", metadata[0].shown, given.default, metadata[0])
    if given.annotation in (Sequence[Spec], Sequence[Tensor]):
        return Parameter(given.name, "tensors", "Sequence[TensorLike]", given.default, None)
    shown = "TensorLike | None" if given.default is None else "TensorLike"
    return Parameter(given.name, "tensor", shown, given.default, None)


def _shown(p: Parameter, is_first: bool) -> inspect.Parameter:
    """A list of tensors that follows an attr is typed without brackets."""
    if p.kind == "tensors" and not is_first:
        return inspect.Parameter(p.name, inspect.Parameter.VAR_POSITIONAL, annotation="TensorLike")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(p.name, kind, default=p.default, annotation=p.type)


def _read(name: str, attr: Attr, value: Any) -> Any:
    try:
        return attr.read(value)
    except ArgandError as error:
        raise type(error)(f"{name}: {error}") from None
    except (TypeError, ValueError, OverflowError):
        raise GraphError(f"{name} must be {attr.expected}, not {reprlib.repr(value)}") from None


def _check_python_integers(tensors: Sequence[Tensor], result: Spec) -> None:
    for tensor in tensors:
        if tensor.spec.weak and tensor.dtype.kind == "i" and hasattr(tensor.source, "array"):
            check_fits(int(tensor.source.array[0]), result)


def _lower_if_fits(
    lower: Callable[..., Lowered],
    specs: tuple[Spec, ...],
    result: Spec,
    lowering: Lowering,
    *args: Lowered,
) -> Lowered:
    """The same check, for numbers that are given only when the graph is run."""
    for spec, arg in zip(specs, args, strict=True):
        if spec.weak and spec.dtype.kind == "i":
            check_fits(int(lowering.evaluate_on_host(arg.values)), result)
    return lower(lowering, *args)


def check_fits(number: int, spec: Spec) -> None:
    limits = np.iinfo(spec.dtype)
    if not limits.min <= number <= limits.max:
        raise GraphError(f"{number} is out of range for {spec.dtype}; cast the tensor first")
