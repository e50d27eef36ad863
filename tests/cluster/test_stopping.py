"""Named to come last, since it stops the shared cluster."""

import json

from .conftest import eventually, family


def test_it_logs_in_json_and_leaves_no_process_behind(cluster, client):
    processes = family(cluster)
    cluster.stop()
    assert cluster.process.returncode == 0
    eventually(lambda: all(not p.is_running() or p.status() == "zombie" for p in processes))
    lines = [line for line in cluster.output.splitlines() if not line.startswith("Argand is")]
    assert "stopped" in [json.loads(line)["message"] for line in lines]
