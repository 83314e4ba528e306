"""Share a pass that runs Python among threads, in a way that leaves no mark on its result."""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.pool import lend, thread_count
from fastgd._native.wide import Floats

SLOW_HANDOVER = 6  # times that of the kernel's own threads, so all other costs count for so much less
PYTHON_COST = 1e4  # of each task, in rough processor cycles
MOST_ROWS = 2**17  # in one task: longer float64 sums leave more rounding


def split(n_rows: int, row_cost: float, task_cost: float, most_rows: int = MOST_ROWS) -> list[slice]:
    """Cut the rows into tasks as the kernel does, by shape alone. `task_cost` is what each costs beyond its rows."""
    edges = kernel.task_edges(n_rows, row_cost / SLOW_HANDOVER, (2 * task_cost + PYTHON_COST) / SLOW_HANDOVER)
    starts = [first for start, stop in itertools.pairwise(edges) for first in range(start, stop, most_rows)]
    return [slice(start, stop) for start, stop in itertools.pairwise([0, *starts[1:], n_rows])]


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
