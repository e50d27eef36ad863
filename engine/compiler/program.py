"""Turns a graph of primitives into instructions, and those into a tape."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from argand.engine.compiler.fusion import schedule
from argand.engine.compiler.simplifying import simplify
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions
from argand.engine.ir.node import Bundle, Constant, Input, Literal, Node, Result
from argand.engine.ir.primitives.dense import Place, Reinterpret
from argand.engine.ir.tape import Tape, unchecked
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.symbols import most
from argand.engine.runtime.traversal import in_order


def compile_nodes(
    backend: Backend,
    nodes: Sequence[Node],
    inputs: Sequence[Buffer],
    checkpoint: Checkpoint = unchecked,
    known: Mapping[Node, Array] | None = None,
) -> Tape:
    """A tape that is given an array for each input, and returns one for each node."""
    results = [Buffer(node.size, node.dtype) for node in nodes]
    return backend.tape(
        compute(backend, nodes, results, inputs, known), inputs, results, checkpoint
    )


def compute(
    backend: Backend,
    nodes: Sequence[Node],
    outputs: Sequence[Buffer],
    inputs: Sequence[Buffer],
    known: Mapping[Node, Array] | None = None,
) -> Iterator[Instructions]:
    """Writes each node into its output, which overlaps none of the numbered inputs."""
    device, nodes = backend.device, simplify(nodes, known or {})
    order = in_order(nodes)
    for rewrite in dict.fromkeys(filter(None, (node.op.rewriter() for node in order))):
        order = in_order(nodes := simplify(rewrite(nodes), {}))
    if (special := backend.specialise(nodes, order)) is not nodes:
        order = in_order(nodes := special)
    results = {(x.args[0], x.op.number): x for x in order if isinstance(x.op, Result)}
    buffers = {x: inputs[x.op.number] for x in order if isinstance(x.op, Input)}

    # Where it can be, a node is computed straight into its output.
    homes: dict[Node, Buffer] = {}
    for node, output in zip(nodes, outputs, strict=True):
        while isinstance(node.op, Reinterpret):
            node = node.args[0]
        if output.offset % node.dtype.itemsize == 0:
            homes.setdefault(node, output.view(node.dtype))

    for node in reversed(order):  # or into its place among other pieces
        if isinstance(node.op, Place):
            for piece, start in node.op.in_place(node):
                whole = homes.setdefault(node, Buffer(node.size, node.dtype))
                homes.setdefault(piece, whole.part(start, piece.size))

    def read(node: Node) -> Buffer:
        if node not in buffers:
            buffers[node] = Buffer.holding(_constant(device, node))
        return buffers[node]

    def write(node: Node) -> Buffer:
        buffers[node] = homes.get(node) or Buffer(node.size, node.dtype)
        return buffers[node]

    steps = schedule(nodes)
    # Refuse before planning. A loop may store nothing, but one this long would never end.
    needs = [node.nbytes for step in steps for node in step.writes]
    needs += [step.loop.size for step in steps if step.loop]
    device.budget.require(most([0, *needs]), "the graph")
    for step in steps:
        node = step.writes[0]
        if isinstance(node.op, Result):
            continue
        args = [read(arg) for arg in step.reads]
        if step.loop:
            kernel, size, indices, layouts, _ = step.loop
            yield backend.map(kernel, size, indices, layouts)(*map(write, step.writes), *args)
        elif isinstance(node, Bundle):
            written = [write(results.get((node, at), x)) for at, x in enumerate(node.results())]
            yield node.op.launches(backend, node, written, args)
        elif view := node.op.view(node, args):
            buffers[node] = view
        else:
            yield node.op.launches(backend, node, [write(node)], args)
    for node, output in zip(nodes, outputs, strict=True):
        if node.size and not (found := read(node)).is_at(output):
            yield backend.copy(output, found)


def _constant(device: Device, node: Node) -> Array:
    if isinstance(node.op, Constant):
        return node.op.array
    assert isinstance(node.op, Literal), f"{node.op} has no value"
    number = complex(node.op.spelling) if node.dtype.kind == "c" else float(node.op.spelling)
    return device.upload(np.full(node.size, number, node.dtype))
