"""The threads that every pass borrows."""

import functools
import os
from collections.abc import Callable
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


def lend(job: Callable[[], object]) -> bool:
    """Run a job on another thread, and tell whether one was had. No pass depends on getting one."""
    try:
        _pool().submit(job)
    except RuntimeError:  # Python is exiting, or the system allows no more threads
        return False
    return True


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="fastgd")  # threads start only as they are needed


os.register_at_fork(after_in_child=_pool.cache_clear)
