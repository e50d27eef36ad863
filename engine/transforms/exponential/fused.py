"""On the CPU, a substep is one kernel, and so is its gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.launch import compiled
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Call, Instructions, Loop
from argand.engine.ir.node import STOP_GRADIENT, Bundle, Node, Primitive, alias
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, INT64, DType, HostArray, is_complex
from argand.engine.transforms.exponential.fused_code import (
    FORWARD_ROWS,
    PASS_WORDS,
    TermKind,
    substep_code,
)
from argand.engine.transforms.exponential.laying import Laid, laid_out
from argand.engine.transforms.exponential.series import HIGHEST_DEGREE, Polynomial
from argand.engine.transforms.exponential.terms import MOST_TERMS, Term
from argand.engine.transforms.krylov.repeats import first_alike

BLOCK_BYTES = 128  # of the vector, in the rows of one block
TASK_STRETCHES = 3000  # a few microseconds, since threads meet after each product
FAR_TASK_STRETCHES = 30_000  # if they read what other cores have just written
FAR_SHARE = 0.02  # of the stretches
BUDGET_SHARE = 8  # of the memory, that the gradient's history may take


class Layout(NamedTuple):
    height: int
    boundaries: HostArray  # the first block of each task
    forward: list[Laid]
    adjoint: list[Laid]


def fused(
    terms: Sequence[Term], polynomial: Polynomial, b: Node, has_gradient: bool
) -> Node | None:
    """The polynomial of the terms' sum, times b. None if separate kernels suit them better."""
    history = (HIGHEST_DEGREE + FORWARD_ROWS) * b.nbytes * has_gradient
    if BUDGET_SHARE * history > HOST.budget.limit or len(terms) > MOST_TERMS:
        return None
    patterns, height = tuple(term.pattern for term in terms), BLOCK_BYTES // b.dtype.itemsize
    if not (found := _layout(HOST, patterns, b.shape[1], height, has_gradient)):
        return None
    factors, values = [term.factor.cast(b.dtype) for term in terms], [term.values for term in terms]
    stored = _stored(found[0].forward, values, b.dtype)
    op = Substep(found[0], tuple(is_complex(x.dtype) for x in values))
    return Node(op, (b, *factors, *values, *polynomial, *stored), b.shape, b.dtype)


@dataclass(frozen=True, eq=False)
class Substep(Primitive):
    """Of b, the factors, the values, the Polynomial, and the values as they are laid out.

    With `wanted` it is the gradient, of those and then the transposes' and the cotangent. That
    gives b's gradient, then each task's share of the wanted factors', and the wanted places'.
    """

    layout: Layout
    are_complex: tuple[bool, ...]
    wanted: Sequence[bool] = ()

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        (b, *args), [cotangent], count = node.args, cotangents, len(self.are_complex)
        assert cotangent and not self.wanted
        factors, values, adjoint = args[:count], args[count : 2 * count], self.layout.adjoint
        asked = [at for at in range(2 * count) if wanted[1 + at]]
        sizes = [len(self.layout.boundaries) - 1] * count + [x.entries.size for x in adjoint]
        types = [(b.shape, b.dtype), *(((sizes[at],), b.dtype) for at in asked)]
        op = replace(self, wanted=wanted[1 : 1 + 2 * count])
        given = (*node.args, *_stored(adjoint, values, b.dtype), cotangent)
        back, *sums = Bundle(op, given, types).results()

        def share(at: int, sums: Node) -> Node:
            if at < count:
                return sums.sum()
            return segment_sum(sums, adjoint[at - count].entries) * factors[at - count].conj()

        shares = dict(zip(asked, map(share, asked, sums), strict=True))
        return [back, *map(shares.get, range(len(args)))]

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        (height, boundaries, forward, adjoint), count = self.layout, len(self.are_complex)
        (b, *factors), goes_back = inputs[: 1 + count], bool(self.wanted)
        given, wanted = iter(inputs[1 + 2 * count :]), self.wanted or [False] * 2 * count
        kinds = tuple(map(TermKind, self.are_complex, wanted, wanted[count:]))
        tasks, stride = len(boundaries) - 1, (int(boundaries[-1]) + 1) * height
        rows = Buffer(height + stride * (FORWARD_ROWS + HIGHEST_DEGREE * goes_back), b.dtype)
        passes, goes_on = Buffer(tasks * PASS_WORDS, INT64), Buffer(1, BOOL)
        args = [b.size, stride, boundaries, passes, goes_on, rows, b, *factors]
        args += [next(given) for _ in Polynomial._fields]
        matrices = forward + adjoint * goes_back
        for laid in matrices:
            args += [laid.offsets, laid.starts, next(given), next(given)]
        scattered = tuple(laid.is_scattered for laid in matrices)
        kernel = compiled(substep_code, b.dtype, height, kinds, scattered)
        work = sum(laid.entries.size for laid in forward) * b.dtype.itemsize
        if tasks == 1:
            yield Call(kernel, [*args, *given, *outputs], 1, work * HIGHEST_DEGREE // 4)
        else:
            call = Call(kernel, [*args, *given, *outputs], tasks, work)
            yield [backend.clear(passes), call, Loop(goes_on, call)]


def _stored(terms: Sequence[Laid], values: Sequence[Node], dtype: DType) -> list[Node]:
    """For each term, a row of values for each stretch, and an equal row that is read instead."""
    nodes = []
    for laid, own in zip(terms, values, strict=True):
        order, count = laid.entries if own.dtype == dtype else laid.paired, int(laid.offsets[-1])
        rows = gather(alias(STOP_GRADIENT, own), order).reshape((count, order.size // count))
        nodes += [rows, first_alike(rows)]
    return nodes


@plan
def _layout(
    device: Device, patterns: tuple[Pattern, ...], width: int, height: int, has_adjoint: bool
) -> list[Layout]:
    """One, or none if the patterns don't suit."""
    matrices = [*patterns, *(_transposed(device, x) for x in patterns if has_adjoint)]
    found = [x for pattern in matrices for x in laid_out(device, pattern, width, height)]
    if len(found) < len(matrices):
        return []
    forward, adjoint = found[: len(patterns)], found[len(patterns) :]
    return [Layout(height, _boundaries(forward, height), forward, adjoint)]


def _boundaries(terms: Sequence[Laid], height: int) -> HostArray:
    """Tasks are as many as a power of two. They shape the sums, so the threads don't count."""
    before = np.sum([laid.offsets + np.arange(laid.offsets.size) for laid in terms], axis=0)
    middle = len(before) // 2
    upper = [x.starts.reshape(x.offsets[-1], -1)[: x.offsets[middle], 0] for x in terms]
    crossing = sum((starts > middle * height).sum() for starts in upper)
    each = FAR_TASK_STRETCHES if 2 * crossing > FAR_SHARE * before[-1] else TASK_STRETCHES
    tasks = 1 << (max(int(before[-1]) // each, 1).bit_length() - 1)
    cuts = np.searchsorted(before, np.linspace(0, before[-1], tasks + 1))
    return np.unique(cuts).astype(np.int64)


@plan
def _transposed(device: Device, pattern: Pattern) -> Pattern:
    return Pattern(pattern.coords[::-1], canonical=False)
