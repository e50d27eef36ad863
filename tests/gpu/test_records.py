"""The op records on the emulator. On a real GPU, `pytest tests/ops --device gpu` runs them all."""

import pytest

from tests.ops import CASES, check, covering

from .conftest import client_of

pytestmark = pytest.mark.emulated

SMALL = [case for case in CASES if not case.sample.large]


@pytest.mark.parametrize("case", covering(SMALL, per_op=2), ids=str)
def test_op(emulated, case):
    check(client_of(emulated), case, order=1)
