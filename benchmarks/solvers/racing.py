"""Races the contenders on one system, each with those of its settings that may still be best."""

import json
import math
import os
import subprocess
from collections import defaultdict
from typing import TypeAlias

Result: TypeAlias = dict[str, float]  # "first", and after repeats "seconds" and "bytes"
Saved: TypeAlias = list[tuple[str, bool]]  # as `measuring.measure` takes it

SETTINGS = {
    "argand": ["default"],
    "pardiso": [
        *("classic", "two-level", "min-degree", "two-level min-degree one-thread"),
        *("matching", "matching min-degree one-thread", "matching refining"),
        *("definite two-level", "definite min-degree"),
    ],
    "mumps": ["amd", "metis"],
    "superlu": ["MMD_AT_PLUS_A", "MMD_AT_PLUS_A thin", "COLAMD", "COLAMD thin"],
}
# Times the best peer. A setting that is further behind in its job is timed only on its first call
# at larger sizes, and is left out once it is behind in that too.
BEHIND = {"seconds": 2.5, "first": 1.5}
OUT = set(BEHIND)
FATES = {
    "seconds": "over {}× the best peer's time, so from here on only first calls are timed",
    "first": "also over {}× the best peer's first call, so left out from here on",
}
ONE_THREAD_SECONDS = 0.02  # a job that takes the peers longer is not tried on one thread
PATIENCE = 0.3, 10  # for a first call: seconds, and beyond those a multiple of the best so far


class Race:
    """Of one kind's systems, from the smallest up. `notes` lists all that was left out, and why."""

    def __init__(self, workers: dict[str, "Worker"], grows: bool) -> None:
        self._workers, self._grows = workers, grows
        self._behind: defaultdict[tuple[str, str], set[str]] = defaultdict(set)  # in which measures
        self.notes: defaultdict[str, list[str]] = defaultdict(list)

    def run(self, saved: Saved, may_be_definite: bool) -> dict[str, Result]:
        """Each contender's best, measure by measure."""
        self.notes.clear()
        self._workers["argand"].measure("default", saved, False, 0)  # fills the disk cache
        found: dict[tuple[str, str], Result] = {}
        for name, worker in self._workers.items():
            for setting in SETTINGS[name]:
                behind = self._behind[name, setting]
                if behind >= OUT or not _is_worth_trying(name, setting, found, may_be_definite):
                    continue
                firsts = (result["first"] for result in found.values())
                limit = PATIENCE[0] + PATIENCE[1] * min(firsts, default=math.inf)
                answer = worker.measure(setting, saved, "seconds" not in behind, limit)
                if isinstance(answer, str):
                    fate = ", and left out from here on" if self._grows else ""
                    self.notes[answer + fate].append(f"{name} {setting}")
                    behind |= OUT if self._grows and name != "argand" else set()
                else:
                    found[name, setting] = answer
        if self._grows:
            self._drop_those_behind(found)
        best: defaultdict[str, Result] = defaultdict(dict)
        for (name, _), result in found.items():
            best[name] |= {key: min(x, best[name].get(key, x)) for key, x in result.items()}
        return best

    def _drop_those_behind(self, found: dict[tuple[str, str], Result]) -> None:
        for (name, setting), result in found.items():
            for key, most in BEHIND.items():
                behind = self._behind[name, setting]
                is_due = name != "argand" and (key == "seconds" or "seconds" in behind)
                if is_due and result.get(key, 0) > most * _best_peer(found, key):
                    behind.add(key)
                    self.notes[FATES[key].format(most)].append(f"{name} {setting}")


def _is_worth_trying(
    name: str, setting: str, found: dict[tuple[str, str], Result], may_be_definite: bool
) -> bool:
    if "refining" in setting:
        return all(other != name for other, _ in found)
    if "one-thread" in setting:
        return not ONE_THREAD_SECONDS < _best_peer(found, "seconds") < math.inf
    return may_be_definite or "definite" not in setting


def _best_peer(found: dict[tuple[str, str], Result], key: str) -> float:
    times = (result.get(key, math.inf) for (name, _), result in found.items() if name != "argand")
    return min(times, default=math.inf)


class Worker:
    """A process of the contender's own Python, which ends with its input."""

    def __init__(self, name: str, python: str) -> None:
        # OpenBLAS's idle threads spin against the others, and only some peers have a use for them.
        threads = {} if name in ("mumps", "superlu") else {"OPENBLAS_NUM_THREADS": "1"}
        command, pipe = [python, "-m", "benchmarks.solvers.measuring"], subprocess.PIPE
        self._name = name
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=os.environ | threads
        )

    def measure(self, setting: str, saved: Saved, repeats: bool, limit: float) -> Result | str:
        """Or why it failed."""
        request = [self._name, setting, saved, repeats, limit if limit < math.inf else 0]
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())
