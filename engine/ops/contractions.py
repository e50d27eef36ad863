"""Sums of products over named axes, spelled in matmul, multiply and sum."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from argand.engine.errors import GraphError, LimitError
from argand.engine.ops.attrs import Integer, OptionalDType, Text
from argand.engine.ops.idioms.shapes import ravel
from argand.engine.ops.linalg import GROUP
from argand.engine.ops.rules import common_dtype
from argand.engine.ops.table import op
from argand.engine.tensors.graph import OPS, Tensor, apply

MAX_OPERANDS = 64
TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class _Term(NamedTuple):
    """A tensor, and a letter for each of its axes."""

    tensor: Tensor
    letters: str

    def arranged(self, order: str) -> Tensor:
        if order == self.letters:
            return self.tensor
        return apply("transpose", self.tensor, [self.letters.index(each) for each in order])

    def among(self, letters: str) -> str:
        return "".join(each for each in letters if each in self.letters)

    def summed_to(self, wanted: str) -> "_Term":
        axes = [at for at, letter in enumerate(self.letters) if letter not in wanted]
        if not axes:
            return self
        total = apply("sum", self.tensor, axes, self.tensor.dtype)
        return _Term(total, "".join(each for each in self.letters if each in wanted))


def _spelled_out(term: str, rank: int) -> str:
    """With letters of their own, counted from the right, for the axes that ... stands for."""
    return term.replace("...", "".join(chr(ord("α") + at) for at in reversed(range(rank))))


def _parse(subscripts: str, operands: Sequence[Tensor]) -> tuple[list[_Term], str]:
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    given = left.split(",")
    if len(given) != len(operands) or not all(map(TERM.fullmatch, [*given, result])):
        raise GraphError(
            f"{subscripts!r:.80} must have letters for each of the {len(operands)} operands,"
            " as in 'ij,jk->ik'"
        )
    terms, batch = [], 0
    for term, x in zip(given, operands, strict=True):
        rank = x.ndim - len(term.replace("...", ""))
        if rank < 0 or (rank and "..." not in term) or None in x.shape:
            raise GraphError(f"{term!r:.80} doesn't fit shape {x.spec.shape}")
        terms.append(_Term(x, _spelled_out(term, rank)))
        batch = max(batch, rank)
    if not arrow:
        result = "..." + "".join(sorted(c for c in set(left) if c.isalpha() and left.count(c) == 1))
    output, known = _spelled_out(result, batch), {c for term in terms for c in term.letters}
    if len(set(output)) < len(output) or set(output) - known or (batch and "..." not in result):
        raise GraphError(f"the result {result!r:.80} must name distinct axes of the operands")
    return terms, output


def _lengths(terms: list[_Term]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for tensor, letters in terms:
        for letter, length in zip(letters, tensor.spec.shape, strict=True):
            known = lengths.get(letter, 1)
            if 1 not in (known, length) and known != length:
                name = letter if letter.isascii() else "..."
                raise GraphError(f"axis {name} has lengths {known} and {length}")
            lengths[letter] = known if length == 1 else length
    return lengths


def _simplified(term: _Term, lengths: dict[str, int]) -> _Term:
    """Without the axes that are broadcast, and with diagonals taken where a letter repeats."""
    x, letters = term
    kept = [at for at, letter in enumerate(letters) if x.spec.shape[at] == lengths[letter]]
    if len(kept) < len(letters):
        x = apply("reshape", x, [x.spec.shape[at] for at in kept])
        letters = "".join(letters[at] for at in kept)
    while twice := next((letter for letter in letters if letters.count(letter) > 1), None):
        first = letters.index(twice)
        x = apply("diagonal", x, 0, first, letters.index(twice, first + 1))
        letters = letters.replace(twice, "", 2) + twice
    return _Term(x, letters)


def _product(x: _Term, y: _Term, wanted: str, lengths: dict[str, int]) -> _Term:
    def shaped(term: _Term, *groups: str) -> Tensor:
        shape = [math.prod(lengths[each] for each in term.among(group)) for group in groups]
        return apply("reshape", term.arranged(term.among("".join(groups))), shape)

    shared = y.among(x.letters)
    batch, inner = ("".join(c for c in shared if (c in wanted) == keep) for keep in (True, False))
    rows, cols = ("".join(c for c in z.letters if c not in shared) for z in (x, y))
    # A sparse tensor that is only scaled and summed stays sparse, where matmul would fill it in.
    only_scales = batch and (
        (x.tensor.spec.sparse and not cols) or (y.tensor.spec.sparse and not rows)
    )
    if not inner or only_scales:
        letters = x.letters + cols
        return _Term(shaped(x, *letters) * shaped(y, *letters), letters).summed_to(wanted)
    product = shaped(x, batch, rows, inner) @ shaped(y, batch, inner, cols)
    letters = batch + rows + cols
    return _Term(apply("reshape", product, [lengths[each] for each in letters]), letters)


def _cost(x: _Term, y: _Term, lengths: dict[str, int]) -> float:
    """The multiplications of a product, with a sparse tensor guessed to have a few in each row."""
    cost = math.prod(float(lengths[each]) for each in {*x.letters, *y.letters})
    for tensor, _ in (x, y):
        if tensor.spec.sparse and tensor.size:
            cost *= (tensor.nnz or max(tensor.spec.shape)) / tensor.size
    return cost


def _spread_operands(subscripts: Any = None, *operands: Any, **named: Any) -> Tensor | None:
    """They are typed one by one, and travel as a list. The order of work is always chosen."""
    named.pop("optimize", None)
    return OPS["einsum"](subscripts=subscripts, operands=operands, **named) if operands else None


@op(GROUP, divert=_spread_operands)
def einsum(subscripts: Text, operands: Sequence[Tensor]) -> Tensor:
    """NumPy's sum of products, as in `einsum("ij,j->i", A, x)`. Operands may be sparse."""
    if len(operands) > MAX_OPERANDS:
        raise LimitError(f"{len(operands)} operands are given; the limit is {MAX_OPERANDS}")
    dtype = common_dtype(x.spec for x in operands)
    alike = [x if x.dtype == dtype or x.dtype.kind in "fc" else x.astype(dtype) for x in operands]
    terms, output = _parse(subscripts, alike)
    lengths = _lengths(terms)
    terms = [_simplified(term, lengths) for term in terms]

    def wanted_beside(*places: int) -> str:
        return output + "".join(t.letters for at, t in enumerate(terms) if at not in places)

    terms = [term.summed_to(wanted_beside(at)) for at, term in enumerate(terms)]
    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        first, second = min(pairs, key=lambda at: _cost(terms[at[0]], terms[at[1]], lengths))
        terms[first] = _product(terms[first], terms[second], wanted_beside(first, second), lengths)
        del terms[second]
    return apply("copy", terms[0].arranged(output))


@op(GROUP)
def outer(x: Tensor, y: Tensor) -> Tensor:
    """The matrix of each element of x times each of y. It is sparse if either is."""
    return ravel(x)[:, None] * ravel(y)[None]


@op(GROUP)
def trace(
    x: Tensor,
    offset: Integer = 0,
    axis1: Integer = 0,
    axis2: Integer = 1,
    dtype: OptionalDType = None,
) -> Tensor:
    """The sum along a diagonal of two axes."""
    return apply("sum", apply("diagonal", x, offset, axis1, axis2), -1, dtype)
