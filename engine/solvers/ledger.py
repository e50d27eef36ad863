"""Lets SuperLU's factors be freed on any thread.

SciPy lists SuperLU's allocations in a ledger that it keeps in the thread's state, and frees only
what it finds there. Factors dropped on another thread leak, and a ledger dropped with entries left
raises a stray TypeError. Our factors are cached and shared, so each gets a ledger of its own.
"""

import contextlib
import ctypes
import weakref
from collections.abc import Callable, Iterator
from typing import Any

KEY = "scipy.sparse.linalg._dsolve._superlu.__global_object"

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))
_clear = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyDict_Clear", ctypes.pythonapi))


class Kept:
    """What `make` returns. Use it as `kept.box[0]`, and hold no other reference to it."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.box: list[Any] = []
        ledger: dict[str, object] = {}
        weakref.finalize(self, _free, self.box, ledger)
        with _in_force(ledger):
            self.box.append(make())


def _free(box: list[Any], ledger: dict[str, object]) -> None:
    with _in_force(ledger):
        box.clear()
    with contextlib.suppress(TypeError):
        _clear(ledger)  # through ctypes, which turns a stray error into one that can be caught


@contextlib.contextmanager
def _in_force(ledger: dict[str, object]) -> Iterator[None]:
    state = ctypes.cast(_thread_state(), ctypes.py_object).value
    usual: dict[str, object] = {}
    _move(state, usual)
    _move(ledger, state)
    try:
        yield
    finally:
        _move(state, ledger)
        _move(usual, state)


def _move(source: dict[str, object], target: dict[str, object]) -> None:
    if KEY in source:
        target[KEY] = source.pop(KEY)
