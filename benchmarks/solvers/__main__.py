"""Races the direct solvers, each at the best of its settings, and prints tables in Markdown.

PARDISO needs `pip install mkl scipy`, and MUMPS needs conda-forge's `python-mumps`. Give the Python
of each environment; one that is not given is left out. Times are medians, and peak memory is what
a first call and its repeats add to the process, as Linux reports it.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from scipy import sparse

from benchmarks.solvers import systems
from benchmarks.solvers.racing import SETTINGS, Race, Result, Worker

MEASURES = {"seconds": "Speed", "first": "First call", "bytes": "Memory, PARDISO's over Argand's"}


def cases(
    kind: str, options: argparse.Namespace
) -> Iterator[tuple[str, sparse.csr_array, sparse.csr_array]]:
    """A name, the matrix, and another pattern that needs the same code, to warm up on."""
    if kind == "public":
        for name, path in systems.public(options.data).items():
            if name in (options.only or [name]):
                A = systems.read(path)
                yield name, A, sparse.block_diag([A, sparse.eye_array(1)], "csr")
        return
    make, sizes = systems.KINDS[kind]
    for size in options.size or [sizes[at] for at in options.which]:
        smaller = min(max(size * 2 // 5 * 2, min(size, sizes[0]) - 2), sizes[1])
        pair = [sparse.csr_array(make(x)) for x in (size, smaller)]
        for matrix in pair:
            matrix.eliminate_zeros()
        yield f"{kind} {size}", *pair


def save(A: sparse.csr_array, path: str) -> tuple[str, bool]:
    A.sum_duplicates()
    sparse.save_npz(path, A, compressed=False)
    return path, is_near(A, A.T)


def is_near(A: sparse.csr_array, B: sparse.csr_array) -> bool:
    return bool(abs(A - B).max() <= 1e-15 * abs(A).max())


def ratios_of(best: dict[str, Result]) -> dict[str, float]:
    """The best peer's over Argand's, so that more is better."""
    ours, ratios = best["argand"], {}
    for key in ours:
        names = ["pardiso"] if key == "bytes" else best.keys() - {"argand"}
        if theirs := [best[name][key] for name in names if key in best[name]]:
            ratios[key] = min(theirs) / ours[key]
    return ratios


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_titles(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def as_factors(ratios: dict[str, float]) -> list[str]:
    return [f"{ratios[key]:.2f}×" if key in ratios else "-" for key in MEASURES]


def means_of(rows: list[dict[str, float]]) -> dict[str, float]:
    columns = {key: [row[key] for row in rows if row.get(key)] for key in MEASURES}
    return {key: statistics.geometric_mean(found) for key, found in columns.items() if found}


def race_all(options: argparse.Namespace, workers: dict[str, Worker], folder: str) -> None:
    print("Each solver has its time in ms, its first call in ms, and its peak in MB.\n")
    print_titles("System", "Rows", *workers, *MEASURES.values())
    ratios, notes = defaultdict(list), []
    for kind in options.kinds:
        race = Race(workers, grows=kind != "public")
        for name, A, other in cases(kind, options):
            saved = [save(other, f"{folder}/warm-up.npz"), save(A, f"{folder}/system.npz")]
            best = race.run(saved, is_near(A, A.conj().T) and A.diagonal().real.min() > 0)
            ratios[kind].append(ratios_of(best))
            cells = [
                "; ".join(
                    f"{float(f'{best[x][key] * unit:.3g}'):g}" if key in best[x] else "-"
                    for key, unit in zip(MEASURES, (1e3, 1e3, 1e-6), strict=True)
                )
                for x in workers
            ]
            print_row(name, f"{A.shape[0]:,}", *cells, *as_factors(ratios[kind][-1]))
            notes += [f"- {name}, {why}: {', '.join(who)}" for why, who in race.notes.items()]
    print("\nSettings that were out of the race:\n", *notes, "", sep="\n")
    print_titles("Geometric mean", *MEASURES.values())
    means = {kind: means_of(rows) for kind, rows in ratios.items()}
    for kind, mean in (means | {"all kinds": means_of(list(means.values()))}).items():
        print_row(kind, *as_factors(mean))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*systems.KINDS, "public"])
    parser.add_argument("--which", type=int, nargs="+", default=[0, 1, 2], help="of three sizes")
    parser.add_argument("--size", type=int, nargs="+", help="other sizes than those")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="of the public matrices")
    parser.add_argument("--data", type=Path, default=systems.DATA)
    for peer in ("pardiso", "mumps", "superlu"):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help="any will do for SuperLU")
    options = parser.parse_args()
    pythons = {"argand": sys.executable}
    pythons |= {name: python for name in SETTINGS if (python := getattr(options, name, None))}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        workers = {name: Worker(name, python) for name, python in pythons.items()}
        for worker in workers.values():
            stack.enter_context(worker.process)
        race_all(options, workers, folder)


if __name__ == "__main__":
    main()
