"""New lengths and patterns replay earlier work."""

import pytest

from tests.ops.test_lengths import check_replays, counted  # noqa: F401


@pytest.mark.parametrize("name", ["convolution", "messages"])
def test_a_new_minibatch_is_neither_traced_nor_compiled(client, counted, name):  # noqa: F811
    check_replays(client, counted, name)
