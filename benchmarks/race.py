"""Runs one job's contenders in turn, checks their results, and times them."""

import itertools
import multiprocessing
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from benchmarks import agreement, contenders, machine
from benchmarks.contenders import Step
from benchmarks.jobs import JOBS, Problem, Workload, make_problem

TURN_SECONDS = 0.05  # a quick contender is called repeatedly for this long in each round
HOPELESS = 3  # a peer this many times slower than the best peer sits out after two rounds

_scales = (1 + n / 2**20 for n in itertools.count(1))  # all distinct in single precision too
_variants = itertools.count(1)  # no job meets a pattern that an earlier job has seen


@dataclass
class Outcome:
    status: str = "ok"  # or "refused", "wrong" or "skipped"
    reason: str = ""
    samples: list[float] = field(default_factory=list)  # seconds, one for each round
    peak_bytes: int | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except agreement.Disagreement as error:
            self.status, self.reason = "wrong", str(error)
        except Exception as error:
            self.status, self.reason = "refused", f"{type(error).__name__}: {error}"


@dataclass
class Race:
    job: str
    entries: int
    least_bytes: int
    outcomes: dict[str, Outcome]

    @property
    def finished(self) -> dict[str, Outcome]:
        return {name: outcome for name, outcome in self.outcomes.items() if outcome.status == "ok"}

    @property
    def fastest_peer(self) -> str | None:
        peers = {name: o.seconds for name, o in self.finished.items() if name != "argand"}
        return min(peers, key=peers.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        if self.fastest_peer is None or "argand" not in self.finished:
            return None
        return self.outcomes[self.fastest_peer].seconds / self.outcomes["argand"].seconds


def run_race(
    job: str,
    workload: Workload,
    names: Sequence[str],
    rounds: int,
    first_call: bool = False,
    check: bool = True,
) -> Race:
    """Each round gives every contender one turn, so that drift in the machine affects all alike."""
    problem = make_problem(JOBS[job], workload)
    race = Race(job, problem.inputs[0].nnz, problem.least_bytes, {})
    steps = _warm_up(problem, names, race, check)
    for turn in range(rounds):
        if first_call:
            problem = make_problem(JOBS[job], workload, next(_variants))
        for name in _still_in(race, turn):
            if len(names) > 1:
                machine.settle()
            with (outcome := race.outcomes[name]).noting_failure():
                if first_call:
                    sample = machine.seconds(partial(_cold_call, name, problem), workload.device)
                else:
                    sample = _steady_seconds(steps[name], workload.device)
                outcome.samples.append(sample)
    return race


def measure_memory(race: Race, workload: Workload) -> None:
    """A new process for each contender, so that none gains from buffers pooled earlier."""
    for name, outcome in race.finished.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            outcome.peak_bytes = process.submit(_peak_bytes, name, race.job, workload).result()


def _warm_up(problem: Problem, names: Sequence[str], race: Race, check: bool) -> dict[str, Step]:
    try:
        expected = agreement.reference(problem) if check else None
    except (RuntimeError, MemoryError) as error:  # such as a singular matrix from a file
        race.outcomes = {name: Outcome("skipped", f"no reference: {error}") for name in names}
        return {}
    steps = {}
    for name in names:
        with race.outcomes.setdefault(name, Outcome()).noting_failure():
            step = contenders.load(name)(problem)
            if step is None:
                del race.outcomes[name]
                continue
            results = step(agreement.SCALE)
            if expected is not None:
                agreement.check(problem, results, expected)
            steps[name] = step
    return steps


def _still_in(race: Race, turn: int) -> list[str]:
    if turn < 2 or race.fastest_peer is None:
        return list(race.finished)
    limit = HOPELESS * race.outcomes[race.fastest_peer].seconds
    return [name for name, o in race.finished.items() if name == "argand" or o.seconds < limit]


def _steady_seconds(step: Step, device: str) -> float:
    samples: list[float] = []
    while sum(samples) < TURN_SECONDS:
        samples.append(machine.seconds(partial(step, next(_scales)), device))
    return statistics.median_low(samples)


def _cold_call(name: str, problem: Problem, calls: int = 1) -> Step:
    step = contenders.load(name)(problem)
    assert step is not None
    for _ in range(calls):
        step(next(_scales))
    return step


def _peak_bytes(name: str, job: str, workload: Workload) -> int:
    """Set-up and two calls, beyond the caller's own inputs and the library's start-up."""
    _cold_call(name, make_problem(JOBS[job], replace(workload, size=1000)))
    return machine.peak_bytes(partial(_cold_call, name, make_problem(JOBS[job], workload), 2))
