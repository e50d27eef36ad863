"""Python functions of tensors, traced again only when they could give another graph."""

import copy
import functools
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from argand.calls.captures import Captures
from argand.calls.pickling import portable
from argand.calls.residents import StandInError
from argand.calls.resizing import Resizer
from argand.calls.signatures import Signature, Static, arrange, read_arguments
from argand.calls.traces import Operand, Trace
from argand.engine.runtime.forks import reset_after_fork
from argand.engine.runtime.spec import Spec
from argand.engine.runtime.symbols import is_recording, refuse
from argand.engine.tensors.graph import Tensor, as_tensor
from argand.engine.tensors.interop import to_value
from argand.engine.tensors.value import Value, weak_scalar

if TYPE_CHECKING:
    from argand.calls.runner import Runner

T = TypeVar("T")

MAX_TRACES = 1024
MAX_TRACES_OF_OBJECTS = 32  # such arguments may be new on each call, and a trace keeps them alive
_INTEGER = weak_scalar(0).spec
_NO_CALL: tuple[list[Spec | None], None] = ([], None)
# An array is not copied, since the call ends before it can change.
_borrow = functools.partial(to_value, copy=False)
_PLAIN_DATA: dict[type, Callable[[Any], Value]] = {
    **dict.fromkeys([np.ndarray, np.float32, np.float64, np.complex64, np.complex128], _borrow),
    **dict.fromkeys([float, complex], weak_scalar),
}


class Function:
    """What `client.function(fn)` returns. Call it as `fn`, but with data instead of tensors."""

    _latest: tuple[list[Spec | None], Trace | None]  # the last call that went the short way

    def __init__(self, client: "Runner", fn: Callable[..., Any]) -> None:
        self.__setstate__((client, fn))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if not kwargs:  # the short way, for plain data and tensors that hold theirs
                signature: list[Spec | None] = [None]
                operands: list[Operand] = []
                for arg in args:
                    if type(arg) is not Tensor:
                        if not (take := _PLAIN_DATA.get(type(arg))):
                            break
                        arg = take(arg)
                    elif arg.source is None:
                        break
                    signature.append(arg.spec)
                    operands.append(arg)
                else:
                    latest, trace = self._latest
                    if signature != latest:  # which is quicker than hashing it
                        trace = self._traces.get(tuple(signature))
                        self._latest = (signature, trace) if trace else _NO_CALL
                    if trace is not None and trace.captures.unchanged():
                        return trace.run(operands)
            trace, operands = self.trace(args, kwargs, self._operand)
            return trace.run(operands)
        except StandInError:
            pass  # another function is being traced, and this call becomes part of it
        return self.expand(*args, **kwargs)

    def keep(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function, and leave its results resident."""
        trace, operands = self.trace(args, kwargs, self._operand)
        return trace.keep(operands)

    def expand(self, /, *args: Any, **kwargs: Any) -> Any:
        """The results as lazy tensors, to use in a larger graph. It shares the calls' traces."""
        trace, operands = self.trace(args, kwargs, as_tensor)
        return trace.structure.rebuild(trace.expand(operands))

    def trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], take: Callable[[Any], T]
    ) -> tuple[Trace, list[T]]:
        """The trace for a call, and the operands that `take` makes of the call's data.

        A Python int is data, so that a new one needs no new trace. But where a tensor would not
        behave as the int does, the function is traced again with the int itself.
        """
        signature, operands = read_arguments(args, kwargs, take, False)
        if is_recording():  # its lengths are symbols, which can't be looked up
            trace = self._trace_anew(_INTEGER in signature, signature)
            return trace or refuse("the function needs its integers"), operands
        trace = self._traces.get(signature)
        if trace is not None and trace.captures.unchanged():
            return trace, operands
        with self._lock:
            if signature not in self._needs_integers:
                if trace := self._find(signature, signature, _INTEGER in signature):
                    return trace, operands
                if len(self._needs_integers) >= MAX_TRACES:
                    self._needs_integers.pop()
                self._needs_integers.add(signature)
            signature, operands = read_arguments(args, kwargs, take, True)
            trace = self._find((int, signature), signature, False)
            assert trace is not None
            return trace, operands

    def _operand(self, data: Any) -> Operand:
        if isinstance(data, Tensor):
            return self.client.keep(data) if data.call else data
        return (
            weak_scalar(data) if type(data) is int else _PLAIN_DATA.get(type(data), _borrow)(data)
        )

    def _find(self, key: Hashable, signature: Signature, tries_integers: bool) -> Trace | None:
        trace = self._traces.get(key)
        if trace is not None and trace.captures.unchanged():
            return trace
        tracer = functools.partial(self._trace_anew, tries_integers)
        if trace := self._resizer.trace(signature, key is signature, tracer):
            self._remember(key, trace)
        return trace

    def _trace_anew(self, tries_integers: bool, signature: Signature) -> Trace | None:
        statics = [entry.value for entry in signature if isinstance(entry, Static)]
        captures = Captures(self.fn, *statics)
        if tries_integers and captures.tests_types:
            return None
        stand_ins = [
            (_Integer if tries_integers and spec == _INTEGER else Tensor)(spec)
            for spec in signature
            if isinstance(spec, Spec)
        ]
        args, kwargs = arrange(signature, stand_ins)
        try:
            returned = self.fn(*args, **kwargs)
            was_key = any(isinstance(x, _Integer) and x.was_hashed for x in stand_ins)
            trace = Trace(self.client, signature, captures, stand_ins, returned)
        except Exception:
            if tries_integers:
                return None
            raise
        if tries_integers and (was_key or any(map(_is_integer_arithmetic, trace.tensors))):
            return None
        return trace

    def _remember(self, key: Hashable, trace: Trace) -> None:
        traces = self._traces
        if traces and not next(reversed(traces.values())).captures.unchanged():
            traces.clear()  # the others are likely out of date too, and hold the old state
            self._resizer = Resizer()
        traces.pop(key, None)
        if _has_objects(trace):
            others = [known for known, other in traces.items() if _has_objects(other)]
            if len(others) >= MAX_TRACES_OF_OBJECTS:
                del traces[others[0]]
        if len(traces) >= MAX_TRACES:
            del traces[next(iter(traces))]
        traces[key], self._latest = trace, _NO_CALL

    def __getstate__(self) -> tuple["Runner", Any]:
        return self.client, portable(self.fn)

    def __setstate__(self, state: tuple["Runner", Callable[..., Any]]) -> None:
        self.client, self.fn = state
        functools.update_wrapper(self, self.fn, updated=())
        self._traces: dict[Hashable, Trace] = {}
        self._latest = _NO_CALL
        self._resizer = Resizer()
        self._needs_integers: set[Signature] = set()
        self._lock = threading.RLock()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def __copy__(self) -> "Function":
        return Function(self.client, self.fn)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Function":
        twin = memo[id(self)] = object.__new__(Function)  # a method's object may hold this
        twin.__setstate__((self.client, copy.deepcopy(self.fn, memo)))
        return twin


class _Integer(Tensor):
    """Stands in for a Python int. As a key of a set or dict it would silently match nothing."""

    was_hashed = False

    def __hash__(self) -> int:
        self.was_hashed = True
        return object.__hash__(self)


def _is_integer_arithmetic(tensor: Tensor) -> bool:
    """Whether Python would have computed it exactly, where int64 may wrap."""
    if not tensor.call or tensor.call.op == "copy" or tensor.dtype.kind in "fc":
        return False
    specs = [arg.spec for arg in tensor.args]
    return _INTEGER in specs and all(spec.weak for spec in specs)


def _has_objects(trace: Trace) -> bool:
    return any(isinstance(entry, Static) and not entry.is_simple for entry in trace.signature)
