"""Every op's record, on the local client."""

import pytest

from argand.engine.ops import OPS

from . import CASES, RECORDS, check, covering
from .checks import check_refusal

REFUSALS = [
    pytest.param(record, refusal, id=f"{record.name}-{refusal.sample}")
    for record in RECORDS.values()
    for refusal in record.refusals
]


def test_every_op_has_a_record():
    assert sorted(RECORDS) == sorted(OPS)


def test_a_covering_slice_has_every_op_type_and_format():
    chosen = covering(CASES, per_op=2)
    assert len(chosen) == 2 * len(RECORDS)
    assert {case.record.name for case in chosen} == set(RECORDS)
    assert {case.dtype for case in chosen} == {case.dtype for case in CASES}
    assert {x.format for case in chosen for x in case.sample.inputs} == {"dense", "coo", "csr"}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_op(client, case):
    check(client, case)


@pytest.mark.parametrize(("record", "refusal"), REFUSALS)
def test_refusal(client, record, refusal):
    check_refusal(client, record, refusal)
