"""What a device implements. Everything else, gradients included, is built from this."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from argand.engine.device import Device
from argand.engine.dtypes import DType
from argand.engine.errors import DeviceError
from argand.engine.index import Index
from argand.engine.kernel import Kernel
from argand.engine.products import Product

# launch(*outputs, *inputs), on flat arrays of the device. It may be called from many threads.
Launch: TypeAlias = Callable[..., object]


class Backend(ABC):
    """Each method does a primitive's planning and compiling, and returns the rest as a Launch.

    No array is empty, and outputs come uninitialised. A row is `width` elements. Sums and products
    are asked for only in floats, complex numbers and int64. The order of a sum may depend on the
    pattern alone, and its error must not grow with its length.
    """

    name: str  # "cpu" or "gpu"
    description: str
    device: Device

    @abstractmethod
    def map(self, kernel: Kernel, size: int, indices: Sequence[Index]) -> Launch:
        """Run a fused loop. Elements that a scatter doesn't reach have already been zeroed."""

    @abstractmethod
    def gather(self, index: Index, width: int, dtype: DType) -> Launch:
        """(out, x): row e of out is row index[e] of x, or zero if that is ABSENT."""

    @abstractmethod
    def segment_sum(self, index: Index, width: int, dtype: DType) -> Launch:
        """(out, x): row i of out is the sum of the rows e of x with index[e] == i."""

    @abstractmethod
    def spmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: tuple[bool, bool]
    ) -> Launch:
        """(out, a, x): row i of out is the sum of a[e] * x[cols[e]] over e with rows[e] == i.

        `conjugate` says which of the two inputs are read conjugated, here and below.
        """

    @abstractmethod
    def sddmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: tuple[bool, bool]
    ) -> Launch:
        """(out, u, v): out[e] is the sum along the row of u[rows[e]] * v[cols[e]]."""

    @abstractmethod
    def spgemm(self, product: Product, dtype: DType, conjugate: tuple[bool, bool]) -> Launch:
        """(c, a, b): the values of C = A B."""

    @abstractmethod
    def spgemm_left(self, product: Product, dtype: DType, conjugate: tuple[bool, bool]) -> Launch:
        """(a, c, b): the values of C Bᵀ at the entries of A."""


_opening = threading.Lock()


def open_backend(device: str) -> Backend:
    """The process's one back end for "cpu", "gpu" or "auto"."""
    if device not in ("auto", "cpu", "gpu"):
        raise DeviceError(f"device must be 'auto', 'cpu' or 'gpu', not {device!r}")
    if device == "gpu":
        raise DeviceError("this build has no GPU back end")
    with _opening:
        return _cpu()


@functools.cache
def _cpu() -> Backend:
    from argand.engine.cpu.backend import CpuBackend

    return CpuBackend()
