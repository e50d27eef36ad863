"""Compiles the source in cuda/ with NVRTC, and launches it."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from importlib import resources
from typing import Any, TypeAlias

import numpy as np

from argand.engine.errors import DeviceError
from argand.engine.gpu.device import GpuDevice
from argand.engine.ir.backend import Launch
from argand.engine.ir.instructions import Call
from argand.engine.runtime.disk_cache import on_disk
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64, Array, DType, is_complex
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.symbols import pinned, recorded
from argand.engine.scalar.casts import storage

THREADS = 256  # in a block
WARP = 32
OUT_OF_MEMORY = 2  # the driver's status

# CuPy's RawKernel always flushes subnormal numbers to zero, and never unloads a kernel.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false")

Setting: TypeAlias = int | DType


def c_type(dtype: DType) -> str:
    """As prelude.cuh spells it."""
    part = storage(dtype)
    name = "bool" if part == BOOL else f"{part.kind}{8 * part.itemsize}"
    return f"Complex<{name}>" if is_complex(dtype) else name


def summed(dtype: DType) -> DType:
    """The type that kernels add up. Only unsigned integers are sure to wrap, as NumPy's do."""
    return np.dtype(np.uint64) if dtype == INT64 else dtype


def wide(dtype: DType) -> DType:
    """The type in which long sums are kept."""
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else summed(dtype)


@functools.cache
def read(name: str) -> str:
    return (resources.files(__package__) / "cuda" / name).read_text("utf-8")


def configured(text: str, *settings: tuple[str, Setting]) -> str:
    """A whole program: the prelude, a definition of each type or number, and then `text`."""
    definitions = [
        f"using {name} = {c_type(value)};"
        if isinstance(value, np.dtype)
        else f"constexpr int {name} = {int(value)};"
        for name, value in settings
    ]
    return "\n".join(
        [f"constexpr int THREADS = {THREADS};", read("prelude.cuh"), *definitions, text]
    )


def compile_cubin(nvrtc: Any, source: str, architecture: int) -> bytes:
    program = nvrtc.createProgram(source, "argand.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"--gpu-architecture=sm_{architecture}"))
        cubin: bytes = nvrtc.getCUBIN(program)
        return cubin
    except nvrtc.NVRTCError as error:
        raise DeviceError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def _load(cuda: Any, cubin: bytes) -> Any:
    try:
        module = cuda.Module()
        module.load(cubin)
        return module.get_function("run")
    except cuda.driver.CUDADriverError as error:
        if error.status == OUT_OF_MEMORY:
            raise MemoryError("no room for a kernel's code") from None
        raise


@shared
class CudaKernel:
    """A program's kernel `run`, which is unloaded with this object."""

    def __init__(self, device: GpuDevice, source: str) -> None:
        nvrtc, architecture = device.cuda.nvrtc, device.architecture
        key = f"NVRTC {nvrtc.getVersion()} {OPTIONS} sm_{architecture}\n{source}"
        cubin = on_disk(key, lambda: compile_cubin(nvrtc, source, architecture))
        self._launch = device.with_room(_load, device.cuda, cubin)
        self.nbytes = len(cubin) + (1 << 20)  # overstated, so that not too many stay loaded

    def bind(self, threads: int, *leading: int | Array | None, work: int = 0) -> Launch:
        """A launch on at least so many threads. The rest of its arguments are buffers or None."""
        bound = tuple(_argument(x) if isinstance(x, int) else x for x in leading)
        return lambda *buffers: Call(self, bound + buffers, threads, work)

    def launch(self, threads: int, args: Sequence[Any], stream: Any = None) -> None:
        """`args` start with those of TURN, in prelude.cuh."""
        grid, block = (-(-threads // THREADS),), (min(THREADS, -(-threads // WARP) * WARP),)
        self._launch(grid, block, tuple(args), stream=stream)


@recorded
def _argument(number: int) -> np.int64:
    return np.int64(number)


def compiled(device: GpuDevice, write: Callable[..., str], *settings: Hashable) -> CudaKernel:
    settings = pinned(settings)
    return device.cache.get((write, *settings), lambda: CudaKernel(device, write(*settings)))


def from_file(device: GpuDevice, name: str, **settings: Setting) -> CudaKernel:
    return compiled(device, configured, read(name), *settings.items())


def fixed_width(width: int) -> int:
    """A row's width if it is worth compiling into a kernel, else 0."""
    return width if width <= 64 else 0


def threads_for(size: int, each: int) -> int:
    """For a kernel whose threads take `each` elements, a block's breadth apart."""
    return size if size < THREADS else -(-size // (each * THREADS)) * THREADS


def lanes_for(work: float) -> int:
    """The power of two, up to a warp, that is nearest above `work`."""
    return min(WARP, 1 << max(math.ceil(work) - 1, 0).bit_length())
