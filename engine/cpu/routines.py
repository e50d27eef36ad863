"""Kernels that are written as plain Python functions, for loops that no array op expresses.

A routine may use `for`, `while`, `if`, `break`, `continue`, `return`, arithmetic, `min`, `max`,
`abs`, `array[i]` and `array[start:]`, and call other routines. Any other function that it calls is
run while the code is written, and is given registers. Indices are not checked, and a name that is
assigned only once can't be used outside its block.

Integers, floats, flat arrays and named tuples of them are passed at run time. Any other argument,
such as a bool, is a setting for which the routine is compiled, and its `repr` must tell all of it.
"""

import array
import ast
import ctypes
import functools
import inspect
import struct
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from argand.engine.cpu.assembler import DOUBLE, I8, I64, PTR, Code, Pointer, Register, Type, type_of
from argand.engine.cpu.expressions import Slot
from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.translation import Source, Translation
from argand.engine.cpu.written import written
from argand.engine.ir.instructions import Buffer, Call
from argand.engine.runtime.forks import computed_once
from argand.engine.runtime.symbols import recorded

P = ParamSpec("P")
T = TypeVar("T")

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Passed(NamedTuple):
    """The kind of an argument that is passed at run time."""

    type: Type
    is_array: bool = False


class _Record(NamedTuple):
    make: Any
    fields: tuple[Hashable, ...]


class Routine(Generic[P, T]):
    def __init__(self, function: Callable[P, T], is_inlined: bool = False) -> None:
        self._function, self._is_inlined = function, is_inlined
        self._text = _text_of(sys.modules[function.__module__])  # now, before an upgrade changes it
        self._kernels: dict[Hashable, MachineCode] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs on this thread, without the GIL. It may return an integer."""
        kernel, passed = self._kernel(args)
        words = [address_of(x) if isinstance(x, np.ndarray) else x for x in passed]
        frame = array.array("q", [0, 0, 1, 1, *words])
        _ENTRY(kernel.address)(frame.buffer_info()[0])
        result: Any = frame[1]
        return result  # type: ignore[no-any-return]

    def call(self, tasks: int, work: int, *args: Any) -> Call:
        """For a tape, whose threads share the routine's loop over `tasks()`."""
        return Call(*self._kernel(args), tasks, work)

    def write_call(self, code: Code, args: list[Any]) -> Any:
        if self._is_inlined:
            return Translation(code, self._source, args).result()
        passed: list[Any] = []
        kinds = tuple(_kind(arg, passed, code) for arg in args)

        def write(inner: Code, parameters: list[Register]) -> Any:
            given = iter(parameters)
            args = [_rebuilt(kind, given) for kind in kinds]
            return Translation(inner, self._source, args).result()

        return code.call_own((self, kinds), write, passed)

    def _kernel(self, args: tuple[Any, ...]) -> tuple[MachineCode, list[Any]]:
        passed: list[Any] = []
        kinds = tuple([_kind(arg, passed) for arg in args])
        if (kernel := self._kernels.get(kinds)) is None:
            kernel = self._kernels[kinds] = MachineCode(self._code(kinds, len(passed)))
        return kernel, passed

    def _code(self, kinds: tuple[Hashable, ...], count: int) -> Code:
        def write() -> Code:
            code = Code()
            words = iter([code.integer() for _ in range(count)])
            result = Translation(code, self._source, [_rebuilt(x, words) for x in kinds]).result()
            if result is not None:
                code.status.store(
                    result if isinstance(result, Register) else code.constant(I64, result)
                )
            return code

        recipe = f"{self._function.__module__}.{self._function.__name__}{kinds}"
        is_spelt_out = recipe.startswith("argand.engine.") and " at 0x" not in recipe
        return written(recipe, write) if is_spelt_out else write()

    @computed_once
    def _source(self) -> Source:
        function = self._function
        tree = _functions_in(self._text)[function.__name__]
        return Source.of(tree, function.__globals__)


def routine(function: Callable[P, T]) -> Routine[P, T]:
    return Routine(function)


def inlined(function: Callable[P, T]) -> Routine[P, T]:
    """A routine that is written out wherever it is called."""
    return Routine(function, is_inlined=True)


@recorded
def address_of(array: object) -> int:
    """NumPy's ABI puts it right after the header, and asking NumPy takes ten times as long."""
    return ctypes.c_int64.from_address(id(array) + object.__basicsize__).value


@functools.cache
def _text_of(module: Any) -> str:
    return inspect.getsource(module)


@functools.cache
def _functions_in(text: str) -> dict[str, ast.FunctionDef]:
    body = ast.parse(text).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def _kind(arg: Any, passed: list[Any], caller: Code | None = None) -> Hashable:
    """What the code depends on. The rest of the argument is added to `passed`."""
    if isinstance(arg, (np.ndarray, Buffer)):
        assert isinstance(arg, Buffer) or arg.flags.c_contiguous
        passed.append(arg)
        return _array_kind(arg.dtype)
    arg = arg.get() if isinstance(arg, Slot) else arg
    if isinstance(arg, (Register, Pointer)):
        passed.append(arg.address if isinstance(arg, Pointer) else arg)
        return _Passed(arg.type, isinstance(arg, Pointer))
    if isinstance(arg, float):
        bits = struct.unpack("q", struct.pack("d", arg))[0]
        passed.append(caller.constant(DOUBLE, arg) if caller else bits)
        return _Passed(DOUBLE)
    if isinstance(arg, (int, np.integer)) and not isinstance(arg, bool):
        passed.append(caller.constant(I64, int(arg)) if caller else int(arg))
        return _Passed(I64)
    if isinstance(arg, tuple):
        make = getattr(type(arg), "_make", tuple)
        return _Record(make, tuple([_kind(field, passed, caller) for field in arg]))
    setting: Hashable = arg
    return setting


@functools.cache
def _array_kind(dtype: Any) -> _Passed:
    """A complex number is a vector of its two parts."""
    element = I8 if dtype.kind == "b" else type_of(dtype, 2 if dtype.kind == "c" else 0)
    return _Passed(element, is_array=True)


def _rebuilt(kind: Hashable, passed: Iterator[Register]) -> Any:
    if isinstance(kind, _Record):
        return kind.make([_rebuilt(field, passed) for field in kind.fields])
    if not isinstance(kind, _Passed):
        return kind
    if kind.is_array:
        return Pointer(next(passed).cast("inttoptr", PTR), kind.type)
    return next(passed).cast("bitcast", kind.type)
