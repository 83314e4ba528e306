"""Share a pass that runs Python among threads, in a way that leaves no mark on its result."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgd._native.pool import lend, thread_count
from fastgd._native.wide import Floats

# Costs are in rough processor cycles on the widest build.
SHORTEST_TASK = 4e5  # under this, handing a task to a thread costs more than it saves
HEAD_START = 3e5  # more for the first task, since the caller begins it while the other threads wake
LONGEST_TASK = 1.5e8  # keeps the threads evenly loaded, and ends them soon after an error
USUAL_TASKS = 16  # more would feed more cores, at a fixed cost each
MOST_ROWS = 2**17  # in one task, or an eighth more in the first: longer float64 sums leave more rounding


def split(n_rows: int, row_cost: float, task_cost: float, most_rows: int = MOST_ROWS) -> list[slice]:
    """Cut the rows into tasks, by shape alone, so that the sums are the same on any number of threads.

    `task_cost` is what each task costs beyond its rows.
    """
    cost = n_rows * row_cost
    if cost < 2 * (SHORTEST_TASK + 10 * task_cost) and n_rows <= most_rows:
        return [slice(0, n_rows)]
    affordable = cost / (3 * SHORTEST_TASK + 200 * task_cost) // 2 * 2  # two tasks are worth more overhead than many
    count = max(min(affordable, USUAL_TASKS), 2, cost / (LONGEST_TASK + 200 * task_cost), n_rows / most_rows)
    count = min(2 * math.ceil(count / 2), n_rows)
    lead = min(int(HEAD_START / row_cost), (n_rows - count) // 3, most_rows // 8)
    edges = [0, *(lead + (n_rows - lead) * k // count for k in range(1, count + 1))]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def fold[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], absorb: Callable[[Task, Result], object], n_jobs: int | None
) -> None:
    """Do the tasks on several threads, this one among them, and absorb their results one by one, in order."""
    threads = min(len(tasks), thread_count(n_jobs)) if len(tasks) > 1 else 1
    if threads == 1:
        for task in tasks:
            absorb(task, work(task))
        return

    unclaimed = iter(range(len(tasks)))
    finished: dict[int, Result] = {}
    turn = threading.Condition()
    errors: list[BaseException] = []
    absorbed, failed = 0, False

    def serve(is_caller: bool = False) -> None:
        nonlocal absorbed, failed
        try:
            for _ in range(threads - 1 if is_caller else 0):
                lend(serve)
            while not failed and (index := next(unclaimed, None)) is not None:
                result = work(tasks[index])
                with turn:
                    finished[index] = result
                    while absorbed in finished:
                        absorb(tasks[absorbed], finished.pop(absorbed))
                        absorbed += 1
                    turn.notify_all()
                    turn.wait_for(lambda: failed or len(finished) <= threads)  # bounds the results held
            with turn:
                turn.wait_for(lambda: failed or absorbed == len(tasks) or not is_caller)
        except BaseException as error:
            with turn:
                errors.append(error)
                failed = True
                turn.notify_all()

    serve(is_caller=True)
    if failed:
        raise errors.pop(0)
    work = absorb = _ignore  # a thread that has yet to wake holds `serve`, which must not keep the rows alive


def add_up[Task](
    work: Callable[[Task], Floats], tasks: Sequence[Task], n_jobs: int | None, add: Callable[..., Floats] = np.add
) -> Floats:
    if len(tasks) == 1:
        return work(tasks[0])
    total: list[Floats] = []

    def absorb(_: Task, result: Floats) -> None:
        with np.errstate(all="ignore"):  # the caller looks for what is not finite
            total[:] = [add(total[0], result) if total else result]

    fold(work, tasks, absorb, n_jobs)
    return total[0]


def share[Task](work: Callable[[Task], object], tasks: Sequence[Task], n_jobs: int | None) -> None:
    """Do tasks that write their own results."""
    fold(work, tasks, _ignore, n_jobs)


def _ignore(*_: object) -> Any:
    pass
