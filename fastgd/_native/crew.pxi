# Share a loop among the pool's threads without the GIL, whose every handover puts a thread to sleep.

import os

from fastgd._native.pool import lend, thread_count

cdef extern from "<stdatomic.h>" nogil:
    ctypedef long atomic_long
    long atomic_exchange(atomic_long* counter, long value)
    long atomic_fetch_add(atomic_long* counter, long step)
    bint atomic_compare_exchange_strong(atomic_long* counter, long* expected, long value)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:  # costs are in rough processor cycles on the widest build
    WAKING_COST = 30_000  # to the caller, for each helper; also the least that is worth a task
    MOST_TASKS = 32  # more would feed more cores, at a fixed cost each
    LAP_ROWS = 2_097_152  # at most: longer float64 sums leave more rounding
    LAP_COST = 500_000_000  # at most, since Ctrl-C waits for the tasks that have begun
    LINGERING = 500  # yields of a helper that waits for another loop: about 0.2 ms, or a few times the cost of waking

cdef list idle_crews = []
os.register_at_fork(after_in_child=idle_crews.clear)


cdef struct Cut:  # rows into laps of tasks, by shape alone, so that sums are the same on any number of threads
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


cdef inline void add_up_tasks(double* sums, Py_ssize_t tasks, Py_ssize_t length) noexcept nogil:
    """Add the sums of the later tasks, in order, to those of the first."""
    cdef Py_ssize_t task
    for task in range(1, tasks):
        add_scaled(sums, 1, sums + task * length, length)


cdef class Hand:
    """One thread's means to do any of a loop's tasks."""

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Take some rows. Only Ctrl-C may make this fail, and so only on the caller's thread."""


cdef int share_lap(list hands, const Cut* cut, Py_ssize_t lap) except -1:
    """Do a lap's tasks on several threads, this one among them. Each has a hand of its own."""
    cdef Crew crew = idle_crews.pop() if idle_crews else Crew()
    require(len(hands) >= cut.threads)
    crew.hands, crew.cut, crew.lap = PySequence_Fast_ITEMS(hands), cut, lap
    try:
        return crew.run()
    finally:
        idle_crews.append(crew)


cdef int share_rows(list hands, const Cut* cut) except -1:
    for lap in range(cut.laps):
        share_lap(hands, cut, lap)
    return 0


@cython.final
cdef class Crew:
    """The helpers of one caller at a time. A loop offers them seats, and never waits for one that has not sat down."""

    cdef PyObject** hands
    cdef const Cut* cut
    cdef Py_ssize_t lap, helpers, work
    cdef atomic_long seats, claimed, finished

    cdef int run(self) except -1:
        cdef long seats = self.cut.threads - 1
        self.claimed, self.finished = 0, 0
        self.seats = seats
        try:
            while self.helpers < seats and lend(self.help):
                self.helpers += 1
            with nogil:
                self.take_tasks(0)
        finally:
            self.claimed = self.cut.tasks
            seats -= atomic_exchange(&self.seats, 0)
            with nogil:
                while self.finished < seats:
                    sched_yield()
        return 0

    cdef int take_tasks(self, long seat) except -1 nogil:
        cdef Py_ssize_t start, stop, task = atomic_fetch_add(&self.claimed, 1)
        while task < self.cut.tasks:
            start, stop = first_row(self.cut, self.lap, task), first_row(self.cut, self.lap, task + 1)
            (<Hand>self.hands[seat]).do(task, start, stop)
            if not seat:
                pause(&self.work, <Py_ssize_t>((stop - start) * self.cut.row_cost * LANES))
            task = atomic_fetch_add(&self.claimed, 1)
        return 0

    def help(self):
        with nogil:
            self.linger()
        if not (self.seats and lend(self.help)):  # they are offered under the GIL, so none slips past a leaving helper
            self.helpers -= 1

    cdef void linger(self) noexcept nogil:
        """Take seats until none comes for a while. Busy helpers leave too, since Python waits for them at its exit."""
        cdef long seat, waited = 0
        cdef double served = 0
        while waited < LINGERING and served < LAP_COST:
            seat, waited = self.seats, waited + 1
            if seat and atomic_compare_exchange_strong(&self.seats, &seat, seat - 1):
                waited, served = 0, served + self.cut.rows * self.cut.row_cost / self.cut.laps
                self.take_tasks(seat)
                atomic_fetch_add(&self.finished, 1)
            else:
                sched_yield()
