"""Writes down what is done with symbols, as the source of one function."""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from numbers import Number
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from argand.engine.runtime.remaking import Remaker
from argand.engine.runtime.spec import UNKNOWN
from argand.engine.runtime.symbols import THREAD, Symbol, is_only_itself, recording_of, refuse

T = TypeVar("T")

COMPARISONS = {operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge}


@dataclass
class _Bounds:
    """One guard, just after an integer is made, for all its comparisons with plain numbers."""

    name: str
    lowest: int | None = None
    highest: int | None = None

    def narrow(self, value: int, compare: Callable[[int, int], bool], number: int) -> None:
        """To the values about this one that compare with the number as it does."""
        outcome = compare(value, number)
        for edge in (number, number + 1):  # the outcome may change just below each
            if edge <= value and compare(edge - 1, number) != outcome:
                self.lowest = edge if self.lowest is None else max(self.lowest, edge)
            if edge > value and compare(edge, number) != outcome:
                self.highest = edge - 1 if self.highest is None else min(self.highest, edge - 1)

    def __str__(self) -> str:
        chain = [str(x) for x in (self.lowest, self.name, self.highest) if x is not None]
        return f"if not {' <= '.join(chain)}: return" if len(chain) > 1 else ""


class Recording:
    """In its source, v0, v1 and so on are symbols' values, and c0, c1 and so on constants."""

    def __init__(self) -> None:
        self.is_spoiled = False
        self._lines: list[str | _Bounds] = []
        self._bounds: dict[str, _Bounds] = {}  # of each integer
        self._values: dict[str, Any] = {}  # of symbols, by name
        self._constants: dict[str, Any] = {}
        self._constant_names: dict[int, str] = {}
        self._results: dict[str, Any] = {}  # of the expressions so far
        self._objects: dict[int, Symbol] = {}  # by their values' ids
        self._keys: dict[Any, Any] = {}  # a number or symbol for each value that is in a key

    def record(self, work: Callable[..., Any], *args: Any) -> Callable[..., Any]:
        """A function that gives what `work` would, or None if a guard fails."""
        names = [f"a{at}" for at in range(len(args))]
        try:
            THREAD.recording = self
            result = work(*map(self._stand_in, names, args))
            self._guard_distinct([x for x in self._objects.values() if is_only_itself(x._value)])
            self._guard_distinct(self._keys.values())
            self._lines.append(f"return {Remaker(self._name).source(result)}")
        finally:
            THREAD.recording = None
        if self.is_spoiled:
            refuse("a refusal was ignored")
        lines = [f"def replay({', '.join(names)}):", *filter(None, map(str, self._lines))]
        made: dict[str, Callable[..., Any]] = {}
        exec(_compiled("\n ".join(lines), "exec"), self._constants, made)
        return made["replay"]

    def operate(self, spelling: str, function: Callable[..., Any], *operands: Any) -> Any:
        """The result of an operator, whose source has a {} for each operand."""
        values = [x._value if type(x) is Symbol else x for x in operands]
        if function in COMPARISONS and type(values[0]) is type(values[1]) is int:
            if self._settle(function, *operands):
                return function(*values)
        elif not all(type(x) in (Symbol, int) or isinstance(x, Number | range) for x in operands):
            if any(type(x) is not Symbol and hasattr(x, "strides") for x in operands):
                refuse("a symbol meets an array")
            return NotImplemented
        source = spelling.format(*map(self._name, operands))
        if source not in self._results:
            value = self._unrecorded(function, *values)
            self._results[source] = self._stand_in(source, value, "." not in spelling)
        return self._results[source]

    def _settle(self, compare: Callable[[int, int], bool], left: Symbol, right: Any) -> bool:
        """Guard a comparison of integers with no statement of its own, if that can be done."""
        if type(right) is int:
            self._bounds[self._name(left)].narrow(left._value, compare, right)
        elif (names := (self._name(left), self._name(right)))[0] != names[1]:
            if left._value != right._value:
                return False
            self._guard(" == ".join(names))
            left._name = right._name = min(names, key=lambda name: int(name[1:]))
        return True

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        remaker = Remaker(self._name)
        given = [remaker.source(arg) for arg in args]
        given += [f"{name}={remaker.source(arg)}" for name, arg in kwargs.items()]
        if not remaker.has_symbols and type(function) is not Symbol:
            return self._unrecorded(lambda: function(*args, **kwargs))
        source = f"{self._name(function)}({', '.join(given)})"
        if source not in self._results:
            code = _compiled(source, "eval")
            value = self._unrecorded(eval, code, self._constants, self._values.copy())
            self._results[source] = self._stand_in(source, value)
        result = self._results[source]
        return result.copy() if type(result) is list else result

    def pin(self, number: Any) -> Any:
        """Its value, which is then the only one that passes."""
        if type(number) is not Symbol:
            return number
        if not isinstance(number._value, Number | range):
            refuse("an array or a pattern is read")
        require_equal(number, number._value)
        return number._value

    def key(self, number: Any) -> Any:
        """Its value, which may change but must equal just the other keys that it does now."""
        value = number._value if type(number) is Symbol else number
        require_equal(number, self._keys.setdefault(value, number))
        return value

    def _stand_in(self, source: str, value: Any, has_known_type: bool = False) -> Any:
        """Numbers, arrays and other objects become symbols. What steers code is guarded."""
        if value is None or value is UNKNOWN or isinstance(value, bool | np.bool_ | str | np.dtype):
            self._guard(f"({source}) {'==' if type(value) is str else 'is'} {self._name(value)}")
            return value
        if id(value) in self._objects:
            self._guard(f"({source}) is {self._objects[id(value)]._name}")
            return self._objects[id(value)]
        symbol = Symbol(self, name := f"v{len(self._values)}", value)
        self._values[name] = value
        self._lines.append(f"{name} = {source}")
        if not has_known_type:
            self._guard(f"type({name}) is {self._name(type(value))}")
        if type(value) is int:
            self._lines.append(self._bounds.setdefault(name, _Bounds(name)))
        elif isinstance(value, tuple | list):
            self._guard(f"len({name}) == {len(value)}")
            items = [self._stand_in(f"{name}[{at}]", item) for at, item in enumerate(value)]
            return items if isinstance(value, list) else tuple.__new__(type(value), items)
        elif isinstance(value, dict | set):
            refuse(f"no symbol can stand for a {type(value).__name__}")
        elif not isinstance(value, Number | range):
            self._objects[id(value)] = symbol
        return symbol

    def _guard(self, condition: str) -> None:
        self._lines.append(f"if not {condition}: return")

    def _guard_distinct(self, things: Collection[Any]) -> None:
        self._guard(f"len({{{', '.join(map(self._name, things))}}}) == {len(things)}")

    def _name(self, thing: Any) -> str:
        if type(thing) is Symbol:
            recording_of(thing)
            return thing._name
        if thing is None or type(thing) in (int, bool):
            return repr(thing)
        name = self._constant_names.setdefault(id(thing), f"c{len(self._constant_names)}")
        self._constants[name] = thing
        return name

    def _unrecorded(self, function: Callable[..., T], *args: Any) -> T:
        try:
            THREAD.recording = None
            return function(*args)
        except Exception as error:
            # Whoever catches this has learnt what no guard says, unless that is only about a type.
            self.is_spoiled |= not isinstance(error, AttributeError)
            raise
        finally:
            THREAD.recording = self


def require_equal(first: Any, second: Any) -> None:
    if first is not second and first != second:  # which is the guard
        refuse("a number is not equal to itself")


def _compiled(source: str, mode: str) -> CodeType:
    """If Ctrl-C passes through the `eval` of a text, Python later exits as if nobody caught it."""
    code: CodeType = compile(source, "<recording>", mode)
    return code
