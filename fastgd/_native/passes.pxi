# kernel.pyx's loops over a block of rows, a panel at a time. `theta` has a row for each target, which may begin with an
# intercept.

cpdef enum:  # what a pass is to find
    PREDICTIONS, RESIDUALS, LOSS, GRADIENT, LOSS_AND_GRADIENT, ERRORS

cdef double NO_TARGETS[WINDOW_ROWS]  # zeros, from which residuals are predictions


cdef inline const double* times_weights(Panel panel, const double* values) noexcept nogil:
    if panel is None or not panel.weighted:
        return values
    cdef Py_ssize_t i
    cdef const double* weights = panel.row_weights()
    cdef double* out = &panel.columns[panel.scratch + 1, 0]
    for i in range(round_up(panel.rows, LANES)):
        out[i] = weights[i] * values[i]
    return out


cdef inline bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, finite = True
    for i in range(count):
        finite &= fabs(values[i]) < INFINITY
    return finite


cdef inline void add_spread(Panel panel, const double* y, double centre, double* sums) noexcept nogil:
    """Add the weighted sums of 1, y - centre and its square. A negative weight makes the first NaN."""
    cdef Py_ssize_t i, negative = 0
    cdef const double* weights = panel.row_weights()
    cdef vec away, weight, weight_sums = splat(0), away_sums = splat(0), squares = splat(0)
    for i in range(panel.rows if panel.weighted else 0):
        negative += weights[i] < 0
    i = 0
    while i < panel.rows:
        weight, away = load(weights + i), load(y + i) - splat(centre)
        weight_sums, away_sums = weight_sums + weight, away_sums + weight * away
        squares = squares + weight * away * away
        i += LANES
    sums[0] += NAN if negative else total(weight_sums)
    sums[1] += total(away_sums)
    sums[2] += total(squares)


@cython.no_gc
cdef class Pass(Hand):
    cdef int wanted
    cdef Panel panel  # or None, if X and y are plain arrays
    cdef Lines X
    cdef const double* y
    cdef const double* slopes
    cdef const double* intercepts  # or NULL
    cdef Py_ssize_t targets, size, pitch  # `size` entries of theta for each target
    cdef bint single
    cdef void* other
    cdef double* sums  # `pitch` of them for each target of each task

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef double* sums = self.sums + task * self.targets * self.pitch
        if self.panel is None:
            self.take_windows(start, stop, sums)
        else:
            self.take_panels(self.panel, start, stop, sums)
        return 0

    cdef void take_windows(self, Py_ssize_t start, Py_ssize_t stop, double* sums) noexcept nogil:
        cdef Lines X = self.X
        cdef Py_ssize_t height = window_height(&X)
        cdef double room[WINDOW_ROWS + 8]
        cdef bint is_direct
        while start < stop:
            move_window(&X, start, min(height, stop - start))
            is_direct = self.wanted <= RESIDUALS and not self.single and start + height + 8 <= stop
            residuals = <double*>self.other + start if is_direct else &room[0]
            self.take(&X, self.y + start if self.y else NO_TARGETS, residuals, start, 0, sums)
            start += height

    cdef void take_panels(self, Panel panel, Py_ssize_t start, Py_ssize_t stop, double* sums) noexcept nogil:
        cdef Py_ssize_t k
        cdef double* residuals = &panel.columns[panel.scratch, 0]
        panel.seek(start, stop)
        while panel.advance():
            for k in range(self.targets):
                self.take(&panel.lines, &panel.columns[panel.target(k), 0], residuals, panel.start, k, sums)

    cdef void take(
        self, const Lines* X, const double* y, double* residuals, Py_ssize_t start, Py_ssize_t k, double* sums
    ) noexcept nogil:
        """Do target k's part of the rows from `start` on that X and y show."""
        cdef Py_ssize_t place = start * self.targets + k
        sums += k * self.pitch
        residual(self.intercepts[k * self.size] if self.intercepts else 0, self.slopes + k * self.size, X, y, residuals)
        cdef const double* weighted = times_weights(self.panel, residuals)
        sums[0] += loss(residuals, weighted, X.rows)
        if self.wanted <= RESIDUALS and self.single:
            write_column(residuals, X.rows, <float*>self.other + place, self.targets)
        elif self.wanted <= RESIDUALS and residuals != <double*>self.other + place:
            write_column(residuals, X.rows, <double*>self.other + place, self.targets)
        elif self.wanted == ERRORS:
            add_spread(self.panel, y, (<double*>self.other)[k], sums + 1)
        elif self.wanted >= GRADIENT:
            sums[1] += inner(weighted, &self.panel.columns[0, 0], X.rows) if self.panel is not None else 0
            gradient(X, weighted, sums + 2)


cdef cnp.ndarray share_pass(list hands, const Cut* cut, Py_ssize_t count):
    """Return so many sums over all the rows, and some to spare, in a row for each target."""
    cdef Pass hand = hands[0]
    cdef cnp.ndarray sums = new_matrix(cut.tasks * hand.targets, count + MARGIN, cnp.NPY_DOUBLE)
    for hand in hands:
        hand.sums, hand.pitch = <double*>sums.data, count + MARGIN
    share_rows(hands, cut)
    add_up_tasks(hand.sums, cut.tasks, hand.targets * hand.pitch)
    return sums


cdef inline Py_ssize_t count_sums(int wanted, Py_ssize_t slopes) noexcept:
    """Return how many `run_pass` finds for each target."""
    return 2 + slopes if wanted in (GRADIENT, LOSS_AND_GRADIENT) else 4 if wanted == ERRORS else 1


cdef void* other_data(int wanted, cnp.ndarray other, Py_ssize_t rows, Py_ssize_t targets) except? NULL:
    """Check `run_pass`'s `other`, and return its memory if the pass has a use for it."""
    if wanted <= RESIDUALS:
        return vector_data(other, cnp.NPY_FLOAT if is_single(other) else cnp.NPY_DOUBLE, rows * targets)
    if wanted == ERRORS:
        return vector_data(other, cnp.NPY_DOUBLE, targets)
    return NULL


def run_pass(int wanted, make_panel, tuple block, const double[:, ::1] theta, cnp.ndarray other, n_jobs):
    """Return a row of sums for each target:

    RESIDUALS          one that is not finite if a residual is not. They go to `other`, as predictions if there is no y
    LOSS               the weighted sum of the squared residuals
    LOSS_AND_GRADIENT  that, then the weighted residuals' products with [1, X]
    ERRORS             that, then the sums of `add_spread` about the centres in `other`
    """
    cdef Panel panel = make_panel()
    cdef Py_ssize_t slopes = panel.read_lines(block), targets = theta.shape[0], size = theta.shape[1]
    cdef Py_ssize_t count = count_sums(wanted, slopes)
    cdef Cut cut = cut_lines(panel.reader.rows, slopes, targets, panel.lines.by_rows, n_jobs)
    cdef Pass hand
    require(0 <= size - slopes <= 1)
    hands = [Pass.__new__(Pass) for _ in range(cut.threads)]
    for hand in hands:
        if hand is not hands[0]:
            panel = make_panel()
            panel.read_lines(block)
        hand.wanted, hand.panel, hand.targets, hand.size = wanted, panel, targets, size
        hand.other, hand.single = other_data(wanted, other, cut.rows, targets), is_single(other)
        hand.intercepts = &theta[0, 0] if size > slopes else NULL
        hand.slopes = &theta[0, size - slopes]
    return share_pass(hands, &cut, count)[:targets, :count]
