"""Loads kernels for this processor, and finds the C functions that they call."""

import ctypes
import functools
import itertools
import os
import sys
import threading
import weakref
from collections import deque
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from argand.engine.cpu.assembler import Code
from argand.engine.cpu.compiling import Compiler, target_machine
from argand.engine.runtime.disk_cache import on_disk
from argand.engine.runtime.forks import reset_after_fork
from argand.engine.runtime.remaking import shared

FEATURES = llvm.get_host_cpu_features()
PROCESSOR: str = llvm.get_host_cpu_name()
VECTOR_BITS = 512 if FEATURES.get("avx512dq") else 256 if FEATURES.get("avx2") else 128
HAS_FMA: bool = FEATURES.get("fma", True)  # only x86 may lack it
LIBRARIES_PER_LINKER = 256
LOADED_BYTES = 1 << 15  # that a library takes beyond its code

TRIPLE: str = target_machine(PROCESSOR, FEATURES.flatten()).triple
_TARGET = (
    f"{llvmlite.__version__} {llvm.llvm_version_info} {TRIPLE} {PROCESSOR} {FEATURES.flatten()}"
)
_compile = Compiler(PROCESSOR, FEATURES.flatten())
reset_after_fork(_compile)

# LLVM is only ever called under this lock, so a fork never lands in the middle of a call.
_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )
_NUMBERS = itertools.count()
# Unloading takes a lock, which no finaliser may, so it waits for the next kernel to be loaded.
_loaded: dict[object, tuple[Any, Any]] = {}
_unused: deque[object] = deque()


@shared
class MachineCode:
    """A kernel at `address`, which is unloaded some time after this object goes."""

    def __init__(self, code: Code) -> None:
        source = str(code)
        with _LOCK:
            while _unused:
                _loaded.pop(_unused.pop())[0].close()
            machine_code = on_disk(f"{_TARGET}\n{source}", lambda: _compile(source))
            builder = llvm.JITLibraryBuilder().add_object_img(machine_code).add_current_process()
            for name in code.externals:
                if address := c_function(name):
                    builder.import_symbol(name, address)
            round, number = divmod(next(_NUMBERS), LIBRARIES_PER_LINKER)
            library = builder.export_symbol("kernel").link(_linker(round), f"kernel{number}")
            _loaded[weakref.ref(self, _unused.append)] = library, _linker(round)
        self.address: int = library["kernel"]
        self.nbytes, self.may_fail = len(machine_code) + LOADED_BYTES, code.may_fail


@functools.lru_cache(maxsize=1)
def _linker(round: int) -> Any:
    """A linker remembers every library that it ever had, so each is used only for a while."""
    # The older linker may put a kernel's constants over 2 GiB from its code, and then aborts.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


@functools.cache
def c_function(name: str) -> int | None:
    """The address of a function of C's library or of Python's."""
    for library in _libraries():
        if hasattr(library, name):
            return ctypes.cast(getattr(library, name), ctypes.c_void_p).value
    return None


@functools.cache
def _libraries() -> list[ctypes.CDLL]:
    names = ["ucrtbase", "kernel32"] if sys.platform == "win32" else [None]
    libraries = [*map(ctypes.CDLL, names), ctypes.pythonapi]
    try:
        return [*libraries, ctypes.CDLL("libmvec.so.1")]  # glibc's, on whole vectors
    except OSError:
        return libraries
