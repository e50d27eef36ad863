"""Stands in for NVRTC and the driver: builds CUDA source with g++, and runs it on fibers."""

import ctypes
import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .arrays import MEMORY, ndarray

HERE = Path(__file__).parent
COMPILER = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-ffp-contract=off"]


class NVRTCError(RuntimeError):
    pass


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="argand-emulator-")


def _build(source, *options):
    path = Path(_folder().name, f"{hashlib.sha256(source.encode()).hexdigest()}.so")
    if not path.exists():
        command = [*COMPILER, *options, "-x", "c++", "-", "-o", path]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise NVRTCError(done.stderr)
    return str(path)


@functools.cache
def _scheduler():
    """Its calls hold the GIL, so that one kernel runs at a time, as on one stream."""
    path = _build((HERE / "scheduler.cpp").read_text(), "-O2", "-fcf-protection=none")
    library = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_bool
    return library


class Nvrtc:
    """`edit` is applied to each source first, so that a test can break a kernel."""

    NVRTCError = NVRTCError

    def __init__(self, edit):
        self.edit = edit

    def createProgram(self, source, name, headers, include_names):
        return {"source": self.edit(source)}

    def compileProgram(self, program, options):
        source = f"{(HERE / 'cuda.h').read_text()}\n{program['source']}\nEXPORT(run)"
        program["path"] = _build(source, "-nostdlib", "-fno-gnu-unique", "-Wl,-Bsymbolic")

    def getCUBIN(self, program):
        return program["path"].encode()

    def getProgramLog(self, program):
        return ""

    def destroyProgram(self, program):
        program.clear()


class CUDADriverError(RuntimeError):
    status = 2  # out of memory


class Module:
    def load(self, cubin):
        if MEMORY.used >= MEMORY.capacity:
            raise CUDADriverError
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        self._scheduler, self._library = _scheduler(), ctypes.CDLL(cubin.decode())

    def get_function(self, name):
        assert hasattr(self._library, name)
        return self._launch

    def _launch(self, grid, block, args):
        ([blocks], [threads]), library = (grid, block), self._library
        assert 0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0
        assert len(args) == ctypes.c_int.in_dll(library, "parameters").value
        words = (ctypes.c_longlong * len(args))(*map(_word, args))
        converged = self._scheduler.launch(library.entry, words, blocks, threads)
        assert converged, "only some threads reached a shuffle or a barrier"
        assert all(x.fences_hold() for x in args if isinstance(x, ndarray)), "wrote out of bounds"


def _word(arg):
    if isinstance(arg, ndarray):
        assert arg.flags.c_contiguous, "a kernel ignores strides"
        assert arg.data.ptr % arg.itemsize == 0, "misaligned address"
        return arg.data.ptr
    assert arg is None or type(arg) is np.int64, f"a kernel was given a {type(arg)}"
    return int(arg or 0)
