"""The logarithm of a determinant as a primitive. It and its gradient share one factorisation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from argand.engine.errors import GraphError, SolveError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions
from argand.engine.ir.node import Bundle, Node
from argand.engine.ir.primitives.sparse import gather
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import COMPLEX128, Array
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.determinants import determinant
from argand.engine.solvers.matrix import Matrix
from argand.engine.solvers.system import System
from argand.engine.transforms.pruning import Prunable


def log_determinant(system: System, values: Node, step: int | None) -> Node:
    """Of sorted values in double precision. It is complex, with a number for each of a batch."""
    types = [((system.batch,), COMPLEX128), (values.shape, values.dtype)]
    return Bundle(LogDeterminant(system, step), (values,), types).results()[0]


@dataclass(frozen=True)
class LogDeterminant(Prunable):
    """It also gives A⁻ᵀ at A's entries, unless no gradient reads that."""

    system: System
    step: int | None = field(compare=False)

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        assert isinstance(node, Bundle)
        (weights, of_inverse), inverse = cotangents, node.results()[1]
        if of_inverse or not weights:
            raise GraphError("the gradient of slogdet can't be differentiated")
        return [gather(weights.cast(inverse.dtype), _members(HOST, self.system)) * inverse.conj()]

    def pruned(self, node: Bundle, used: Collection[int]) -> tuple[Bundle, dict[int, int]]:
        return Bundle(self, node.args, node.types[: max(used) + 1]), {at: at for at in used}

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        device, system = backend.device, self.system

        def run(checkpoint: Checkpoint, given: Array, *targets: Array) -> None:
            values, results = device.download(given), []
            for member, (structure, entries) in enumerate(_blocks(HOST, system)):
                checkpoint()
                try:
                    with aside.watching(checkpoint):
                        matrix = Matrix(structure, values[entries])
                        results.append(determinant(matrix, len(targets) > 1, checkpoint))
                except SolveError as fault:
                    name = f"matrix {member} of the batch" if system.batch > 1 else "the matrix"
                    error = SolveError(str(fault).format(name))
                    error.step = self.step
                    raise error from None
            for target, parts in zip(targets, zip(*results, strict=True), strict=True):
                target[...] = device.upload(np.concatenate(parts, dtype=target.dtype))

        return HostCall(run, [*inputs, *outputs], holds=[system])


@plan
def _blocks(device: Device, system: System) -> list[tuple[Structure, slice]]:
    """Members with equal patterns share one, and so its analysis."""
    if system.batch == 1:
        return [(system.structure, slice(None))]
    known: dict[bytes, Structure] = {}
    blocks = map(system.block, range(system.batch))
    return [(known.setdefault(x.offsets.tobytes() + x.cols.tobytes(), x), at) for x, at in blocks]


@plan
def _members(device: Device, system: System) -> Index:
    """Of each entry."""
    return Index(device, system.structure.rows() // system.side, system.batch)
