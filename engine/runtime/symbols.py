"""Stand-ins that note all that code does with a length, a pattern or a plan.

Code that is given symbols runs as it would on their values, and leaves a straight row of Python
statements. Whatever it learns about a value, by a comparison say, becomes a guard among them. So
for other values that pass the guards, the statements give just what the code would have.

What can't be noted raises, and spoils the recording. A symbol of a number or an array has no hash,
so that it never gets into a cache.
"""

import array
import dataclasses
import functools
import operator
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np

from argand.engine.runtime.dtypes import HostArray

if TYPE_CHECKING:
    from argand.engine.runtime.recording import Recording

P = ParamSpec("P")
T = TypeVar("T")


class _Thread(threading.local):
    recording: "Recording | None" = None


THREAD = _Thread()


class Unrecordable(Exception):
    """The work has to be done again, without symbols."""


def _operator(spelling: str, function: Callable[..., Any], neutral: int | None = None) -> Any:
    def method(left: Any, right: Any) -> Any:
        if type(right) is int and right == neutral and isinstance(left, int):
            return left
        recording = recording_of(left if type(left) is Symbol else right)
        return recording.operate(spelling, function, left, right)

    return method


def _reflected(method: Callable[[Any, Any], Any], commutes: bool = False) -> Any:
    return lambda self, other: (
        method(self, other) if commutes and type(other) is int else method(other, self)
    )


class Symbol:
    """It passes for its value's type. Only `type` and `is` tell them apart."""

    __slots__ = ("_name", "_recording", "_value")
    __array_ufunc__ = None

    def __init__(self, recording: "Recording", name: str, value: Any) -> None:
        self._recording, self._name, self._value = recording, name, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    __add__, __sub__ = _operator("{} + {}", operator.add, 0), _operator("{} - {}", operator.sub, 0)
    __mul__ = _operator("{} * {}", operator.mul, 1)
    __truediv__ = _operator("{} / {}", operator.truediv)
    __floordiv__ = _operator("{} // {}", operator.floordiv, 1)
    __mod__ = _operator("{} % {}", operator.mod)
    __lshift__ = _operator("{} << {}", operator.lshift)
    __rshift__ = _operator("{} >> {}", operator.rshift)
    __and__, __or__ = _operator("{} & {}", operator.and_), _operator("{} | {}", operator.or_)
    __radd__, __rmul__ = _reflected(__add__, True), _reflected(__mul__, True)
    __rsub__, __rtruediv__, __rfloordiv__ = map(_reflected, (__sub__, __truediv__, __floordiv__))
    __rmod__, __rlshift__ = map(_reflected, (__mod__, __lshift__))
    __rrshift__, __rand__, __ror__ = map(_reflected, (__rshift__, __and__, __or__))
    __lt__, __le__ = _operator("{} < {}", operator.lt), _operator("{} <= {}", operator.le)
    __gt__, __ge__ = _operator("{} > {}", operator.gt), _operator("{} >= {}", operator.ge)
    __eq__, __ne__ = _operator("{} == {}", operator.eq), _operator("{} != {}", operator.ne)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return recording_of(self).operate("abs({})", abs, self)

    def __bool__(self) -> bool:
        if isinstance(self._value, int):
            return bool(self != 0)
        if not any(hasattr(self._value, name) for name in ("__bool__", "__len__")):
            return True
        return bool(recording_of(self).operate("bool({})", bool, self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("ctypes", "data", "parts"):  # a cache asks all that it stores for the last
            refuse("an array's memory is read, or a symbol is kept")
        return recording_of(self).operate(f"{{}}.{name}", operator.attrgetter(name), self)

    def __getitem__(self, key: Any) -> Any:
        return recording_of(self).call(operator.getitem, (self, key), {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = recording_of(self).call(self, args, kwargs)
        return refuse("a method changes its object") if result is None else result

    def __hash__(self) -> int:
        if not is_only_itself(self._value):
            refuse("a symbol is hashed")
        return id(self)

    # Python wants true numbers and text from these.

    def __index__(self) -> int:
        return operator.index(_pin(self))

    def __int__(self) -> int:
        return int(_pin(self))

    def __float__(self) -> float:
        return float(_pin(self))

    def __len__(self) -> int:
        length: int = pinned(recording_of(self).operate("len({})", len, self))
        return length

    def __format__(self, style: str) -> str:
        return format(_pin(self), style)

    def __repr__(self) -> str:
        return repr(_pin(self))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("a symbol is given to NumPy, walked, rounded or raised to a power")

    __array__ = __iter__ = __round__ = __pow__ = __rpow__ = _refuse


def recording_of(symbol: Symbol) -> "Recording":
    """Nobody else may use a symbol: no other thread, and nothing that runs later."""
    if symbol._recording is not THREAD.recording:
        symbol._recording.is_spoiled = True
        raise Unrecordable("a symbol is used outside its recording")
    return symbol._recording


def _pin(symbol: Symbol) -> Any:
    return recording_of(symbol).pin(symbol)


def is_only_itself(value: object) -> bool:
    return type(value).__hash__ is object.__hash__


def is_symbol(thing: object) -> bool:
    return type(thing) is Symbol


def is_recording() -> bool:
    return THREAD.recording is not None


def refuse(reason: str) -> NoReturn:
    if THREAD.recording:
        THREAD.recording.is_spoiled = True
    raise Unrecordable(reason)


def recorded(function: Callable[P, T]) -> Callable[P, T]:
    """For a function whose result depends on its arguments alone, and is never changed.

    It is given values for symbols, and a recording notes the call instead of what it does.
    """

    @functools.wraps(function, updated=())
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if (recording := THREAD.recording) is None:
            return function(*args, **kwargs)
        result: T = recording.call(function, args, kwargs)
        return result

    return call


# A recording of `min` or `max` would serve only where the same argument wins.
least: Callable[..., int] = recorded(min)
most: Callable[..., int] = recorded(max)
# And one of `range` or `len` only for the very same numbers.
span: Callable[..., range] = recorded(range)
length_of = recorded(len)


def pinned(thing: T) -> T:
    """A number, or tuples of them, without symbols. The recording then serves for no others."""
    return thing if THREAD.recording is None else _mapped(thing, THREAD.recording.pin)


def as_key(thing: Hashable) -> Hashable:
    """For a dict that lasts no longer than the recording, and whose keys all come from here.

    The recording serves for as long as the same numbers in the keys are equal.
    """
    return thing if THREAD.recording is None else _mapped(thing, THREAD.recording.key)


def with_room(size: int) -> int:
    """A number that is no less, and no symbol. The recording serves for sizes near it."""
    if not is_symbol(size):
        return size
    room: int = cast(Symbol, size)._value * 3 // 2 + 1024
    if not room // 6 - 1024 <= size <= room:  # these are the guards
        refuse("a size is negative")
    return room


def packed(numbers: list[int]) -> HostArray:
    """As a new array of int64. A replay copies most of them in one go."""
    if THREAD.recording is None or Symbol not in map(type, numbers):
        return np.frombuffer(array.array("q", numbers), np.int64)
    symbols: dict[int, Any] = {at: x for at, x in enumerate(numbers) if is_symbol(x)}
    distinct = {x._name: x for x in symbols.values()}
    order = {name: at for at, name in enumerate(distinct)}
    plain = np.array([0 if at in symbols else x for at, x in enumerate(numbers)], np.int64)
    picks = np.array([order[x._name] for x in symbols.values()])
    return _filled(plain, np.array([*symbols]), picks, tuple(distinct.values()))


@recorded
def _filled(
    plain: HostArray, places: HostArray, picks: HostArray, numbers: tuple[int, ...]
) -> HostArray:
    filled = plain.copy()
    filled[places] = np.array(numbers, np.int64)[picks]
    return filled


def _mapped(thing: Any, change: Callable[[Any], Any]) -> Any:
    kind = type(thing)
    if kind in (int, range) or (kind is Symbol and not is_only_itself(thing._value)):
        return change(thing)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [_mapped(item, change) for item in thing])
    if kind is not Symbol and dataclasses.is_dataclass(kind) and not is_only_itself(thing):
        twin = object.__new__(kind)
        vars(twin).update({name: _mapped(item, change) for name, item in vars(thing).items()})
        return twin
    return thing
