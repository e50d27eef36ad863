"""Writes down what is done with symbols, as the source of one function."""

import ctypes
import functools
import operator
import struct
import types
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from argand.engine.runtime.spec import UNKNOWN
from argand.engine.runtime.symbols import THREAD, Symbol, is_only_itself, recording_of, refuse

C = TypeVar("C", bound=type)

# What a recorded call is given, and what a recording gives, may hold objects of these classes.
_SHARED: set[type] = {
    *(Number, str, bytes, range, type, type(None), type(...), np.dtype, np.ndarray),
    *(
        types.ModuleType,
        types.BuiltinFunctionType,
        struct.Struct,
        ctypes.CFUNCTYPE(None).__mro__[1],
    ),
}
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_REMADE: list[type] = []


def shared(kind: C) -> C:
    """Marks a class whose objects hold no symbols, so that every replay may use the same one."""
    _SHARED.add(kind)
    return kind


def remade(kind: C) -> C:
    """Marks a class whose objects a replay makes anew, field by field, if they hold symbols."""
    _REMADE.append(kind)
    return kind


class Recording:
    """In its source, v0, v1 and so on are symbols' values, and c0, c1 and so on constants."""

    def __init__(self) -> None:
        self.is_spoiled = False
        self._lines: list[str | Bounds] = []
        self._bounds: dict[str, Bounds] = {}  # of each integer
        self._parameters: list[str] = []
        self._values: dict[str, Any] = {}  # of symbols, by name
        self._constants: dict[str, Any] = {}
        self._constant_names: dict[int, str] = {}
        self._results: dict[str, Any] = {}  # of the expressions so far
        self._objects: dict[int, Symbol] = {}  # by their values' ids
        self._compared: dict[Any, Any] = {}  # a number or symbol for each value that is in a key

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            THREAD.recording = self
            yield
        finally:
            THREAD.recording = None

    def parameter(self, value: Any) -> Any:
        """What stands for the function's next argument."""
        self._parameters.append(name := f"a{len(self._parameters)}")
        return self._stand_in(name, value)

    def operate(self, spelling: str, function: Callable[..., Any], *operands: Any) -> Any:
        """The result of an operator, whose source has a {} for each operand."""
        for operand in operands:
            if type(operand) is not Symbol and not isinstance(operand, Number | range):
                if hasattr(operand, "strides"):
                    refuse("a symbol meets an array")
                return NotImplemented
        if function in COMPARISONS and all(_is_integer(x) for x in operands):
            return self._compare_integers(spelling, function, *operands)
        return self._operate(spelling, function, *operands)

    def _compare_integers(
        self, spelling: str, function: Callable[[int, int], bool], left: Any, right: Any
    ) -> bool:
        """Most guards are of this kind, and most of those follow from others."""
        if type(right) is not Symbol:
            self._bounds[self._spell(left)].keep_side(left._value, right, function)
            return function(left._value, right)
        if self._spell(left) != self._spell(right):
            if left._value != right._value:
                return bool(self._operate(spelling, function, left, right))
            self._guard(f"{left._name} == {right._name}")
            left._name = right._name = min(left._name, right._name, key=lambda x: int(x[1:]))
        return function(0, 0)

    def _operate(self, spelling: str, function: Callable[..., Any], *operands: Any) -> Any:
        source = spelling.format(*map(self._spell, operands))
        if source not in self._results:
            with self._paused():
                value = function(*[x._value if type(x) is Symbol else x for x in operands])
            self._results[source] = self._stand_in(source, value, "." not in spelling)
        return self._results[source]

    def call(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], is_pure: bool = True
    ) -> Any:
        speller = _Speller(self)
        spelled = [*map(speller, args), *(f"{name}={speller(x)}" for name, x in kwargs.items())]
        if is_pure and not speller.has_symbols and type(function) is not Symbol:
            with self._paused():
                return function(*args, **kwargs)
        source = f"{self._spell(function)}({', '.join(spelled)})"
        if not (is_pure and source in self._results):
            with self._paused():
                value = eval(source, self._constants, dict(self._values))
            self._results[source] = self._stand_in(source, value)
        return self._results[source]

    def pin(self, number: Any) -> Any:
        if type(number) is not Symbol:
            return number
        if not isinstance(number._value, Number | range):
            refuse("an array or a pattern is read")
        self.require_equal(number, number._value)
        return number._value

    def require_equal(self, first: Any, second: Any) -> None:
        if first is not second and first != second:  # which is the guard
            refuse("a number is not equal to itself")

    def compare(self, number: Any) -> Any:
        value = number._value if type(number) is Symbol else number
        if type(first := self._compared.setdefault(value, number)) is Symbol or value is not number:
            self.require_equal(number, first)
        return value

    def finish(self, result: Any) -> Callable[..., Any]:
        """A function of the parameters that gives the result, or None if a guard fails."""
        identities = [x for x in self._objects.values() if is_only_itself(x._value)]
        for distinct in (identities, self._compared.values()):
            self._guard(f"len({{{', '.join(map(self._spell, distinct))}}}) == {len(distinct)}")
        self._lines.append(f"return {_Speller(self)(result)}")
        if self.is_spoiled:
            refuse("a refusal was ignored")
        lines = filter(None, map(str, self._lines))
        source = "\n ".join([f"def replay({', '.join(self._parameters)}):", *lines])
        made: dict[str, Callable[..., Any]] = {}
        exec(source, self._constants, made)
        return made["replay"]

    def _stand_in(self, source: str, value: Any, has_known_type: bool = False) -> Any:
        """Numbers, arrays and other objects become symbols. What steers code is guarded."""
        if value is None or value is UNKNOWN or isinstance(value, bool | np.bool_ | str | np.dtype):
            self._guard(f"({source}) {'==' if type(value) is str else 'is'} {self._spell(value)}")
            return value
        if id(value) in self._objects:
            self._guard(f"({source}) is {self._objects[id(value)]._name}")
            return self._objects[id(value)]
        symbol = Symbol(self, name := f"v{len(self._values)}", value)
        self._values[name] = value
        self._lines.append(f"{name} = {source}")
        if not has_known_type:
            self._guard(f"type({name}) is {self.constant(type(value))}")
        if type(value) is int:
            self._lines.append(self._bounds.setdefault(name, Bounds(name)))
        if isinstance(value, tuple | list):
            self._guard(f"len({name}) == {len(value)}")
            items = [self._stand_in(f"{name}[{at}]", item) for at, item in enumerate(value)]
            return items if isinstance(value, list) else tuple.__new__(type(value), items)
        if isinstance(value, dict | set):
            refuse(f"no symbol can stand for a {type(value).__name__}")
        if not isinstance(value, Number | range):
            self._objects[id(value)] = symbol
        return symbol

    def _guard(self, condition: str) -> None:
        self._lines.append(f"if not {condition}: return")

    def _spell(self, thing: Any) -> str:
        if type(thing) is Symbol:
            recording_of(thing)
            return thing._name
        is_literal = thing is None or type(thing) in (int, bool)
        return repr(thing) if is_literal else self.constant(thing)

    def constant(self, thing: Any) -> str:
        name = self._constant_names.setdefault(id(thing), f"c{len(self._constant_names)}")
        self._constants[name] = thing
        return name

    @contextmanager
    def _paused(self) -> Iterator[None]:
        try:
            THREAD.recording = None
            yield
        except AttributeError:
            raise
        except BaseException:
            self.is_spoiled = True  # whoever catches this has learnt what no guard says
            raise
        finally:
            THREAD.recording = self


def _is_integer(operand: Any) -> bool:
    return type(operand._value if type(operand) is Symbol else operand) is int


@dataclass
class Bounds:
    """One guard, just after an integer is made, for all its comparisons with plain numbers."""

    name: str
    lowest: int | None = None
    highest: int | None = None

    def keep_side(self, value: int, number: int, compare: Callable[[int, int], bool]) -> None:
        """Narrow them to values that compare with the number as this one does."""
        outcome = compare(value, number)
        for edge in (number + 1, number):  # the outcome may change just below each
            if edge <= value and compare(edge - 1, number) != outcome:
                self.lowest = edge if self.lowest is None else max(self.lowest, edge)
            if edge > value and compare(edge, number) != outcome:
                self.highest = edge - 1 if self.highest is None else min(self.highest, edge - 1)

    def __str__(self) -> str:
        chain = [str(x) for x in (self.lowest, self.name, self.highest) if x is not None]
        return f"if not {' <= '.join(chain)}: return" if len(chain) > 1 else ""


class _Speller:
    """Gives an expression for a thing, with values in place of the symbols within it."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self.has_symbols = recording, False
        self._names: dict[int, tuple[str | None, Any]] = {}  # of the objects so far

    def __call__(self, thing: Any) -> str:
        return self._anew(thing) or self._recording._spell(thing)

    def _anew(self, thing: Any) -> str | None:
        """None for what every replay may share."""
        kind = type(thing)
        if kind is Symbol:
            self.has_symbols = True
            return self._recording._spell(thing)
        if kind is int or issubclass(kind, tuple(_SHARED)):
            return None
        if id(thing) in self._names:
            return self._names[id(thing)][0]
        make, parts = _taken_apart(thing)
        spelled = [self._anew(part) for part in parts]
        if not (any(spelled) or kind in (list, dict, deque)):
            self._names[id(thing)] = None, thing
            return None
        self._names[id(thing)] = (name := f"o{len(self._names)}"), thing
        pairs = zip(spelled, parts, strict=True)
        items = "".join(f"{source or self._recording._spell(part)}," for source, part in pairs)
        if kind in (tuple, list):
            return f"({name} := {f'({items})' if kind is tuple else f'[{items}]'})"
        return f"({name} := {self._recording.constant(make)}(({items})))"


def _taken_apart(thing: Any) -> tuple[Callable[[Any], Any], Sequence[Any]]:
    """How to make it from its parts, and those."""
    kind = type(thing)
    if kind is list:
        return list, thing
    if issubclass(kind, tuple):
        return functools.partial(tuple.__new__, kind), thing
    if kind is dict:
        return dict, list(thing.items())
    if kind is deque:
        return functools.partial(deque, maxlen=thing.maxlen), thing
    if kind is slice:
        return lambda bounds: slice(*bounds), (thing.start, thing.stop, thing.step)
    if kind is functools.partial:
        return _partial, (thing.func, thing.args, tuple(thing.keywords.items()))
    if kind is types.MethodType:
        return lambda parts: types.MethodType(*parts), (thing.__func__, thing.__self__)
    if kind is types.FunctionType:
        cells = tuple(cell.cell_contents for cell in thing.__closure__ or ())
        make = functools.partial(_function, thing.__code__, thing.__globals__)
        return make, (thing.__defaults__, thing.__kwdefaults__, cells)
    if issubclass(kind, tuple(_REMADE)):
        names = tuple(vars(thing) if hasattr(thing, "__dict__") else thing.__slots__)
        return functools.partial(_object, kind, names), [getattr(thing, name) for name in names]
    refuse(f"a {kind.__name__} may hold symbols")


def _partial(parts: Any) -> Callable[..., Any]:
    function, args, keywords = parts
    return functools.partial(function, *args, **dict(keywords))


def _function(code: types.CodeType, scope: dict[str, Any], parts: Any) -> Callable[..., Any]:
    defaults, named_defaults, cells = parts
    function = types.FunctionType(code, scope, None, defaults, tuple(map(types.CellType, cells)))
    function.__kwdefaults__ = named_defaults
    return function


def _object(kind: type, names: Sequence[str], fields: Sequence[Any]) -> Any:
    made: Any = object.__new__(kind)
    for name, field in zip(names, fields, strict=True):
        object.__setattr__(made, name, field)
    return made
