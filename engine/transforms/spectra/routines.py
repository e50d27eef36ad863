"""Functions of nodes, compiled so that a host call can run them on the arrays that it holds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand.engine.compiler.program import compile_nodes, compute
from argand.engine.compiler.simplifying import simplify
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions
from argand.engine.ir.node import Input, Node
from argand.engine.ir.subgraph import enclose, parameter
from argand.engine.runtime.cache import holdings
from argand.engine.runtime.dtypes import Array, DType
from argand.engine.runtime.spec import Shape

Types = Sequence[tuple[Shape, DType]]


class Routine:
    """Of some `fixed` arrays, and of others that vary. All are flat, or objects such as factors.

    What it computes from the fixed ones alone is done once, by `bind`.
    """

    def __init__(
        self,
        backend: Backend,
        function: Callable[..., Sequence[Node]],
        fixed: Types,
        varying: Types,
        paid: object,
    ) -> None:
        """`held_bytes` is what it needs while it is bound, beyond what `paid` holds."""
        given = [Node(Input(at), (), *type) for at, type in enumerate(fixed)]
        parameters = [parameter(*type) for type in varying]
        body, captured = enclose(parameters, function(*given, *parameters))
        self._shapes, captured = [node.shape for node in body.results], simplify(captured, {})
        self._sizes = [(node.size, node.dtype) for node in body.results]
        given_at = {node.op: at for at, node in enumerate(given)}
        prepared = list(dict.fromkeys(node for node in captured if node.op not in given_at))
        self._prepare = compile_nodes(backend, prepared, _buffers(given))
        self._sources = [
            given_at[node.op] if node.op in given_at else len(given) + prepared.index(node)
            for node in captured
        ]
        self._device, box = backend.device, Buffer(1, np.dtype(object))

        def hand_back(_: Checkpoint, box: Any, *items: Any) -> None:
            box[0] = items

        # Results are supplied too, since only then may some be objects.
        inputs, outputs = _buffers(body.inputs), _buffers(body.results)
        instructions: list[Instructions] = [
            HostCall(lambda _, box: box[0], [box], [*inputs, *outputs]),
            compute(backend, body.results, outputs, inputs),
            HostCall(hand_back, [box, *outputs]),
        ]
        self._tape = backend.tape(instructions, [box])
        self.parts = [self._prepare, self._tape]
        known = holdings(paid)
        plans = [nbytes for at, nbytes in holdings(self).items() if at not in known]
        self.held_bytes = sum(plans) + sum(node.nbytes for node in (*prepared, *body.results))

    def bind(self, fixed: Sequence[Array], checkpoint: Checkpoint) -> Callable[..., list[Any]]:
        device, arrays = self._device, [*fixed, *self._prepare.run(fixed, checkpoint)]
        captured = [arrays[at] for at in self._sources]

        def call(*args: Any) -> list[Any]:
            box = np.empty(1, object)
            box[0] = [*args, *captured, *(device.empty(*type) for type in self._sizes)]
            self._tape.run([box], checkpoint)
            return [
                x.reshape(shape) if isinstance(x, device.xp.ndarray) else x
                for x, shape in zip(box[0], self._shapes, strict=True)
            ]

        return call


def _buffers(nodes: Sequence[Node]) -> list[Buffer]:
    return [Buffer(node.size, node.dtype) for node in nodes]
