"""The scaling benchmark reaches every op, and its peers compute the same. No time is asserted."""

import numpy as np
import pytest

from benchmarks import everyday, scaling

from . import RECORDS

UNTIMED = {"copy", "grad", "log_determinant", "select"}  # part of other ops, or of every job
UNTIMED |= {"exp_imaginary"}  # in the power flows
UNTIMED |= {"eigh", "eigs", "eigsh", "expm_multiply", "jacobian", "jvp", "slogdet"}  # in whole jobs


@pytest.fixture(scope="module")
def inputs():
    return scaling.make_inputs("mesh", 20_000)


def test_every_op_has_a_job():
    names = [*scaling.JOBS, *everyday.JOBS, *everyday.LAYERS]
    assert {name.split("-")[0].rstrip("*") for name in names} >= set(RECORDS) - UNTIMED


@pytest.mark.parametrize("job", scaling.JOBS.values(), ids=scaling.JOBS)
def test_the_peer_agrees(client, inputs, job):
    result = scaling.runner(client, job, inputs)()
    with np.errstate(all="ignore"):
        assert scaling.agree(result, scaling.call(job.peer, inputs))


@pytest.fixture(scope="module")
def everyday_inputs():
    return everyday.make_inputs(2_000)


@pytest.mark.parametrize("job", everyday.JOBS.values(), ids=everyday.JOBS)
def test_the_everyday_peer_agrees(client, everyday_inputs, job):
    result = scaling.runner(client, job, everyday_inputs)()
    assert everyday.agree(result, scaling.call(job.peer, everyday_inputs))
