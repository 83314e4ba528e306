"""Stream generated rows through partial_fit, each size in a fresh process, and print the peak memory.

python bench/stream.py [GIGABYTES ...]
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import fastgd

BATCH_ROWS, COLUMNS = 100_000, 20
BATCH_BYTES = BATCH_ROWS * (COLUMNS + 1) * 8
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def stream(gigabytes: float) -> str:
    """Return a row of the table. The slopes differ from the true ones by sampling noise alone."""
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=COLUMNS)
    batches = max(1, round(gigabytes * 1e9 / BATCH_BYTES))
    model, fitting = fastgd.LinearRegression(), 0.0
    for _ in range(batches):
        X = rng.random((BATCH_ROWS, COLUMNS))
        y = np.einsum("ij,j", X, slopes) + rng.random(BATCH_ROWS)  # not BLAS, whose threads would spin during the fit
        began = time.perf_counter()
        model.partial_fit(X, y)
        fitting += time.perf_counter() - began
    error = abs(model.coef_ - slopes).max()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES
    streamed = batches * BATCH_BYTES
    return f"{streamed / 1e9:8.1f} GB{model.summary().n:14,}{peak / 1e6:10.1f} MB{fitting:12.2f} s{error:14.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gigabytes", nargs="*", type=float, default=[2, 20])
    sizes = parser.parse_args().gigabytes
    fastgd.show_config()
    print(f"\n{'streamed':>11}{'rows':>14}{'peak memory':>13}{'partial_fit':>14}{'slope error':>14}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(stream, sizes):
            print(row, flush=True)


if __name__ == "__main__":
    main()
