# What passes.pxi finds, from the stored entries. y and the weights come in a panel without variables.

cdef enum:
    CACHED_COLUMNS = 65_536  # the cells of more lie beyond the cache
    FAR_WORK = 512  # what a visit to them then counts for in `pause`


cdef void add_squares(
    double* values, const double* weights, Py_ssize_t count, Py_ssize_t lanes, double* squares, double* totals
) noexcept nogil:
    """Multiply the values by any weights. Add up, for each lane, their products with what they were, and themselves."""
    cdef Py_ssize_t i = 0
    cdef vec value, weighted, square_sums = splat(0), sums = splat(0)
    while i < count:
        value = weighted = load(values + i)
        if weights:
            weighted = load(weights + i) * value
            store(values + i, weighted)
        square_sums, sums = multiply_add(weighted, value, square_sums), sums + weighted
        i += LANES
    for i in range(LANES):
        squares[i & (lanes - 1)] += lane(square_sums, i)
        totals[i & (lanes - 1)] += lane(sums, i)


cdef class Multiplier(Hand):
    """Takes the targets in pairs, or one alone. A subclass for each format multiplies the entries."""

    cdef int wanted
    cdef Panel panel
    cdef Values values
    cdef const void* starts
    cdef const void* indices
    cdef const double* entrywise  # shifts that are taken from the entries of each column, or NULL
    cdef const double* factor
    cdef Py_ssize_t p, entries  # of X
    cdef Py_ssize_t top  # the row of X at which the panel's block begins
    cdef Py_ssize_t targets, lanes, pairs, pitch, work
    cdef bint is_long, has_run, is_broken, single
    cdef bint is_filled  # whether the cells have this run's slopes
    cdef double[::1] cells  # for each pair, those of Multiplying
    cdef Py_ssize_t step  # from one column's cells to the next

    cdef const double* slopes
    cdef Py_ssize_t size  # from one target's slopes to the next
    cdef const double* intercepts
    cdef void* other
    cdef double* task_sums  # `pitch` of them for each target of each task
    cdef double* sums  # those of this task
    cdef double[MARGIN] margin

    cdef int prepare(self, Py_ssize_t rows) except -1:
        """Make all the room that a block of so many rows needs, since a task may not fail."""

    cdef int multiply(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Add some rows to `sums` and to the cells' gradient."""

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t k
        self.sums = self.task_sums + task * self.targets * self.pitch
        for k in range(self.targets):
            memset(self.sums + k * self.pitch, 0, 4 * sizeof(double))
        for k in range(0 if self.is_filled else self.pairs):
            self.fill_cells(k)
            if self.must_stop(self.p):
                return 0
        self.is_filled = True
        self.multiply(start, stop)
        for k in range(self.pairs if self.wanted == LOSS_AND_GRADIENT else 0):
            if self.must_stop(self.p):
                break
            self.move_gradient(k)
        return 0

    cdef bint must_stop(self, Py_ssize_t cells) except -1 nogil:
        """Heed Ctrl-C within a task. With many columns and targets, the tasks are few and long."""
        pause(&self.work, cells * (WIDE_WORK if self.p <= CACHED_COLUMNS else FAR_WORK))
        return self.is_dismissed

    cdef inline double* cells_of(self, Py_ssize_t pair) noexcept nogil:
        return &self.cells[pair * self.p * self.step]

    cdef void fill_cells(self, Py_ssize_t pair) noexcept nogil:
        """A target without a partner is paired with itself."""
        cdef Py_ssize_t j, step = self.step
        cdef const double* first = self.slopes + 2 * pair * self.size
        cdef const double* second = self.slopes + min(2 * pair + 1, self.targets - 1) * self.size
        cdef const double* factor = self.factor
        cdef double* cells = self.cells_of(pair)
        if step == 4:
            for j in range(self.p):
                (<quad*>cells)[j] = quad_of(first[j] * factor[j], second[j] * factor[j], 0, 0)
        elif step == 2:
            for j in range(self.p):
                cells[2 * j], cells[2 * j + 1] = first[j] * factor[j], second[j] * factor[j] if self.lanes == 2 else 0
        else:
            for j in range(self.p):
                cells[j] = first[j] * factor[j]

    cdef void move_gradient(self, Py_ssize_t pair) noexcept nogil:
        """Move it from the cells to this task's sums, which leaves the cells ready for the next task."""
        cdef Py_ssize_t j
        cdef double* cells = self.cells_of(pair)
        cdef double* first = self.sums + 2 * pair * self.pitch + 2
        cdef double* second = self.sums + min(2 * pair + 1, self.targets - 1) * self.pitch + 2
        if self.lanes == 1:
            for j in range(self.p):
                first[j], cells[2 * j + 1] = cells[2 * j + 1], 0
        else:
            for j in range(self.p):
                second[j], first[j] = cells[4 * j + 3], cells[4 * j + 2]
                cells[4 * j + 2] = cells[4 * j + 3] = 0

    cdef void add_offsets(self, Py_ssize_t pair, double* residuals) noexcept nogil:
        """Add the intercepts less y, for the panel's rows."""
        cdef Py_ssize_t i, rows = self.panel.rows
        cdef const double* y = &self.panel.columns[self.panel.target(2 * pair), 0]
        cdef const double* next_y = &self.panel.columns[self.panel.target(2 * pair + 1), 0]
        cdef double intercept = self.intercepts[2 * pair], next_intercept = self.intercepts[2 * pair + 1]
        if self.lanes == 1:
            for i in range(rows):
                residuals[i] += intercept - y[i]
        else:
            for i in range(rows):
                residuals[2 * i] += intercept - y[i]
                residuals[2 * i + 1] += next_intercept - next_y[i]

    cdef void report(self, Py_ssize_t pair, double* residuals) noexcept nogil:
        """Write the residuals of the panel's rows, or sum and weigh them. They are padded with zeros, as it is."""
        if self.wanted == RESIDUALS:
            self.write(pair, residuals)
            return
        cdef Py_ssize_t i, k
        cdef const double* weights = self.panel.row_weights() if self.panel.weighted else <const double*>NULL
        cdef double doubled[2 * SORTED_ROWS]
        cdef const double* y
        cdef double sums[4]
        if weights and self.lanes == 2:
            for i in range(self.panel.padded):
                doubled[2 * i] = doubled[2 * i + 1] = weights[i]
            weights = doubled
        memset(sums, 0, sizeof(sums))
        add_squares(residuals, weights, self.panel.rows * self.lanes, self.lanes, sums, sums + 2)
        self.add_sums(pair, sums, sums + 2)
        for k in range(2 * pair, min(2 * pair + 2, self.targets) if self.wanted == ERRORS else 0):
            y = &self.panel.columns[self.panel.target(k), 0]
            add_spread(self.panel, y, (<double*>self.other)[k], self.sums + k * self.pitch + 1)

    cdef void add_sums(self, Py_ssize_t pair, const double* squares, const double* totals) noexcept nogil:
        """Add a pair's weighted sums of the residuals' squares, and of the residuals."""
        cdef Py_ssize_t k
        for k in range(2 * pair, min(2 * pair + 2, self.targets)):
            self.sums[k * self.pitch] += squares[k % 2]
            if self.wanted == LOSS_AND_GRADIENT:
                self.sums[k * self.pitch + 1] += totals[k % 2]

    cdef void write(self, Py_ssize_t pair, const double* residuals) noexcept nogil:
        cdef Py_ssize_t k, place, rows = self.panel.rows
        self.sums[2 * pair * self.pitch] += 0 if all_finite(residuals, rows * self.lanes) else NAN
        for k in range(2 * pair, min(2 * pair + 2, self.targets)):
            place = self.panel.start * self.targets + k
            if self.single:
                copy_lane(residuals + k % 2, self.lanes, rows, <float*>self.other + place, self.targets)
            else:
                copy_lane(residuals + k % 2, self.lanes, rows, <double*>self.other + place, self.targets)
