"""A slice of the records and random graphs, through a real server."""

import pytest

import argand as ag

from . import CASES, check, covering
from .random_graphs import random_case

SMALL = [case for case in CASES if not case.sample.large]


@pytest.fixture(scope="module")
def client(server):
    with ag.connect(server.url) as client:
        yield client


@pytest.mark.parametrize("case", covering(SMALL, per_op=2), ids=str)
def test_op(client, case):
    check(client, case, order=1)


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_graph(client, seed):
    check(client, random_case(seed))
