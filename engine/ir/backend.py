"""What a device implements. Everything else, gradients included, is built from this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from argand.engine.ir.folds import Blocks, Search
from argand.engine.ir.instructions import (
    Buffer,
    Checkpoint,
    Instructions,
)
from argand.engine.ir.kernel import Kernel
from argand.engine.ir.layout import Layout
from argand.engine.ir.tape import Tape, unchecked
from argand.engine.patterns.index import Index, inverse
from argand.engine.patterns.products import Product, transposed
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import DType
from argand.engine.runtime.remaking import shared

if TYPE_CHECKING:
    from argand.engine.ir.node import Node
    from argand.engine.solvers.lanes.schedule import Schedule
    from argand.engine.solvers.matrix import Factors, Matrix

# launch(*outputs, *inputs) takes buffers, and gives the instructions that write the outputs.
Launch: TypeAlias = Callable[..., Instructions]


@shared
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
    def tape(
        self,
        instructions: Instructions,
        given: Sequence[Buffer] = (),
        results: Sequence[Buffer] = (),
        checkpoint: Checkpoint = unchecked,
        alone: bool = False,
    ) -> Tape:
        """One that runs `alone` leaves the other cores to whoever shares out its runs."""

    def specialise(self, outputs: Sequence["Node"], order: list["Node"]) -> Sequence["Node"]:
        """Equal outputs of a simplified graph `in_order`, perhaps by this back end's primitives."""
        return outputs

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer) -> Instructions:
        """The bytes of one buffer into another that has as many."""

    @abstractmethod
    def clear(self, target: Buffer) -> Instructions: ...

    def row_store(self) -> Launch | None:
        """(stack, row, number), where that is not done by the CPU's code. So too for bases."""
        return None

    def basis_dots(self, rows: int, size: int, width: int, dtype: DType) -> Launch | None:
        """(out, basis, first, end, vectors): conj(row) · vector for those rows, and else 0."""
        return None

    def basis_remainder(self, rows: int, size: int, width: int, dtype: DType) -> Launch | None:
        """(out, basis, first, end, vectors, multiples): vectors less multiples of those rows."""
        return None

    @abstractmethod
    def map(
        self, kernel: Kernel, size: int, indices: Sequence[Index], layouts: Sequence[Layout] = ()
    ) -> Launch:
        """Run a fused loop. Elements of an output that a scatter doesn't reach become zero."""

    @abstractmethod
    def place(self, layout: Layout, dtype: DType, add: bool) -> Launch:
        """(out, x): x is stored in, or added to, the elements of out that the layout names."""

    @abstractmethod
    def add_at(self, target: tuple[int, int, int], slices: int, dtype: DType) -> Launch:
        """(out, x, indices): out[:, i] is the sum of the x[:, e] with indices[e] == i."""

    @abstractmethod
    def gather(self, index: Index, width: int, dtype: DType) -> Launch:
        """(out, x): row e of out is row index[e] of x, or zero if that is ABSENT."""

    @abstractmethod
    def segment_sum(self, index: Index, width: int, dtype: DType) -> Launch:
        """(out, x): row i of out is the sum of the rows e of x with index[e] == i."""

    @abstractmethod
    def peaks(
        self, offsets: Index, order: Index | None, width: int, dtype: DType, search: Search
    ) -> Launch:
        """(out, x, [places, [earlier]]): the extreme of each run of the rows x[order]."""

    @abstractmethod
    def running_sums(self, blocks: Blocks, dtype: DType) -> Launch:
        """(out, x, [sums]): within each block, added to the `sums` up to the block before."""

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

    def thin_product(
        self, shape: tuple[int, ...], inner: int, flipped: tuple[bool, bool], dtype: DType
    ) -> Launch | None:
        """(out, x, y): stacks of dense products, if the device has a kernel for these sides."""
        return None

    @abstractmethod
    def spgemm(self, product: Product, dtype: DType, conjugate: tuple[bool, bool]) -> Launch:
        """(c, a, b): the values of C = A B."""

    @abstractmethod
    def spgemm_left(self, product: Product, dtype: DType, conjugate: tuple[bool, bool]) -> Launch:
        """(a, c, b): the values of C Bᵀ at the entries of A."""

    def spgemm_right(self, product: Product, dtype: DType, conjugate: tuple[bool, bool]) -> Launch:
        """(b, c, a): the values of Aᵀ C at the entries of B, the left factor of Cᵀ = Bᵀ Aᵀ."""
        device = self.device
        flipped, (a_order, b_order, c_order) = transposed(device, product)
        left = self.spgemm_left(flipped, dtype, conjugate)
        orders = (a_order, c_order, inverse(device, b_order))
        flip_a, flip_c, flip_back = (self.gather(order, 1, dtype) for order in orders)

        def launch(b: Buffer, c: Buffer, a: Buffer) -> Iterator[Instructions]:
            b_flipped, c_flipped, a_flipped = (Buffer(x.size, dtype) for x in (b, c, a))
            yield flip_a(a_flipped, a)
            yield flip_c(c_flipped, c)
            yield left(b_flipped, c_flipped, a_flipped)
            yield flip_back(b, b_flipped)

        return launch

    def suits_lanes(self, schedule: "Schedule", members: int) -> bool:
        """Whether so many matrices are best factored by this schedule."""
        return True

    def own_lanes(self, schedule: "Schedule", is_complex: bool, members: int) -> Any:
        """What stands in for the CPU's lanes.batch.Batch, if anything."""
        return None

    def factor(self, matrix: "Matrix") -> "Factors | None":
        """The device's own direct factors. If there are none, or poor ones, the host makes them."""
        return None
