# Share a loop among the pool's threads without the GIL, whose every handover puts a thread to sleep.

import os

from fastgd._native.pool import lend

cdef extern from "<stdatomic.h>" nogil:
    ctypedef long atomic_long
    long atomic_exchange(atomic_long* counter, long value)
    long atomic_fetch_add(atomic_long* counter, long step)
    bint atomic_compare_exchange_strong(atomic_long* counter, long* expected, long value)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    LINGERING = 500  # yields of a helper that waits for another loop: about 0.2 ms, or a few times the cost of waking
    YIELD_WORK = 10_000  # what one counts for in `pause`

cdef list idle_crews = []
os.register_at_fork(after_in_child=idle_crews.clear)


cdef class Hand:
    """One thread's means to do any of a loop's tasks."""

    cdef atomic_long is_dismissed  # by Ctrl-C, so that a long task may be left unfinished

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
        self.dismiss(False)
        self.seats = seats
        try:
            while self.helpers < seats and lend(self.help):
                self.helpers += 1
            with nogil:
                self.take_tasks(0)
                seats -= atomic_exchange(&self.seats, 0)
                while self.finished < seats:
                    sched_yield()
                    pause(&self.work, YIELD_WORK)
        except BaseException:
            self.claimed = self.cut.tasks
            self.dismiss(True)
            seats -= atomic_exchange(&self.seats, 0)
            with nogil:
                while self.finished < seats:
                    sched_yield()
            raise
        return 0

    cdef void dismiss(self, bint is_dismissed) noexcept:
        for seat in range(self.cut.threads):
            (<Hand>self.hands[seat]).is_dismissed = is_dismissed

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
