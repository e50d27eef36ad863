"""exp(A) b as a primitive, which takes one of three routes by the number of its substeps."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from argand.engine.compiler.lowering import Lowering
from argand.engine.compiler.program import compute
from argand.engine.errors import ArgandError, SolveError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions, When
from argand.engine.ir.node import STOP_GRADIENT, Bundle, Node, Primitive, alias
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.primitives.taking import require
from argand.engine.ir.subgraph import Subgraph, enclose, parameter
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.dtypes import Array, is_complex, real_of
from argand.engine.transforms.exponential.bounds import bounds_of
from argand.engine.transforms.exponential.problem import Problem, Question, pulled_back
from argand.engine.transforms.exponential.substeps import Table
from argand.engine.transforms.exponential.terms import diagonal_of, is_diagonal, terms_of, whole

FEW_SUBSTEPS = 64  # for more, the host looks for a quicker way


def expm_multiply(lowering: Lowering, values: Node, pattern: Pattern, b: Node) -> Node:
    """For a matrix b, in whose type it is computed."""
    device, real = lowering.device, real_of(b.dtype)
    matrix = whole(values, pattern, b.dtype if is_complex(values.dtype) else real)
    if is_diagonal(device, pattern):
        rates = diagonal_of(device, matrix)
        is_faulty = rates.map("isfinite").map("not").sum()
        rates = require(rates, is_faulty, functools.partial(_refuse, lowering.step))
        return broadcast(rates.map("exp").reshape((b.shape[0], 1)), b.shape) * b
    terms = terms_of(device, matrix, lowering.depth > 1)
    factors, arrays, patterns = zip(*terms, strict=True)
    table = lowering.shared((Table, real), lambda: Table.on(device, real))
    question = Question(Problem.plain(patterns), [b, *factors, *arrays], bounds_of(device, terms))
    return _answer(table, lowering.step, question)[0]


def _refuse(step: int | None) -> None:
    error = SolveError("expm_multiply: A holds NaN or infinity")
    error.step = step
    raise error


def _answer(table: Table, blamed: int | None, question: Question) -> list[Node]:
    """What depends on the plain matrix alone is computed before the primitive, and so before any
    loop that doesn't change it."""
    given = question.nodes
    parameters = {at: parameter(given[at].shape, given[at].dtype) for at in question.linear}
    inner = question.about([parameters.get(at, x) for at, x in enumerate(given)])
    single, few = (inner.by_series(table, most) for most in (1, FEW_SUBSTEPS))
    routes, captured = enclose(list(parameters.values()), single + few)
    substeps, _ = table.choose(question.bounds)
    is_single, are_few = substeps.map("equal", 1), substeps.map("less_equal", FEW_SUBSTEPS)
    flags = is_single, are_few.map("and", is_single.map("not")), are_few.map("not")
    args = (*given, *flags, *(alias(STOP_GRADIENT, x) for x in captured))
    op = Exponential(table, blamed, question.blank(), routes)
    return Bundle(op, args, [(x.shape, x.dtype) for x in single]).results()


@dataclass(frozen=True, eq=False)
class Exponential(Primitive):
    """Of the question's nodes, a flag for each route, and what the first two routes capture."""

    table: Table
    blamed: int | None  # the step of the graph of ops that errors name
    question: Question
    routes: Subgraph

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        question = self.question.about(node.args)
        problem, operands, bounds, cotangent, differentiated = question
        asked = tuple(at for at in range(len(operands)) if wanted[at])
        answer = functools.partial(_answer, self.table, self.blamed)
        if not cotangent:
            found = answer(Question(problem, operands, bounds, cotangents[0], asked))
            shares = dict(zip(asked, found, strict=True))
        else:  # a gradient's product with some changes is the cotangent's with their tangent
            changes = {at: x for at, x in zip(differentiated, cotangents, strict=True) if x}

            def tangent(operands: Sequence[Node]) -> Node:
                return answer(Question(*problem.tangent(operands, changes), bounds))[0]

            shares = dict(zip(asked, pulled_back(tangent, operands, cotangent, asked), strict=True))
            if wanted[len(operands)]:
                shares[len(operands)] = tangent(operands)
        return [shares.get(at) for at in range(len(wanted))]

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        count, results = len(self.question.nodes), self.routes.results
        given, (is_single, are_few, are_many, *captured) = inputs[:count], inputs[count:]
        read = [*(given[at] for at in self.question.linear), *captured]
        yield When(is_single, compute(backend, results[: len(outputs)], outputs, read))
        yield When(are_few, compute(backend, results[len(outputs) :], outputs, read))

        def on_host(checkpoint: Checkpoint, *arrays: Array) -> None:
            from argand.engine.transforms.exponential.stiff import answer  # it loads the solvers

            try:
                results = answer(backend, self.question, arrays[:count], checkpoint)
            except ArgandError as error:
                error.step = self.blamed
                raise
            for target, result in zip(arrays[count:], results, strict=True):
                backend.device.copy_into(target, result)

        yield When(are_many, HostCall(on_host, [*given, *outputs]))
