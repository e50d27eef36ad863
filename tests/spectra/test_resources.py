"""Searches stay within their memory and their time."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.engine import Engine
from argand.engine.runtime.device import HOST_BUDGET, HOST_CACHE
from argand.engine.tensors.graph import flatten
from argand.engine.transforms.spectra.routines import Routine

from .problems import line


def test_too_many_pairs_are_refused_at_once(local):
    with pytest.raises(ag.LimitError, match="past the limit of 4,096 rows"):
        local.run(ag.eigsh(line(20_000), 3000)[0])


def test_a_basis_past_the_budget_is_refused(local):
    limit = HOST_BUDGET.limit
    HOST_BUDGET.set_limit(HOST_BUDGET.reserved + 100_000_000)
    try:
        with pytest.raises(ag.LimitError, match="the basis of eigs"):
            local.run(ag.eigs(line(200_000), 20)[0])
    finally:
        HOST_BUDGET.set_limit(limit)


def test_a_search_stops_at_the_checkpoint_and_gives_back_its_memory():
    graph, tensors = flatten([ag.eigs(line(3000), 2, which="SR")[0]])
    calls, reserved = itertools.count(), HOST_BUDGET.reserved

    def checkpoint():
        if next(calls) >= 1000:
            raise ag.DeadlineError("stop")

    with pytest.raises(ag.DeadlineError):
        Engine("cpu").run(graph, [x.source for x in tensors[: graph.inputs]], checkpoint)
    assert HOST_BUDGET.reserved == reserved


def test_a_dense_solver_takes_over_where_the_iteration_stalls(local):
    values = local.run(ag.eigs(np.roll(np.eye(100), 1, 0), 3)[0])
    np.testing.assert_allclose(values**100, 1, atol=1e-10)


def test_the_compiled_parts_of_a_search_are_charged_to_the_cache(local):
    """A product by diagonals has an index for each entry, which only such a part holds."""
    A = line(30_011) + sp.diags_array(np.arange(30_011.0) ** 8)
    local.run(ag.eigsh(A, 1)[0])
    routines = [x for x in HOST_CACHE._entries.values() if isinstance(x.value, Routine)]
    assert max(sum(x.held.values()) for x in routines) > 12 * A.nnz
    assert max(x.value.held_bytes for x in routines) > 12 * A.nnz
