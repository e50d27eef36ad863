"""Native threads that help with kernels. They never need the GIL.

A kernel's caller posts it on a board with some seats, and starts on it. Helpers that take a seat in
time share its tasks. Between kernels they watch the board for a moment, and then sleep on a lock.
While one run has the board, the kernels of others go without help.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from argand.engine.cpu.assembler import I32, I64, PTR, Code, Pointer, Register, Variable
from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.system_code import (
    give_way,
    is_within,
    microseconds,
    spin_while,
    usual_float_mode,
)
from argand.engine.runtime.forks import reset_after_fork

T = TypeVar("T")

# The board's words. Those that different threads write lie in different cache lines.
TAKEN, SEATS, KERNEL, FRAME, FINISHED, BERTHS = 0, 16, 17, 18, 32, 48
ASLEEP, LOCK, BERTH = 0, 1, 2  # the words of each helper's berth
MOST_HELPERS = 1023
WATCH_MICROSECONDS = 200


class Crew:
    def __init__(self) -> None:
        self._board = immortal(np.empty(BERTHS + BERTH * MOST_HELPERS, np.int64))
        self.address: int = self._board.ctypes.data
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._board.fill(0)
        self.size, self._hiring = 0, threading.Lock()

    def hire(self, count: int) -> None:
        """Start helpers until there are so many."""
        with self._hiring:
            while self.size < count:
                berth = self._board[BERTHS + BERTH * self.size :]
                berth[LOCK] = _new_lock()
                frame = immortal(np.array([0, 0, 0, 0, self.address, berth.ctypes.data], np.int64))
                threading.Thread(
                    target=_helper(), args=[frame.ctypes.data], name="argand-kernel", daemon=True
                ).start()
                self.size += 1


def share(board: Pointer, kernel: Register, frame: Pointer, helpers: Register) -> None:
    """IR that calls a kernel, with up to so many helpers."""
    code = kernel.code
    has_board = Variable(helpers.like(0))
    with code.when(helpers > 0), code.when(board.at(TAKEN).update("xchg", 1).equals(0)):
        has_board.set(helpers.like(1))
        board.at(KERNEL).store(kernel)
        board.at(FRAME).store(frame.address.cast("ptrtoint", I64))
        board.at(SEATS).release(helpers)
        with code.loop(0, helpers) as number:
            berth = board.at(number * BERTH + BERTHS)
            with code.when(berth.at(ASLEEP).acquire() > 0):
                berth.at(ASLEEP).release(helpers.like(0))
                code.call(
                    "PyThread_release_lock", None, berth.at(LOCK).load().cast("inttoptr", PTR)
                )
    _call(kernel, frame.address)
    with code.when(has_board.get() > 0):
        seated = helpers - board.at(SEATS).update("xchg", 0)
        spin_while(code, lambda: board.at(FINISHED).acquire() < seated)
        board.at(FINISHED).release(helpers.like(0))
        board.at(TAKEN).release(helpers.like(0))


def _helper_code() -> Code:
    """Never returns. Arguments: the board, and this helper's berth."""
    code = Code()
    board, berth = code.array(I64), code.array(I64)
    with usual_float_mode(code), code.repeat():
        start = microseconds(code)
        spin_while(
            code, lambda: board.at(SEATS).acquire().equals(0) & is_within(start, WATCH_MICROSECONDS)
        )
        seats = board.at(SEATS).acquire()
        with code.when(seats > 0), code.when(board.at(SEATS).replace(seats, seats - 1)):
            _call(board.at(KERNEL).load(), board.at(FRAME).load().cast("inttoptr", PTR))
            board.at(FINISHED).update("add", 1)
        with code.when(seats.equals(0) & ~is_within(start, WATCH_MICROSECONDS)):
            berth.at(ASLEEP).release(seats.like(1))
            lock = berth.at(LOCK).load().cast("inttoptr", PTR)
            code.call("PyThread_acquire_lock", I32, lock, code.constant(I32, 1))
            # Woken on its caller's core, it would keep the caller waiting after each kernel.
            give_way(code)
    return code


def _call(kernel: Register, frame: Register) -> None:
    kernel.code.line(f"call void {kernel.cast('inttoptr', PTR).name}({frame})")


def native(code: Code, result: Any, argument: Any) -> Callable[[Any], Any]:
    """Code that Python calls without the GIL, given the C types of its result and its frame."""
    return ctypes.CFUNCTYPE(result, argument)(immortal(MachineCode(code)).address)


@functools.cache
def _helper() -> Callable[[int], object]:
    return native(_helper_code(), None, ctypes.c_void_p)


def _new_lock() -> int:
    """One of Python's own locks, which exist on every platform. It starts out held."""
    lock: int = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
    return lock


def immortal(thing: T) -> T:
    """Never freed, since threads may still use it while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


CREW = Crew()
