"""Writes LLVM IR from Python: registers with operators, loops, and a kernel's arguments."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.runtime.dtypes import DType


class Type(NamedTuple):
    element: str
    lanes: int = 0  # 0 is a scalar

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def bits(self) -> int:
        """Of one element."""
        return {"float": 32, "double": 64, "ptr": 64}.get(self.element) or int(self.element[1:])

    @property
    def mangled(self) -> str:
        return f"{f'v{self.lanes}' if self.lanes else ''}{'if'[self.is_float]}{self.bits}"

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)


I1, I8, I32, I64, PTR, DOUBLE = map(Type, ["i1", "i8", "i32", "i64", "ptr", "double"])


def type_of(dtype: DType, lanes: int = 0) -> Type:
    """Of a real type, or of one part of a complex one."""
    if dtype.kind in "fc":
        return Type("float" if dtype.char in "fF" else "double", lanes)
    return Type("i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}", lanes)


def _arithmetic(op: str) -> Callable[[Register, Operand], Register]:
    def method(self: Register, other: Operand) -> Register:
        prefix = "f" if self.type.is_float else ""
        return self.code.emit(self.type, f"{prefix}{op} {self}, {self.like(other).name}")

    return method


def _comparison(integers: str, floats: str) -> Callable[[Register, Operand], Register]:
    def method(self: Register, other: Operand) -> Register:
        return self.compare(f"fcmp {floats}" if self.type.is_float else f"icmp {integers}", other)

    return method


class Register:
    def __init__(self, code: Code, type: Type, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __and__, __or__ = _arithmetic("and"), _arithmetic("or")
    __xor__, __lshift__, __rshift__ = _arithmetic("xor"), _arithmetic("shl"), _arithmetic("ashr")
    __truediv__, __floordiv__, __mod__ = (
        _arithmetic("div"),
        _arithmetic("sdiv"),
        _arithmetic("srem"),
    )
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Register:
        return (
            self.code.emit(self.type, f"fneg {self}") if self.type.is_float else self.like(0) - self
        )

    def __invert__(self) -> Register:
        return self ^ -1

    def compare(self, predicate: str, other: Operand) -> Register:
        truth = I1.times(self.type.lanes)
        return self.code.emit(truth, f"{predicate} {self}, {self.like(other).name}")

    def within(self, start: Register, stop: Register) -> Register:
        return (self - start).compare("icmp ult", stop - start)

    def like(self, other: Operand) -> Register:
        return other if isinstance(other, Register) else self.code.constant(self.type, other)

    def choose(self, yes: Register, no: Operand) -> Register:
        return self.code.emit(yes.type, f"select {self}, {yes}, {yes.like(no)}, !unpredictable !1")

    def at_most(self, other: Operand) -> Register:
        return (self < other).choose(self, other)

    def at_least(self, other: Operand) -> Register:
        return (self > other).choose(self, other)

    def cast(self, op: str, type: Type) -> Register:
        return self if type == self.type else self.code.emit(type, f"{op} {self} to {type}")

    def multiply_add(self, factor: Register, addend: Register) -> Register:
        if not self.type.is_float:
            return self * factor + addend
        return self.code.call(f"llvm.fmuladd.{self.type.mangled}", self.type, self, factor, addend)

    def lane(self, number: int) -> Register:
        return self.code.emit(Type(self.type.element), f"extractelement {self}, i32 {number}")

    def pick(self, lanes: Sequence[int], other: Register | None = None) -> Register:
        """These lanes of this vector followed by `other`."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        second = other or f"{self.type} poison"
        return self.code.emit(
            self.type.times(len(lanes)), f"shufflevector {self}, {second}, {mask}"
        )

    def splat(self, lanes: int) -> Register:
        one = self.type.times(1)
        return self.code.emit(one, f"insertelement {one} poison, {self}, i32 0").pick([0] * lanes)

    def fold(self, lanes: int) -> Register:
        """Adds the halves of a vector, again and again, until `lanes` are left."""
        half = self.type.lanes // 2
        if half < lanes:
            return self
        return (self.pick(range(half)) + self.pick(range(half, 2 * half))).fold(lanes)


Operand: TypeAlias = Register | int | float


class Pointer(NamedTuple):
    """To an array of scalars of one type."""

    address: Register
    type: Type

    def at(self, offset: Register | int) -> Pointer:
        code = self.address.code
        step = offset if isinstance(offset, Register) else code.constant(I64, offset)
        moved = code.emit(PTR, f"getelementptr {self.type}, {self.address}, {step}")
        return Pointer(moved, self.type)

    def load(self, lanes: int = 0) -> Register:
        type = self.type.times(lanes)
        return self.address.code.emit(type, f"load {type}, {self.address}, align 1")

    def store(self, value: Register) -> None:
        self.address.code.line(f"store {value}, {self.address}, align 1")

    def acquire(self) -> Register:
        """Load, and see all that was written before the `release` or `update` of this value."""
        return self.address.code.emit(
            self.type,
            f"load atomic {self.type}, {self.address} acquire, align {self.type.bits // 8}",
        )

    def release(self, value: Register) -> None:
        value.code.line(
            f"store atomic {value}, {self.address} release, align {self.type.bits // 8}"
        )

    def update(self, op: str, operand: Operand) -> Register:
        """An atomic "add", "xchg", "max" and so on. Gives what was there before."""
        code = self.address.code
        value = operand if isinstance(operand, Register) else code.constant(self.type, operand)
        return code.emit(self.type, f"atomicrmw {op} {self.address}, {value} acq_rel")

    def replace(self, old: Register, new: Register) -> Register:
        """Atomically, if it still holds `old`. Gives whether it did."""
        code = self.address.code
        both = code.emit(I1, f"cmpxchg {self.address}, {old}, {new} acq_rel acquire")
        return code.emit(I1, f"extractvalue {{{old.type}, i1}} {both.name}, 1")

    def position(self, offset: Register | int) -> Register:
        """An element of an index, as i64."""
        return self.at(offset).load().cast("sext", I64)


class Variable:
    def __init__(self, initial: Register) -> None:
        self.type, self.code = initial.type, initial.code
        self.address = self.code.stack(initial.type)
        self.set(initial)

    def get(self) -> Register:
        return self.code.emit(self.type, f"load {self.type}, {self.address}")

    def set(self, value: Register) -> None:
        self.code.line(f"store {value}, {self.address}")


class Code:
    """The function `void kernel(i64* frame)`, which several threads may run on one frame.

    The frame starts with the next task to claim, a status that the kernel may set, the task at
    which this call ends, and the number of tasks in all. The arguments follow, in the order in
    which `integer` and `array` are called.
    """

    def __init__(self) -> None:
        self.externals: dict[str, str] = {}
        self._functions: dict[Hashable, tuple[str, Type | None, str]] = {}  # name, result, IR
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self.frame = Pointer(Register(self, PTR, "%frame"), I64)
        self._arguments = 3
        self.status = self.frame.at(1)
        self.may_fail = False
        self.result: Register | None = None  # for Python, if that calls it
        self.task_count = self.integer()

    def integer(self) -> Register:
        self._arguments += 1
        return self.frame.at(self._arguments - 1).load()

    def array(self, type: Type) -> Pointer:
        return Pointer(self.integer().cast("inttoptr", PTR), type)

    def fail(self) -> None:
        self.status.store(self.constant(I64, 1))
        self.may_fail = True

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Register:
        register = Register(self, type, f"%{self._name()}")
        self._lines.append(f"{register.name} = {text}")
        return register

    def constant(self, type: Type, number: float | Sequence[float]) -> Register:
        """A number in every lane, or one for each."""

        def spell(x: float) -> str:
            if type.element == "float":  # it is spelt as a double, which must be exact
                with np.errstate(over="ignore"):
                    x = float(np.float32(x))
            return f"0x{struct.pack('>d', x).hex()}" if type.is_float else str(int(x))

        if isinstance(number, Sequence):
            text = f"<{', '.join(f'{type.element} {spell(x)}' for x in number)}>"
        else:
            text = f"splat ({type.element} {spell(number)})" if type.lanes else spell(number)
        return Register(self, type, text)

    def call(self, function: str, type: Type | None, *args: Register) -> Register:
        signature = ", ".join(str(arg.type) for arg in args)
        self.externals[function] = f"declare {type or 'void'} @{function}({signature}) nounwind"
        text = f"call {type or 'void'} @{function}({', '.join(map(str, args))})"
        if type is None:
            self.line(text)
            return self.constant(I1, 0)
        return self.emit(type, text)

    def call_own(
        self,
        key: Hashable,
        write: Callable[[Code, list[Register]], Register | None],
        args: Sequence[Register],
    ) -> Register | None:
        """Call a function beside the kernel, which `write` makes once for each `key`."""
        if key not in self._functions:
            inner = Code()
            inner.externals, inner._functions, inner._lines = self.externals, self._functions, []
            parameters = [Register(inner, arg.type, f"%p{at}") for at, arg in enumerate(args)]
            result = write(inner, parameters)
            name, type = f"f{len(self._functions)}", result.type if result else None
            head = f"internal {type or 'void'} @{name}({', '.join(map(str, parameters))})"
            self._functions[key] = name, type, inner._definition(head, str(result or "void"))
        name, type, _ = self._functions[key]
        text = f"call {type or 'void'} @{name}({', '.join(map(str, args))})"
        if type:
            return self.emit(type, text)
        self.line(text)
        return None

    def label(self) -> str:
        return self._name()

    def mark(self, label: str) -> None:
        self.line(f"br label %{label}\n{label}:")

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}\n{self._name()}:")

    def stack(self, type: Type, count: int = 1) -> Register:
        register = Register(self, PTR, f"%{self._name()}")
        self._allocations.append(
            f"{register.name} = alloca {type}{f', i64 {count}' * (count > 1)}, align 64"
        )
        return register

    @contextmanager
    def tasks(self) -> Iterator[Register]:
        """A loop over the tasks that this thread gets to first. They are begun in order."""
        end = self.frame.position(2)
        with self.repeat() as leave_unless:
            task = self.frame.update("add", 1)
            leave_unless(task < end)
            yield task

    @contextmanager
    def loop(self, start: Register | int, stop: Register, step: int = 1) -> Iterator[Register]:
        counter = Variable(stop.like(start))
        with self.repeat() as leave_unless:
            current = counter.get()
            leave_unless(current < stop)
            yield current
            counter.set(current + step)

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        end = self._name()
        self._branch(condition, end)
        yield
        self.line(f"br label %{end}\n{end}:")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Register], None]]:
        """An endless loop, and the function that leaves it unless a condition holds."""
        top, end = self._name(), self._name()
        self.line(f"br label %{top}\n{top}:")
        yield lambda condition: self._branch(condition, end)
        self.line(f"br label %{top}\n{end}:")

    def _branch(self, condition: Register, otherwise: str) -> None:
        then = self._name()
        self.line(f"br {condition}, label %{then}, label %{otherwise}\n{then}:")

    def _name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _definition(self, head: str, result: str) -> str:
        head = f'define {head} nounwind "min-legal-vector-width"="512" {{'
        return "\n".join([head, *self._allocations, *self._lines, f"ret {result}", "}"])

    def __str__(self) -> str:
        own = [text for _, _, text in self._functions.values()]
        head = f"{self.result.type if self.result else 'void'} @kernel(ptr %frame)"
        kernel = self._definition(head, str(self.result or "void"))
        return "\n".join([*self.externals.values(), *own, kernel, "!0 = !{i32 1}", "!1 = !{}"])
