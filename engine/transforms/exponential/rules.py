"""How an exponential goes through vmap and jacobian."""

from collections.abc import Mapping

import numpy as np

from argand.engine.errors import SolveError
from argand.engine.ir.node import Node
from argand.engine.ir.primitives.taking import require
from argand.engine.ir.subgraph import enclose
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.transforms.batching.table import Batch, Unbatchable, batches, varies
from argand.engine.transforms.derivatives.composing import Given, composes
from argand.engine.transforms.exponential.multiplying import Exponential
from argand.engine.transforms.exponential.problem import Problem

BATCHED_SUBSTEPS = 4096  # if a member needs more, they all go one at a time
LONG_MEMBER = 16  # elements of b; with a matrix of its own, it is quicker alone on the CPU


@batches(Exponential)
def _batched(op: Exponential, batch: Batch, node: Node, *args: Node) -> list[Node]:
    question = op.question.blank()
    given, b = args[: len(question.nodes)], question.operands[0]
    has_own_matrix = varies(given[-1], question.bounds.height)
    if batch.backend.name == "cpu" and has_own_matrix and b.size >= LONG_MEMBER:
        raise Unbatchable
    substeps, _ = op.table.choose(question.bounds)
    is_stiff = substeps.map("less_equal", BATCHED_SUBSTEPS).map("not")
    width = require(question.bounds.width, is_stiff, _leave_batch)
    checked = question._replace(bounds=question.bounds._replace(width=width))
    body, captured = enclose(question.nodes, checked.by_series(op.table, BATCHED_SUBSTEPS, True))
    return batch.apply(body, [*given, *captured])


@composes(Exponential)
def _composed(op: Exponential, node: Node, given: Given, used: Mapping[int, Node]) -> Given:
    """Each column of b evolves apart, and so does each island of the matrix."""
    from argand.engine.transforms.derivatives.colouring import by_colours  # which loads SciPy

    problem, operands, _, cotangent, wanted = op.question
    starts, results = range(len(problem.starts)), list(used.values())
    vectors = {*starts, len(operands)} if cotangent else set(starts)
    groups = [np.zeros(x.size, INT64) for x in results]
    by_arg: list[HostArray | None] = [None] * len(given)
    if not cotangent or all(wanted[at] in starts for at in used):
        width = operands[0].shape[1]
        groups = [np.ravel(_islands(problem)[:, None] * width + np.arange(width))] * len(used)
        by_arg = [groups[0] if at in vectors else None for at in range(len(given))]
    return by_colours(results, node.args, given, by_arg, groups)


def _islands(problem: Problem) -> HostArray:
    from scipy.sparse import coo_array, csgraph

    links = [coo_array((np.ones(x.nnz), x.on(HOST)), x.shape) for x in problem.patterns]
    islands: HostArray = csgraph.connected_components(sum(links))[1].astype(INT64)
    return islands


def _leave_batch() -> None:
    """After any member's error, a batch tries its members one at a time."""
    raise SolveError("expm_multiply: this matrix is too stiff for a batch")
