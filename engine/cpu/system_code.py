"""IR for what native threads need from the processor and the operating system."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from argand.engine.cpu.assembler import I32, I64, Code, Pointer, Register, Variable
from argand.engine.cpu.jit import TRIPLE

IS_X86, IS_ARM = TRIPLE.startswith("x86_64"), TRIPLE.startswith(("aarch64", "arm64"))
X86_USUAL_MODE = 0x1F80  # round to nearest, keep subnormals, trap nothing
X86_FLUSHING = 0x8040  # subnormal operands and results are zero
SPINS_PER_YIELD = 8192  # a yield can cost a whole time slice, so it comes only after about 0.2 ms


def microseconds(code: Code) -> Register:
    """The time of day, from C's one portable clock."""
    time = Pointer(code.stack(I64, 2), I64)
    name = "_timespec64_get" if sys.platform == "win32" else "timespec_get"
    code.call(name, I32, time.address, code.constant(I32, 1))
    nanoseconds = Pointer(time.at(1).address, I32).position(0)
    return time.load() * 1_000_000 + nanoseconds // 1000


def is_within(start: Register, limit: int) -> Register:
    """Whether fewer than `limit` microseconds have passed. Not if the clock was set back."""
    return (microseconds(start.code) - start).compare("icmp ult", limit)


def spin_while(code: Code, condition: Callable[[], Register]) -> None:
    """Wait for another thread, and let it have this core if the wait is long."""
    spins = Variable(code.constant(I64, 0))
    with code.repeat() as leave_unless:
        leave_unless(condition())
        spins.set(spins.get() + 1)
        if IS_X86:
            code.call("llvm.x86.sse2.pause", None)
        with code.when((spins.get() & (SPINS_PER_YIELD - 1)).equals(0)):
            give_way(code)


def give_way(code: Code) -> None:
    """Let another thread that is waiting for this core have it."""
    code.call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


@contextmanager
def usual_float_mode(code: Code, flushes: bool = False) -> Iterator[None]:
    """Other libraries leave threads flushing subnormals to zero, and new threads inherit that.

    Only code that can spare subnormals `flushes` them, since some processors crawl on them.
    """
    if IS_X86:
        before, usual = (Pointer(code.stack(I32), I32) for _ in range(2))
        usual.store(code.constant(I32, X86_USUAL_MODE | (X86_FLUSHING if flushes else 0)))
        code.call("llvm.x86.sse.stmxcsr", None, before.address)
        code.call("llvm.x86.sse.ldmxcsr", None, usual.address)
        yield
        code.call("llvm.x86.sse.ldmxcsr", None, before.address)
    elif IS_ARM:
        mode = code.call("llvm.aarch64.get.fpcr", I64)
        code.call("llvm.aarch64.set.fpcr", None, code.constant(I64, 0))
        yield
        code.call("llvm.aarch64.set.fpcr", None, mode)
    else:
        yield
