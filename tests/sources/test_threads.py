import os
import threading
import time

import pytest

from fastgd._native.pool import thread_count
from fastgd._sources.threads import fold, split


@pytest.mark.parametrize(
    ("limit", "n_jobs", "expected"),
    [
        ("", None, 6),
        ("4", None, 4),
        ("64", None, 6),
        (" 3,1", None, 3),
        ("0", None, 6),
        ("many", None, 6),
        ("2", 9, 9),
        ("2", -1, 6),
        ("", -2, 5),
        ("", -99, 1),
    ],
)
def test_thread_count(monkeypatch, limit, n_jobs, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert thread_count(n_jobs) == expected


@pytest.mark.parametrize("n_rows", [1, 2, 3, 1000, 2**17, 2**17 + 1, 10**8 + 7])
@pytest.mark.parametrize("row_cost", [1, 1e3])
def test_tasks_hold_each_row_once(n_rows, row_cost):
    tasks = split(n_rows, row_cost, 100)
    assert [0, *(task.stop for task in tasks)] == [*(task.start for task in tasks), n_rows]
    assert all(task.start < task.stop for task in tasks)


def test_results_are_absorbed_in_order_though_they_finish_out_of_it():
    second_is_done, absorbed = threading.Event(), []

    def work(task):
        if task == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return -task

    fold(work, range(50), lambda *pair: absorbed.append(pair), 3)
    assert absorbed == [(task, -task) for task in range(50)]


def test_threads_do_not_run_far_ahead_of_a_slow_task():
    started, lead = [], []

    def work(task):
        started.append(task)
        if task == 0:
            time.sleep(0.1)
            lead.append(len(started))

    fold(work, range(1000), lambda *_: None, 3)
    assert lead[0] < 12
    assert sorted(started) == list(range(1000))


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_on_any_thread_ends_the_pass(in_caller):
    caller, both_have_started, started = threading.current_thread(), threading.Barrier(2), []

    def work(task):
        started.append(task)
        if task < 2:
            both_have_started.wait(30)
            if (threading.current_thread() is caller) == in_caller:
                raise MemoryError

    with pytest.raises(MemoryError):
        fold(work, range(1000), lambda *_: None, 2)
    assert len(started) < 12
