"""Source that makes an object again, with values in place of the symbols within it."""

import ctypes
import functools
import types
from collections import deque
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from argand.engine.runtime.symbols import Symbol, refuse

C = TypeVar("C", bound=type)

# An object of any other class might hide a symbol, or some state, and is refused.
_SHARED: set[type] = {
    *(Number, str, bytes, range, type, type(None), type(...), np.dtype, np.ndarray),
    *(types.ModuleType, types.BuiltinFunctionType, ctypes.CFUNCTYPE(None).__mro__[1]),
}
_REMADE: set[type] = set()


def shared(kind: C) -> C:
    """Marks a class of which every replay may use the same objects."""
    _SHARED.add(kind)
    return kind


def remade(kind: C) -> C:
    """Marks a class whose objects a replay makes anew, field by field, if they hold symbols."""
    _REMADE.add(kind)
    return kind


class Remaker:
    """`name` gives the source for a symbol or a constant. What occurs twice is made once."""

    def __init__(self, name: Callable[[Any], str]) -> None:
        self._name, self.has_symbols = name, False
        self._met: dict[int, tuple[str | None, Any]] = {}

    def source(self, thing: Any) -> str:
        return self._anew(thing) or self._name(thing)

    def _anew(self, thing: Any) -> str | None:
        """None for what every replay may share."""
        kind = type(thing)
        if kind is Symbol:
            self.has_symbols = True
            return self._name(thing)
        if kind is int or issubclass(kind, tuple(_SHARED)):
            return None
        if id(thing) in self._met:
            return self._met[id(thing)][0]
        make, parts = _taken_apart(thing)
        sources = [self._anew(part) for part in parts]
        if not (any(sources) or kind in (list, dict, deque)):
            self._met[id(thing)] = None, thing
            return None
        self._met[id(thing)] = (name := f"o{len(self._met)}"), thing
        items = "".join(f"{x or self._name(part)}," for x, part in zip(sources, parts, strict=True))
        if kind in (list, tuple):
            return f"({name} := [{items}])" if kind is list else f"({name} := ({items}))"
        return f"({name} := {self._name(make)}(({items})))"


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
