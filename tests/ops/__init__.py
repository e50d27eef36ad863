"""An independent check of every op, against dense NumPy and finite differences.

`records/` holds one Record for each op: samples, a reference and the calls that it refuses. A new
op needs only a record. `CASES` crosses the records with value and index types, and
`check(client, case)` checks one case's values, gradients and second derivatives.

The tests here take their client from the `client` fixture: `pytest tests/ops --device gpu` runs
them on a GPU. To run the records through any other client, which needs only `run`:

    from tests.ops import CASES, check, covering

    @pytest.mark.parametrize("case", covering(CASES, per_op=2), ids=str)
    def test_op(my_client, case):
        check(my_client, case, order=1)

`covering` picks the few cases of each op that differ most in type and layout. Filter `CASES` first
to narrow it, by `case.record.name`, `case.dtype`, `case.index_dtype` or `case.sample.large`.
`order=0` checks values alone, in one run; 1 adds one run for the gradients; 2 adds several more.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.checks", f"{__name__}.plain")

from .checks import check  # noqa: E402
from .record import cases_of, covering  # noqa: E402
from .records import RECORDS  # noqa: E402

CASES = [case for record in RECORDS.values() for case in cases_of(record)]

__all__ = ["CASES", "RECORDS", "check", "covering"]
