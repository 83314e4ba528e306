"""Time every public call on sizes drawn from a seed, beside the fastest peer, and rank the gaps.

    python bench/sweep.py [--seed N] [--cases N] [--everywhere] [--cliffs]

`--everywhere` repeats the run on one thread and on all, for each build. `--cliffs` times both sides of each size at
which fastgd changes route, and tenfold steps in the rows.
"""

import argparse
import math
import os
import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import inputs
import machine
import numpy as np
import pandas as pd
from contestants import CALLS, agrees
from inputs import Case, make_case

from fastgd import _native

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MOST_VALUES, MOST_FLOPS = 4e7, 3e10  # keep the slowest peer to seconds
SLOW_PEERS = {"glum", "lstsq", "polyfit"}  # never the fastest where a fit takes long, so they race on small inputs only
CLOSE = 1.6  # a ratio of times that the machine's noise could turn round
USUAL = ["reference", "scikit-learn", "scikit-learn Ridge", "SGDRegressor"]  # the first that races is "the same call"

COLUMNS = [inputs.plain, inputs.correlated, inputs.skewed, inputs.offset, inputs.one_hot]
FUNCTIONS = ["residual", "loss", "gradient", "normal_equation", "gradient_descent"]
METHODS = ["fit_normal", "fit_gd", "predict", "predict one row", "score", "fit + summary", "partial_fit"]
VARIANTS: dict[str, dict[str, Any]] = {
    **{holder: {"holder": holder} for holder in ("C order", "Fortran order", "float32", "pandas", "Polars")},
    "no noise": {"noise": 0},
    "weights": {"weighted": True},
    "3 targets": {"targets": 3},
    "Ridge": {"alpha": 1.0},
    "degree 2": {"degree": 2},
    "CSR": {"columns": inputs.scattered},
    "CSC": {"columns": inputs.scattered, "holder": "CSC"},
}
# Each pair lies on the two sides of a change of route or of blocking.
EDGES = [
    ((256, 9), (257, 9)),
    ((7367, 9), (7368, 9)),
    ((2001, 190), (2001, 191)),
    ((30_001, 190), (30_001, 191)),
    ((1260, 13), (1261, 13)),
    ((27_694, 9), (27_695, 9)),
    ((100, 128), (100, 129)),
    ((301, 300), (300, 301)),
    ((300_001, 3), (300_001, 4)),
    ((300_001, 4), (300_001, 5)),
    ((30_001, 120), (30_001, 121)),
    ((100_001, 45), (100_001, 46)),
    ((9001, 526), (9001, 527)),
    ((30_001, 97), (30_001, 98)),
    ((2_097_151, 2), (2_097_152, 2)),
    ((262_144, 7), (262_145, 7)),
    ((3552, 220), (3553, 220)),
    ((4000, 411), (4001, 411)),
    ((1001, 178), (1001, 179)),
    ((256, 2048), (256, 2049)),
    ((601, 1202), (601, 1203)),
    ((30_001, 63), (30_001, 64)),
    ((999, 200), (1000, 200)),
    ((799, 400), (800, 400)),
]


class Result(NamedTuple):
    call: str
    name: str
    ours: float
    peer: str
    theirs: float
    limit: float
    usual: float  # the time of the same call in scikit-learn or the reference

    @property
    def target(self) -> float:
        return 1 / 1.5 if self.peer == "one fit" else 1 if self.theirs < machine.TINY else 2

    @property
    def gap(self) -> float:
        """Over 1 if the call falls short both of its peer and of the machine's limit."""
        by_limit = machine.NEAR_THE_LIMIT * self.ours / self.limit if self.limit else math.inf
        return min(self.target * self.ours / self.theirs, by_limit)


def race(call: str, name: str, case: Case) -> Result | None:
    warnings.simplefilter("ignore")  # each time, since a peer's import may turn its own back on
    ours, runs, times, best, limit = None, {}, {}, math.inf, machine.limit(call, case)
    for contestant, prepare in CALLS[call].items():
        if contestant in SLOW_PEERS and case.bytes > 1e6:
            continue
        try:
            run = prepare(case)
            answer = run and run()
        except ValueError, TypeError, np.linalg.LinAlgError:
            if contestant == "fastgd":
                raise
            continue  # the peer cannot take this input
        ours = answer if contestant == "fastgd" else ours
        if run and (contestant.startswith(("fastgd", "scikit-learn")) or agrees(call, case, answer, ours)):
            runs[contestant] = run
            machine.settle()
            first = machine.best_time(run, 0, 1)
            times[contestant] = first if first > min(3 * best, 1) else min(first, machine.best_time(run, 0.06, 2))
            best = best if contestant == "fastgd" else min(best, times[contestant])
    close = [contestant for contestant in times if 1 / CLOSE < times[contestant] / times["fastgd"] < CLOSE]
    for contestant in close * 3 if len(close) > 1 else ():  # in turns, so that a slow spell does not decide
        machine.settle()
        times[contestant] = min(times[contestant], machine.best_time(runs[contestant], 0.06, 1))
    own = times.pop("fastgd")
    peer = min(times, key=times.get, default=None)
    usual = next((times[contestant] for contestant in USUAL if contestant in times), math.inf)
    return peer and Result(call, name, own, peer, times[peer], limit, usual)


def drawn(seed: int, count: int) -> Iterator[tuple[str, str, Case]]:
    rng = np.random.default_rng(seed)
    for index in range(count):
        variant = list(VARIANTS)[index % len(VARIANTS)]
        options = {"columns": COLUMNS[rng.integers(len(COLUMNS))], "seed": seed} | VARIANTS[variant]
        while True:
            n, p = (int(10 ** rng.uniform(*bounds)) for bounds in ((1, 7), (0, math.log10(3000))))
            terms = p * (p + 3) // 2 if variant == "degree 2" else p
            if n * terms < MOST_VALUES and n * terms * min(n, terms) < MOST_FLOPS and (terms == p or terms < n):
                break
        case, name = make_case(n, p, **options), f"{n:,} × {p:,}, {options['columns'].__name__}, {variant}"
        yield "fit", name, case
        method = METHODS[rng.integers(len(METHODS))]
        plain_tall = n > 2 * terms and variant not in ("3 targets", "Ridge", "CSR", "CSC", "weights", "Polars")
        if plain_tall or method not in ("fit + summary", "fit_normal", "partial_fit"):
            yield method, name, case
        if variant in ("C order", "Fortran order", "float32", "no noise"):
            case.eta = 0.5 / float(np.mean(np.square(case.X[:1000], dtype=float)) * p)
            function = FUNCTIONS[rng.integers(len(FUNCTIONS))]
            if function != "gradient_descent" or case.bytes < 2e6:  # the reference takes up to 10,000 passes
                yield function, name, case


def real() -> Iterator[tuple[str, str, Case]]:
    targets = {"boston": "MEDV", "housing": "median_house_value", "kc_house_data": "price", "bike_hour": "cnt"}
    targets |= {"winequality-red": "quality", "co2": "co2"}
    for path in sorted([*DATA.glob("*.csv"), *DATA.glob("*.txt")]):
        layout = {"header": None} if path.suffix == ".txt" else {"sep": ";" if "wine" in path.name else ","}
        frame = pd.read_csv(path, **layout).select_dtypes("number").dropna()
        y = frame.pop(targets.get(path.stem, frame.columns[-1])).to_numpy(float)
        for call in ("fit", "fit_gd", "score"):
            yield call, path.name, Case(frame, y, frame.to_numpy(float))


def sweep(seed: int, count: int) -> None:
    entries = [drawn(seed, count), real(), [("import", "", make_case(10, 1))]]
    results = [result for source in entries for entry in source if (result := race(*entry))]
    print(f"{'gap':>5} {'ratio':>7} {'limit':>6} {'ms':>9}  call, input, fastest peer")
    for result in sorted(results, key=lambda result: -result.gap):
        figures = f"{result.gap:5.2f} {result.theirs / result.ours:6.2f}× {result.limit / result.ours:6.0%}"
        print(f"{figures} {1e3 * result.ours:9.4f}  {result.call}; {result.name}; {result.peer}")
    for result in results:
        if result.usual < result.ours:
            ratio = result.usual / result.ours
            print(f"Slower than scikit-learn or the reference: {result.call}; {result.name}; {ratio:.2f}×")
    fits = [result.theirs / result.ours for result in results if result.call == "fit"]
    short = sum(result.gap > 1 for result in results)
    print(f"{short} of {len(results)} fall short. Geometric mean for fit: {np.exp(np.log(fits).mean()):.2f}×")


def costs(call: str, shapes: list[tuple[int, int]], options: dict[str, Any]) -> np.ndarray:
    """Return the time and extra memory for each shape. They are timed in turns, so that a slow spell hits all."""
    runs = [CALLS[call]["fastgd"](make_case(n, p, **options)) for n, p in shapes]
    machine.settle()
    seconds = np.min([[machine.best_time(run, 0.03, 2) for run in runs] for _ in range(6)], axis=0)
    peaks = []
    for run in runs:
        tracemalloc.start()
        run()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return np.column_stack([seconds, peaks])


def cliffs() -> None:
    tenfold = [((3_000_001, 9), (30_000_010, 9)), ((300_001, 97), (3_000_010, 97))]  # far past the cache
    pairs = [(call, *pair, {}) for call in ("fit", "gradient") for pair in EDGES + tenfold]
    pairs.append(("fit", (50_001, 1000), (50_001, 1001), {"columns": inputs.scattered}))
    pairs += [("fit", *pair, {"degree": 2}) for pair in [((4095, 9), (4096, 9)), ((50_001, 18), (50_001, 19))]]
    pairs += [("normal_equation", *pair, {}) for pair in EDGES]
    for call, small, large, options in pairs:
        (before, memory), (after, later_memory) = costs(call, [small, large], options)
        print(f"{call} {small} to {large}: time {after / before:.2f}×, extra memory {later_memory / memory:.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--everywhere", action="store_true")
    parser.add_argument("--cliffs", action="store_true")
    arguments = parser.parse_args()
    if arguments.everywhere:
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
        for build in reversed(_native.builds()):
            for threads in ({}, one_thread):
                command = [sys.executable, *(word for word in sys.argv if word != "--everywhere")]
                subprocess.run(command, env=os.environ | threads | {"FASTGD_BUILD": build}, check=True)
        return
    if os.environ.get("OMP_NUM_THREADS") == "1":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # for the peers that heed no variable
    warnings.simplefilter("ignore")
    print(f"\nBuild {_native.BUILD}, {len(os.sched_getaffinity(0))} cores. {machine.describe()}")
    cliffs() if arguments.cliffs else sweep(arguments.seed, arguments.cases)


if __name__ == "__main__":
    main()
