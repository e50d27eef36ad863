"""The results as a table, as JSON and as a chart."""

import json
import statistics
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.jobs import JOBS, Workload
from benchmarks.race import Outcome, Race

NOISY_CORES = 0.2


@dataclass
class Report:
    workload: Workload
    first_call: bool
    machine: str
    bandwidth: float  # bytes a second
    versions: dict[str, str]
    names: Sequence[str]
    races: list[Race] = field(default_factory=list)
    foreign_cores: float = 0  # kept busy by other processes, on average

    @property
    def title(self) -> str:
        w, mode = self.workload, "first call" if self.first_call else "steady state"
        return (
            f"Loss and gradients, {mode}: {w.family}, {w.dtype}, {w.format}, {w.interface}\n"
            f"{self.machine}; copies at {self.bandwidth / 1e9:.1f} GB/s, read plus written"
        )

    @property
    def mean_speedup(self) -> float | None:
        speedups = [race.speedup for race in self.races if race.speedup]
        return statistics.geometric_mean(speedups) if speedups else None

    def bandwidth_share(self, race: Race) -> float | None:
        """The time that copying the job's least bytes would take, over Argand's time."""
        argand = race.finished.get("argand")
        return race.least_bytes / self.bandwidth / argand.seconds if argand else None

    def header(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        columns = _line("ms", ["entries", *self.names, "speed-up", "bandwidth"], "loss")
        return f"{self.title}\n{versions}\n\n{columns}"

    def row(self, race: Race) -> str:
        times = [_milliseconds(race.outcomes.get(name)) for name in self.names]
        ratios = [_cell("{:.2f}x", race.speedup), _cell("{:.0%}", self.bandwidth_share(race))]
        return _line(race.job, [f"{race.entries:,}", *times, *ratios], JOBS[race.job].formula)

    def footer(self) -> str:
        lines = []
        if self.mean_speedup:
            count = sum(race.speedup is not None for race in self.races)
            lines += [
                f"\nSpeed-up over the fastest peer, geometric mean of {count} jobs:"
                f" {self.mean_speedup:.2f}x"
            ]
        if self.foreign_cores > NOISY_CORES:
            lines += [f"Unreliable: other processes kept {self.foreign_cores:.1f} cores busy."]
        if any(o.peak_bytes is not None for race in self.races for o in race.outcomes.values()):
            lines += ["", _line("peak MB", [*self.names, "of fastest"])]
            lines += [self._memory_row(race) for race in self.races]
        lines += [""] + [
            textwrap.shorten(f"{race.job}, {name} {outcome.status}: {outcome.reason}", 200)
            for race in self.races
            for name, outcome in race.outcomes.items()
            if outcome.status != "ok"
        ]
        return "\n".join(lines).rstrip()

    def write_json(self, path: Path) -> None:
        data = asdict(self)
        data["mean_speedup"] = self.mean_speedup
        for race, record in zip(self.races, data["races"], strict=True):
            record |= {
                "loss": JOBS[race.job].formula,
                "ms": {name: 1e3 * outcome.seconds for name, outcome in race.finished.items()},
                "fastest_peer": race.fastest_peer,
                "speedup": race.speedup,
                "bandwidth_share": self.bandwidth_share(race),
            }
        path.write_text(json.dumps(data, indent=1) + "\n")

    def write_chart(self, path: Path) -> None:
        from matplotlib.figure import Figure  # only a chart needs it

        races = [race for race in self.races if race.speedup]
        labels = [
            f"{race.speedup:.1f}×   {_milliseconds(race.outcomes['argand'])} ms;"
            f" {peer} {_milliseconds(race.outcomes[peer])} ms"
            for race in races
            if (peer := race.fastest_peer)
        ]
        figure = Figure((8, 1.6 + 0.32 * len(races)), dpi=130, layout="constrained")
        axes = figure.subplots()
        bars = axes.barh([race.job for race in races], [race.speedup or 0 for race in races])
        axes.bar_label(bars, labels, padding=4, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, zorder=0)
        axes.invert_yaxis()
        axes.margins(x=0.45)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel("Argand's speed, as a multiple of the fastest peer's")
        axes.set_title(self.title, fontsize=9)
        figure.savefig(path)

    def _memory_row(self, race: Race) -> str:
        peaks = {name: (o.peak_bytes or 0) / 1e6 for name, o in race.finished.items()}
        ours, theirs = peaks.get("argand"), peaks.get(race.fastest_peer or "")
        ratio = _cell("{:.2f}x", ours / theirs if ours and theirs else None)
        return _line(race.job, [*(_cell("{:.1f}", peaks.get(name)) for name in self.names), ratio])


def _line(label: str, cells: Sequence[str], note: str = "") -> str:
    return f"{label:<9}{''.join(f'{cell:>13}' for cell in cells)}  {note}".rstrip()


def _cell(format: str, value: float | None) -> str:
    return "-" if value is None else format.format(value)


def _milliseconds(outcome: Outcome | None) -> str:
    if outcome is None or outcome.status != "ok":
        return outcome.status if outcome else "-"
    ms = 1e3 * outcome.seconds
    return f"{ms:.0f}" if ms >= 99.95 else f"{ms:#.3g}"
