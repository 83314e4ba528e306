# Cut the rows of a loop into laps of tasks, by shape alone, so that its sums are the same on any number of threads.

from fastgd._native.pool import thread_count

cdef enum:  # costs are in rough processor cycles on the widest build
    WAKING_COST = 30_000  # to the caller, for each helper; also the least that is worth a task
    MOST_TASKS = 32  # more would feed more cores, at a fixed cost each
    LAP_ROWS = 2_097_152  # at most: longer float64 sums leave more rounding
    LAP_COST = 500_000_000  # at most, since Ctrl-C waits for the tasks that have begun

cdef struct Cut:
    Py_ssize_t rows
    double row_cost
    Py_ssize_t laps
    Py_ssize_t tasks  # in each lap
    Py_ssize_t multiple  # of rows, at which a task begins
    Py_ssize_t threads


cdef Cut cut_rows(Py_ssize_t rows, double row_cost, double task_cost, Py_ssize_t multiple, n_jobs) except *:
    """`task_cost` is what each task costs beyond its rows."""
    cdef Py_ssize_t laps = 1 + max(rows // LAP_ROWS, <Py_ssize_t>(rows * row_cost / LAP_COST))
    cdef double cost = rows * row_cost / laps
    if cost < 4 * WAKING_COST + 10 * task_cost:
        return Cut(rows, row_cost, laps, 1, multiple, 1)
    cdef Py_ssize_t tasks = <Py_ssize_t>min(cost / (WAKING_COST + 100 * task_cost), MOST_TASKS)
    tasks = tasks if tasks >= 4 else 2  # two tasks are worth more overhead than many
    cdef Py_ssize_t useful = min(max(tasks // 2, 2), <Py_ssize_t>sqrt(cost / WAKING_COST))
    return Cut(rows, row_cost, laps, tasks, multiple, min(useful, <Py_ssize_t>thread_count(n_jobs)))


cdef inline Py_ssize_t first_row(const Cut* cut, Py_ssize_t lap, Py_ssize_t task) noexcept nogil:
    """More than two tasks shrink, so that the threads finish together even if one starts late or runs slowly."""
    cdef double left = 1 - <double>task / cut.tasks
    cdef double done = (lap + 1 - left * (left if cut.tasks > 2 else 1)) / cut.laps
    return min(round_up(<Py_ssize_t>(cut.rows * done), cut.multiple), cut.rows)


def task_edges(Py_ssize_t rows, double row_cost, double task_cost):
    """Return the first row of each task, and the end of the last, for a pass that Python shares out."""
    cdef Cut cut = cut_rows(rows, row_cost, task_cost, 1, 1)
    return [first_row(&cut, lap, task) for lap in range(cut.laps) for task in range(cut.tasks)] + [rows]


cdef inline void add_up_tasks(double* sums, Py_ssize_t tasks, Py_ssize_t length) noexcept nogil:
    """Add the sums of the later tasks, in order, to those of the first."""
    cdef Py_ssize_t task
    for task in range(1, tasks):
        add_scaled(sums, 1, sums + task * length, length)
