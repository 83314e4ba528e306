"""The threads that every pass borrows."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for. Negative numbers count back from all the cores, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs:
        return max(1, cores + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="fastgd")  # threads start only as they are needed


os.register_at_fork(after_in_child=pool.cache_clear)
