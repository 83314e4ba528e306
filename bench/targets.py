"""The workloads that fastgd's speed is held to. BENCH_SEED=n draws other sizes near them, to show what was tuned."""

import os
import random
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from inputs import Case, collinear, ill_conditioned, line, make_case, offset, one_hot, scattered, with_ones

from fastgd import _native

FASTEST = "fastest peer"
SEED = os.environ.get("BENCH_SEED")


class Workload(NamedTuple):
    call: str
    name: str
    make: Callable[[], Case]
    targets: dict[str, float]  # the least time of each rival over fastgd's


def by_build(avx512: float, narrower: float) -> float:
    return avx512 if _native.BUILD == "avx512" else narrower


def sized(call: str, n: int, p: int, goals: dict[str, float], kind: str = "", **options: Any) -> Workload:
    if SEED:
        draw = random.Random(f"{SEED} {call} {n} {p} {kind}")
        n, p = (max(1, round(size * draw.uniform(0.6, 1.4))) for size in (n, p))
        goals = {FASTEST: 2} if FASTEST in goals else goals
    return Workload(call, f"{n:,} × {p:,}{kind and ', '}{kind}", partial(make_case, n, p, **options), goals)


M = 1_000_000
TALL = [(5 * M, 4), (M, 20), (200_000, 100)]

WORKLOADS = [
    *(sized("gradient", n, p, {"reference": 2}) for n, p in [*TALL, (50_000, 500)]),
    Workload("gradient_descent", "100,000 × 20", lambda: with_ones(make_case(100_000, 20)), {"reference": 200}),
    Workload("gradient_descent", "100 × 2", line, {"reference": 100}),
    sized("normal_equation", M, 20, {"reference": 1}),
    *(sized("fit", n, p, {FASTEST: by_build(5, 3), "scikit-learn": by_build(50, 25)}) for n, p in TALL),
    sized("fit", 50_000, 500, {FASTEST: 2}),
    sized("fit_gd", M, 20, {"SGDRegressor": 100}, "raw columns", columns=offset),
    sized("fit", M, 20, {"scikit-learn": by_build(10, 5)}, "ill-conditioned", columns=ill_conditioned),
    sized("fit", M, 20, {"scikit-learn": by_build(10, 5)}, "collinear", columns=collinear),
    sized("fit", 50_000, 500, {"scikit-learn": 3}, "one-hot sets", columns=one_hot),
    sized("fit", M, 1, {FASTEST: 3}, "degree 8", degree=8),
    sized("fit", 200_000, 8, {FASTEST: 3}, "degree 3", degree=3),
    *(sized("fit", M, 20, {FASTEST: 3}, holder, holder=holder) for holder in ("Fortran order", "pandas", "Polars")),
    sized("fit", M, 20, {FASTEST: 3}, "weights", weighted=True),
    sized("fit", M, 20, {FASTEST: 3}, "5 targets", targets=5),
    sized("fit", M, 20, {FASTEST: 3}, "Ridge", alpha=1.0),
    sized("fit", M, 20, {FASTEST: 2}, "float32", holder="float32"),
    sized("predict", M, 20, {FASTEST: 2}),
    sized("score", M, 20, {FASTEST: 2}),
    sized("predict one row", 1000, 20, {FASTEST: 5}),
    sized("fit", 20, 3, {FASTEST: 1}),
    sized("fit", 500, 13, {FASTEST: 1}),
    sized("fit", M, 300, {FASTEST: 2}, "sparse", columns=scattered),
    sized("fit", 500_000, 20_000, {FASTEST: 2}, "sparse", columns=scattered),
    sized("fit", 1000, 20_000, {FASTEST: 2}),
    sized("fit", 10_000, 2000, {FASTEST: 2}),
    sized("fit + summary", M, 20, {"statsmodels": 30}),
    sized("partial_fit", 2 * M, 20, {"one fit": 1 / 1.5}, "batches of 100,000"),
    sized("fit on Dask", 10 * M, 20, {"dask-ml": 100, "one fit": 1 / 2}),
]

if SEED:
    WORKLOADS = [workload for workload in WORKLOADS if FASTEST in workload.targets]
