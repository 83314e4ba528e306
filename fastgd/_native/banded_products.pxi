# The float64 moments pass over very many columns, or few rows. A task with its own share of the rows would spend too
# much on its p² sums, so here the threads share one set. In each round they pack some rows together, and then take
# bands of the triangle. No sum depends on the length of the rounds or on where the bands meet.

cdef enum:
    BANDED_WIDTH = 529  # from here on, reading what other threads packed costs little beside the products
    LEAST_BANDED = 48  # columns; fewer do not repay the packing
    BANDED_DEPTH = 16  # rows for each column, up to which bands suit the widths between
    BANDED_ROWS = 4000  # at most, for those and for polynomials, whose repeated products are copied from about here
    ROUND_ROWS = 512  # in shorter rounds, the sums pass between the cores' caches more often
    SHORT_ROUND_WIDTH = 1024  # beyond, half as many rows leave more of the shared cache to the sums
    BAND_COLUMNS = 48  # at most, in whole strips, so that a round of them stays in the second cache
    BANDS_PER_THREAD = 6  # if there are strips enough, so that the threads finish together
    CARRIED_ROWS = CARRY * DEPTH


cdef bint suits_bands(Py_ssize_t rows, Py_ssize_t width, bint is_linear) noexcept:
    has_few_rows = LEAST_BANDED <= width and rows <= min(BANDED_DEPTH * width, BANDED_ROWS)
    return has_few_rows or is_linear and width >= BANDED_WIDTH


@cython.final
@cython.no_gc
cdef class Rounds:
    """What the threads share."""

    cdef cnp.ndarray packed, room, result  # the memory of the next three
    cdef Strips strips
    cdef double* recent  # each band's sums in float64, in rows as long as its last
    cdef pair[:, ::1] totals
    cdef Py_ssize_t rows, width, length, band
    cdef Py_ssize_t packs, bands  # tasks in each round
    cdef atomic_long finished  # tasks

    def __cinit__(self, Py_ssize_t rows, Py_ssize_t width, Py_ssize_t threads, bint is_rough):
        self.rows, self.width, self.length = rows, width, ROUND_ROWS // (2 if width > SHORT_ROUND_WIDTH else 1)
        while self.length < min(threads * DEPTH, <Py_ssize_t>CARRIED_ROWS):
            self.length *= 2
        self.band = round_up(min(width // (BANDS_PER_THREAD * threads) + 1, <Py_ssize_t>BAND_COLUMNS), STRIP)
        self.packs, self.bands = (min(self.length, rows) - 1) // DEPTH + 1, (width - 1) // self.band + 1
        cdef cnp.npy_intp size = self.bands * (self.bands + 1) // 2 * self.band * self.band + 8
        cdef cnp.npy_intp[2] shape = [width, width]
        self.packed = new_strips(&self.strips, min(self.length, rows), width, is_rough)
        self.room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
        self.recent = <double*>round_up(<Py_ssize_t>self.room.data, 64)
        self.result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_CDOUBLE, 0)
        self.totals = borrow(self.result, SOME_PAIRS)

    cdef void do_task(self, Py_ssize_t task, Panel panel) noexcept nogil:
        """Tasks are claimed in order, so those that this one waits for have all begun."""
        cdef Py_ssize_t step = task % (self.packs + self.bands), first = task // (self.packs + self.bands) * self.length
        while self.finished < task - step + (0 if step < self.packs else self.packs):
            sched_yield()
        if step < self.packs:
            self.pack(panel, first, step * DEPTH)
        else:
            self.add_band((self.packs + self.bands - 1 - step) * self.band, first, min(first + self.length, self.rows))
        atomic_fetch_add(&self.finished, 1)

    cdef void pack(self, Panel panel, Py_ssize_t first, Py_ssize_t row) noexcept nogil:
        cdef Strips lower = self.strips
        lower.values += row * STRIP
        panel.seek(first + row, min(first + row + DEPTH, self.rows))
        if panel.advance():
            panel.weigh()
            pack_panel(panel, lower)

    cdef void add_band(self, Py_ssize_t top, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Add X's rows from `first` to `last` to the band whose first row is `top`."""
        cdef Py_ssize_t i, pitch = top + self.band, bottom = min(pitch, self.width)
        cdef double* recent = self.recent + top * pitch // 2
        cdef Ahead nothing
        memset(&nothing, 0, sizeof(nothing))
        if first % CARRIED_ROWS == 0:
            memset(recent, 0, round_up(bottom - top, 4) * pitch * sizeof(double))
        add_strip_products(self.strips, last - first, top, bottom, recent, pitch, &nothing)
        if last % CARRIED_ROWS == 0 or last == self.rows:
            unpair(recent, (bottom - top) * pitch if self.strips.is_rough else 0)
            for i in range(top, bottom):
                carry_row(wide_row(self.totals, i), recent + (i - top) * pitch, i + 1, first < CARRIED_ROWS)
        if last == self.rows:
            copy_lower_to_upper(self.totals, top, bottom)


cdef inline void carry_row(wide* totals, const double* recent, Py_ssize_t length, bint is_first) noexcept nogil:
    cdef Py_ssize_t j
    if is_first:
        for j in range(length):
            totals[j] = widen(recent[j])
    else:
        add_terms(totals, recent, length)


@cython.final
@cython.no_gc
cdef class BandSummer(Hand):
    cdef Rounds rounds
    cdef Panel panel
    cdef Py_ssize_t work, task_work

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        self.rounds.do_task(task, self.panel)
        return pause(&self.work, self.task_work)  # only now, since later tasks wait for this one


cdef tuple sum_in_bands(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return all the products of a block, and the rows that have weight."""
    cdef Scaling scaling = scaling_of(basis, targets)
    cdef Py_ssize_t threads = 1, width = scaling.size + targets
    cdef double cost = rows * products_cost(0, width)
    require(rows > 0)
    if cost > 5 * WAKING_COST:
        threads = min(<Py_ssize_t>sqrt(cost / WAKING_COST), width // LEAST_BANDED + 1, <Py_ssize_t>thread_count(n_jobs))
    cdef Rounds rounds = Rounds(rows, width, threads, basis.is_rough)
    cdef BandSummer summer
    cdef list summers = [BandSummer.__new__(BandSummer) for _ in range(threads)]
    for summer in summers:
        summer.rounds = rounds
        summer.panel = Panel(scaling.variables, targets, min(<Py_ssize_t>DEPTH, rows), basis)
        read_to_pack(summer.panel, block, rounds.strips)
        require(summer.panel.reader.rows == rows)
    summer = summers[0]  # the caller's counts the work of all, since more threads than cores would slow it alone
    summer.task_work = threads * rounds.length * rounds.band * width
    cdef Py_ssize_t tasks = ((rows - 1) // rounds.length + 1) * (rounds.packs + rounds.bands)
    cdef Cut cut = Cut(rows, cost / rows, 1, tasks, 1, threads)
    share_lap(summers, &cut, 0)
    return rounds.result, sum([summer.panel.counted for summer in summers])
