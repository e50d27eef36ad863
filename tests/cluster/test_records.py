"""The op records through two workers. CLUSTER_RECORDS=all runs every sample, and not a slice."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import argand as ag

from ..ops import CASES, RECORDS, check, covering
from ..ops.checks import check_refusal
from ..ops.plain import from_result
from ..ops.record import as_tuple


def chosen_cases():
    if os.environ.get("CLUSTER_RECORDS") != "all":
        return covering([case for case in CASES if not case.sample.large], per_op=2)
    by_sample = {}
    for case in CASES:
        by_sample.setdefault((case.record.name, id(case.sample)), []).append(case)
    return [cases[at % len(cases)] for at, cases in enumerate(by_sample.values())]


CHOSEN = chosen_cases()


class Twins:
    """Runs everything on the cluster and in this process, which must agree in every bit."""

    def __init__(self, client):
        self.remote, self.local = client, ag.local("cpu")

    def run(self, *tensors):
        results = self.remote.run(*tensors)
        for there, here in zip(as_tuple(results), as_tuple(self.local.run(*tensors)), strict=True):
            assert type(there) is type(here)
            assert bits(there) == bits(here)
        return results


def bits(result):
    plain = from_result(result)
    coords = plain.coords.tobytes() if plain.sparse else None
    return plain.format, plain.shape, plain.dtype, coords, plain.values.tobytes()


@pytest.mark.parametrize("part", range(8))
def test_ops_give_one_machines_results(client, notes, part):
    twins = Twins(client)

    def check_case(case):
        try:
            check(twins, case, order=1)
        except Exception as error:
            error.add_note(str(case))
            raise

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check_case, CHOSEN[part::8]))
    assert len(set(notes.pids("run"))) == 2


def test_ops_refuse_what_one_machine_does(client):
    for record in RECORDS.values():
        for refusal in record.refusals:
            if refusal.needs_data:
                check_refusal(client, record, refusal)
