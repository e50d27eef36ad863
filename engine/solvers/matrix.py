"""One matrix with its values on the host, and what any factors of it offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions
from argand.engine.runtime.device import HOST, Device
from argand.engine.runtime.dtypes import DType, HostArray, is_complex
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.demands import Demands


class CalledFactors(Protocol):
    """They need not be right. `solve` may be called from several threads at once."""

    @property
    def nbytes(self) -> int: ...

    @property
    def rough(self) -> bool:
        """Whether they are known to be less exact than double precision allows."""

    def solve(self, b: HostArray, adjoint: bool, checkpoint: Checkpoint) -> HostArray:
        """A⁻¹ b, or A⁻ᴴ b, in a new array. Both are C-ordered, (side, columns), and of A's type."""


class Method(Protocol):
    """A way to solve that follows from a pattern alone, so that its tapes are cached on it."""

    def held(self, dtype: DType) -> list[Buffer]:
        """New buffers to stand for the factors."""

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        """With the factors in `held`. It checks and refines, and marks the members that fail."""


@dataclass(eq=False)
class NativeFactors:
    """Factors that solve without coming back to Python."""

    method: Method
    arrays: tuple[HostArray, ...]
    rough: bool = False

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)


Factors: TypeAlias = CalledFactors | NativeFactors


class Matrix(NamedTuple):
    structure: Structure
    values: HostArray  # float64 or complex128
    device: Device = HOST  # of the run that needs it solved

    @property
    def is_complex(self) -> bool:
        return is_complex(self.values.dtype)

    def as_scipy(self) -> csr_array:
        structure, shape = self.structure, (self.structure.side,) * 2
        return csr_array((self.values, structure.cols, structure.offsets), shape)

    def first_not_finite(self) -> tuple[int, int] | None:
        """Its row and column."""
        if np.isfinite(self.values.sum()) or (finite := np.isfinite(self.values)).all():
            return None
        entry = int(finite.argmin())
        row = np.searchsorted(self.structure.offsets, entry, side="right") - 1
        return int(row), int(self.structure.cols[entry])
