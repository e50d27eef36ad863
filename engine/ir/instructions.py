"""What a program does, as data: calls of kernels and of Python, over symbolic buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from argand.engine.runtime.dtypes import Array, DType
from argand.engine.runtime.remaking import remade

Checkpoint: TypeAlias = Callable[[], None]  # raises to stop a run


@remade
class Buffer:
    """A flat array of a program, which is given a place later and starts with rubbish.

    It lives from its first mention to its last. So one that carries a value from pass to pass of a
    loop must also be mentioned outside the loop.
    """

    __slots__ = ("_base", "array", "dtype", "offset", "size")

    def __init__(self, size: int, dtype: DType) -> None:
        self.size, self.dtype = size, dtype
        self.array: Array = None  # of a constant
        self.offset = 0  # of a view, in bytes
        self._base: Buffer | None = None

    @classmethod
    def holding(cls, array: Array) -> Buffer:
        """A flat constant that is already on the device."""
        buffer = cls(array.size, array.dtype)
        buffer.array = array
        return buffer

    @property
    def base(self) -> Buffer:
        """What it is a view of, or else itself."""
        return self._base or self

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def is_at(self, other: Buffer) -> bool:
        return self.base is other.base and self.offset == other.offset

    def view(self, dtype: DType) -> Buffer:
        """The same bytes as another type."""
        return self._view(0, self.nbytes // dtype.itemsize, dtype)

    def part(self, start: int, size: int) -> Buffer:
        assert 0 <= start <= start + size <= self.size
        return self._view(start * self.dtype.itemsize, size, self.dtype)

    def _view(self, offset: int, size: int, dtype: DType) -> Buffer:
        if (size, dtype) == (self.size, self.dtype):
            return self
        view = Buffer(size, dtype)
        view._base, view.offset = self.base, self.offset + offset
        return view


@remade
@dataclass(eq=False, slots=True)
class Call:
    """One of the back end's kernels. An argument is an integer, a constant array or a Buffer.

    Its `tasks` are shared among threads. `work` is about how many bytes it could move in the time
    that it takes. If it reports a failed guard, the kernel from `careful` gets the same arguments.
    """

    kernel: Any
    args: Sequence[Any]
    tasks: int
    work: int = 0
    careful: Callable[[], Any] | None = None


@remade
@dataclass(eq=False, slots=True)
class HostCall:
    """`function(checkpoint, *arrays)`, in Python. The arrays are lent only for the call.

    It returns one item for each of `results`, and these buffers then stand for them, whatever their
    own sizes say. An item that no kernel reads may be any object. `holds` is what the function
    keeps alive, for the budget to count.
    """

    function: Callable[..., Any]
    args: Sequence[Buffer]
    results: Sequence[Buffer] = ()
    holds: Sequence[object] = ()


@remade
@dataclass(eq=False, slots=True)
class When:
    """Runs its body if `flag`, one bool, is true."""

    flag: Buffer
    body: Instructions


class Meter(NamedTuple):
    """How far a loop has come. `read` gives the steps done and their total, from some int64s."""

    buffers: Sequence[Buffer]
    read: Callable[..., tuple[int, int | None]]


@dataclass(eq=False, slots=True)
class Loop:
    """Runs its body for as long as `flag`, one bool, is true before it.

    A loop that is counted makes no more than its `passes`, and about that many.
    """

    flag: Buffer
    body: Instructions
    meter: Meter | None = None
    passes: int | None = None


Instruction: TypeAlias = Call | HostCall | When | Loop
Instructions: TypeAlias = "Instruction | Iterable[Instructions]"  # nested in any way


def one_by_one(instructions: Instructions) -> Iterator[Instruction]:
    if isinstance(instructions, Call | HostCall | When | Loop):
        yield instructions
    else:
        for item in instructions:
            yield from one_by_one(item)


def on_arrays(function: Callable[..., object], *args: Buffer) -> HostCall:
    """A step that NumPy or CuPy does: `function(*arrays)`, which writes into some of them."""
    return HostCall(lambda _, *arrays: function(*arrays), args)
