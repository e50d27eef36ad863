"""Random graphs over random patterns, each as a Case that `check` accepts."""

import contextlib
from typing import NamedTuple

import numpy as np

import argand as ag

from .record import Case, Record, as_tuple
from .records import RECORDS
from .samples import Sample, coo, csr, dense

BOUND = 8  # on values, which keeps finite differences accurate


class Node(NamedTuple):
    """The result of an input or an earlier step."""

    number: int


def replay(steps, inputs, function_of):
    """The inputs, followed by each step's last result."""
    results = list(inputs)

    def resolve(arg):
        if isinstance(arg, list):
            return [resolve(item) for item in arg]
        return results[arg.number] if isinstance(arg, Node) else arg

    for name, args, attrs in steps:
        results.append(as_tuple(function_of(name)(*map(resolve, args), **attrs))[-1])
    return results


def reference_of(name):
    return RECORDS[name].reference


class Builder:
    """Adds steps one at a time, keeping those whose results are tame."""

    def __init__(self, rng, inputs, steps):
        self.rng, self.results, self.steps = rng, list(inputs), steps
        self.most_elements = max(600, *(3 * x.array.size for x in inputs))

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def pick(self, fits=lambda x: True):
        """A node that fits, more likely a recent one, with its value."""
        numbers = [number for number, result in enumerate(self.results) if fits(result)]
        if not numbers:
            raise LookupError
        number = max(self.choose(numbers), self.choose(numbers))
        return Node(number), self.results[number]

    def add(self, name, *args, bound=BOUND, **attrs):
        with np.errstate(all="ignore"):
            result = replay([(name, args, attrs)], self.results, reference_of)[-1]
        small = result.array.size <= self.most_elements and result.ndim <= 4
        if not (small and (np.abs(result.values) < bound).all()):
            raise LookupError
        self.steps.append((name, args, attrs))
        self.results.append(result)
        return Node(len(self.results) - 1)

    def unary(self):
        node, x = self.pick()
        names = ["neg", "conj", "real", "imag", "square", "sin", "sinh", "expm1"]
        names += [self.choose(["ones_like", "zeros_like"])] + ([] if x.sparse else ["exp", "cos"])
        if (np.abs(x.values) > 0.1).all():
            names += ["abs", "sign"] + ["leaky_relu"] * (x.dtype.kind == "f")
        self.add(self.choose(names), node)

    def scaled(self):
        self.add("multiply", self.pick()[0], self.choose([0.5, -1, 2, 0.3 - 0.4j, 1, 0]))

    def binary(self):
        left, x = self.pick()
        right, y = self.pick(lambda y: y.shape == x.shape)
        names = ["add", "subtract", "multiply", "multiply", "vdot"]
        if x.dtype.kind == y.dtype.kind == "f":
            names.append("complex")
        self.add(self.choose(names), left, right)

    def broadcast(self):
        left, x = self.pick()
        right, y = self.pick(lambda y: not y.sparse and y.shape == x.shape[x.ndim - y.ndim :])
        names = ["multiply", "add_bias"] + ["divide"] * bool((np.abs(y.values) > 0.2).all())
        self.add(self.choose(names), left, right)

    def convert(self):
        node, x = self.pick(lambda x: x.sparse)
        names = ["to_dense", "coalesce", "to_sparse_coo"] + ["to_sparse_csr"] * (x.ndim in (2, 3))
        self.add(self.choose(names), node)

    def revalue(self):
        node, _ = self.pick(lambda x: x.sparse)
        self.add("with_values", node, self.add("cos", self.add("values", node)))

    def mask(self):
        mask, pattern = self.pick(lambda x: x.sparse)
        self.add("mask_as", self.pick(lambda x: x.shape == pattern.shape)[0], mask)

    def join(self):
        name = self.choose(["add_n", "stack", "concat"])
        first, x = self.pick(lambda x: x.ndim)

        def fits(y):
            return y.shape == x.shape and (name == "add_n" or y.sparse_dim == x.sparse_dim)

        nodes = [first, *(self.pick(fits)[0] for _ in range(self.choose([1, 2])))]
        self.add(name, nodes, **({} if name == "add_n" else {"axis": self.axis(x)}))

    def axis(self, x):
        return int(self.rng.integers(-x.ndim, x.ndim))

    def reduce(self):
        node, x = self.pick(lambda x: x.ndim and all(x.shape))
        name, axis = self.choose(["sum", "sum", "mean"]), self.choose([None, *[self.axis(x)] * 3])
        self.add(name, node, axis=axis, keepdim=self.choose([False, False, True]))

    def rearrange(self):
        node, x = self.pick(lambda x: x.ndim and all(x.shape))
        axis = self.axis(x)
        length = x.shape[axis]
        name, attrs = self.choose(
            [
                ("transpose", {"perm": self.rng.permutation(x.ndim).tolist()}),
                ("reshape", {"shape": list(x.shape[::-1])}),
                ("slice", {"axes": [axis], "starts": [1], "ends": [length]}),
                ("take", {"indices": self.rng.integers(0, length, length), "axis": axis}),
                ("select", {"index": int(self.rng.integers(length)), "axis": axis}),
            ]
        )
        self.add(name, node, **attrs)

    def product(self):
        left, x = self.pick(lambda x: x.ndim in (2, 3))

        def fits(y):
            return (
                y.ndim
                and y.shape[: max(y.ndim - 1, 1)] in [x.shape[-1:], x.shape[::2]][: x.ndim - 1]
            )

        self.add("matmul", left, self.pick(fits)[0])

    def diagonal(self):
        node, _ = self.pick(lambda x: x.ndim in (1, 2) and x.array.size ** (2 / x.ndim) < 10**6)
        self.add("diag", node, k=self.choose([0, 0, 1, -1]))

    def kron(self):
        left, x = self.pick(lambda x: x.ndim and x.array.size < 30)
        self.add("kron", left, self.pick(lambda y: y.ndim == x.ndim and y.array.size < 30)[0])

    def sampled_product(self):
        mask, pattern = self.pick(lambda x: x.sparse and x.ndim == 2)
        left, x = self.pick(lambda x: x.ndim == 2 and x.shape[0] == pattern.shape[0])
        right, _ = self.pick(lambda y: y.shape == (x.shape[1], pattern.shape[1]))
        self.add("masked_matmul", left, right, mask)

    def normalise(self):
        node, x = self.pick(lambda x: x.ndim and x.values.size and (abs(x.values) > 0.01).all())
        self.add("norm" if x.dtype.kind == "c" else "softmax", node, axis=self.axis(x))

    def grow(self, count):
        moves = [self.unary, self.unary, self.binary, self.binary, self.binary, self.scaled]
        moves += [self.broadcast, self.convert, self.revalue, self.mask, self.join, self.reduce]
        moves += [self.rearrange, self.rearrange, self.product, self.product]
        moves += [self.diagonal, self.kron, self.sampled_product, self.normalise]
        while len(self.steps) < count:
            with contextlib.suppress(LookupError):
                self.choose(moves)()

    def finish(self):
        """End with a real loss that depends on every step."""
        flat = [arg for _, args, _ in self.steps for arg in args]
        used = [item for arg in flat for item in (arg if isinstance(arg, list) else [arg])]
        made = range(len(self.results) - len(self.steps), len(self.results))
        leaves = [Node(number) for number in made if Node(number) not in used]
        terms = []
        for leaf in leaves:
            term = self.add("multiply", leaf, 0.06 + 0.08j)
            if self.rng.random() < 0.7:  # the others get one cotangent for all their entries
                term = self.add("expm1", term)
            terms.append(self.add("real", self.add("sum", term, bound=np.inf), bound=np.inf))
        self.add("add_n", terms, bound=np.inf)
        return [*leaves, Node(len(self.results) - 1)]


def random_inputs(rng, n):
    shape = [(n, n), (n, n), (n, n), (2, n, n), (n,)][rng.integers(5)]
    layouts = [coo(*shape), coo(*shape, sparse_dim=1), *[csr(*shape)] * 2 * (len(shape) > 1)]
    inputs = [dense(*shape), dense(n)]
    for _ in range(3):
        inputs.append(
            layouts[rng.integers(len(layouts))].but(
                fill=[0, 0.3, 0.6, 0.6, 0.6, 1][rng.integers(6)],
                pattern=int(rng.integers(2) * rng.integers(1000)),
                unsorted=rng.random() < 0.4,
                duplicates=rng.random() < 0.2,
                dtype="float64" if rng.random() < 0.25 else None,
            )
        )
    return inputs


def random_case(seed, steps=12, length=None):
    """Its results are the graph's unused steps, then a real loss over them."""
    rng, program, outputs = np.random.default_rng(seed), [], []

    def interpreter(function_of):
        def interpret(*inputs):
            results = replay(program, inputs, function_of)
            return [results[node.number] for node in outputs]

        return interpret

    call = interpreter(lambda name: getattr(ag, name))
    record = Record(f"graph{seed}", interpreter(reference_of), [], call=call, slack=30)
    index_dtype, order = ("int32", "int64")[seed % 2], 1 + (seed % 3 == 0)
    inputs = random_inputs(rng, length or int(rng.integers(1, 6)))
    case = Case(record, Sample(*inputs), "complex128", index_dtype, order)
    builder = Builder(rng, case.operands(case.rng()), program)
    builder.grow(steps)
    outputs += builder.finish()
    return case
