# kernel.pyx's loops over a block of rows, a panel at a time. `theta` has a row for each target, which may begin with an
# intercept.

cpdef enum:  # what a pass is to find
    PREDICTIONS, RESIDUALS, LOSS, GRADIENT, LOSS_AND_GRADIENT, ERRORS


cdef inline const double* times_weights(Panel panel, const double* values) noexcept nogil:
    if not panel.weighted:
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


cdef inline void add_gradient(Panel panel, const double* residuals, bint loss_only, double* sums) noexcept nogil:
    """Add the loss to sums[0], and its gradient, from the intercept's on, to the rest."""
    cdef const double* weighted = times_weights(panel, residuals)
    sums[0] += loss(residuals, weighted, panel.rows)
    if not loss_only:
        sums[1] += dot(weighted, &panel.columns[0, 0], panel.rows)
        gradient(&panel.lines, weighted, sums + 2)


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


@cython.final
cdef class Pass(Hand):
    cdef int wanted
    cdef Panel panel
    cdef const double* theta
    cdef Py_ssize_t targets, size, pitch
    cdef bint has_intercept, single
    cdef void* other
    cdef cnp.ndarray strips  # of theta, if the pass predicts many targets
    cdef double* sums  # `pitch` of them for each target of each task

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t k
        self.panel.seek(start, stop)
        while self.panel.advance():
            if self.strips is None:
                for k in range(self.targets):
                    self.take(self.panel, k, self.sums + (task * self.targets + k) * self.pitch)
            elif not self.take_all(<double*>self.strips.data):
                self.sums[task * self.targets * self.pitch] = NAN
        return 0

    cdef inline bint take_all(self, const double* strips) noexcept nogil:
        if self.single:
            return predict_many(self.panel, strips, self.size, self.targets, <float*>self.other)
        return predict_many(self.panel, strips, self.size, self.targets, <double*>self.other)

    cdef inline void take(self, Panel panel, Py_ssize_t k, double* sums) noexcept nogil:
        cdef const double* theta = self.theta + k * self.size
        cdef const double* y = &panel.columns[panel.target(k), 0]
        cdef double* residuals = &panel.columns[panel.scratch, 0]
        cdef Py_ssize_t place = panel.start * self.targets + k
        residual(theta[0] if self.has_intercept else 0, theta + self.has_intercept, &panel.lines, y, residuals)
        if self.wanted == RESIDUALS:
            sums[0] += 0 if all_finite(residuals, panel.rows) else NAN
            if self.single:
                write_column(residuals, panel.rows, <float*>self.other + place, self.targets)
            else:
                write_column(residuals, panel.rows, <double*>self.other + place, self.targets)
        else:
            add_gradient(panel, residuals, self.wanted != LOSS_AND_GRADIENT, sums)
            if self.wanted == ERRORS:
                add_spread(panel, y, (<double*>self.other)[k], sums + 1)


cdef inline Py_ssize_t count_sums(int wanted, Py_ssize_t slopes) noexcept:
    """Return how many `run_pass` finds for each target."""
    return 2 + slopes if wanted == LOSS_AND_GRADIENT else 4 if wanted == ERRORS else 1


cdef void* other_data(int wanted, cnp.ndarray other, Py_ssize_t rows, Py_ssize_t targets) except? NULL:
    """Check `run_pass`'s `other`, and return its memory if the pass has a use for it."""
    if wanted == RESIDUALS:
        return vector_data(other, cnp.NPY_FLOAT if is_single(other) else cnp.NPY_DOUBLE, rows * targets)
    if wanted == ERRORS:
        return vector_data(other, cnp.NPY_DOUBLE, targets)
    return NULL


def run_pass(int wanted, make_panel, tuple block, const double[:, ::1] theta, cnp.ndarray other, n_jobs):
    """Return a row of sums for each target:

    RESIDUALS          NaN unless all are finite. They are written to `other`, and are predictions if there is no y
    LOSS               the weighted sum of the squared residuals
    LOSS_AND_GRADIENT  that, then the weighted residuals' products with [1, X]
    ERRORS             that, then the sums of `add_spread` about the centres in `other`
    """
    cdef Panel panel = make_panel()
    cdef Py_ssize_t slopes = panel.read_lines(block), targets = theta.shape[0], size = theta.shape[1]
    cdef Py_ssize_t count = count_sums(wanted, slopes)
    cdef Py_ssize_t pitch = count + MARGIN
    cdef Cut cut = cut_lines(panel.reader.rows, slopes, targets, panel.lines.by_rows, n_jobs)
    cdef cnp.ndarray sums = new_matrix(cut.tasks * targets, pitch, cnp.NPY_DOUBLE)
    cdef bint single = is_single(other)
    cdef void* data = other_data(wanted, other, cut.rows, targets)
    cdef Pass hand
    require(0 <= size - slopes <= 1)
    predicts_many = wanted == RESIDUALS and targets >= MANY_TARGETS and panel.variables and not panel.targets
    strips = negated_strips(theta) if predicts_many else None
    hands = [Pass.__new__(Pass) for _ in range(cut.threads)]
    for hand in hands:
        if hand is not hands[0]:
            panel = make_panel()
            panel.read_lines(block)
        hand.wanted, hand.panel, hand.other, hand.single = wanted, panel, data, single
        hand.theta, hand.has_intercept, hand.strips = &theta[0, 0], size > slopes, strips
        hand.targets, hand.size, hand.sums, hand.pitch = targets, size, <double*>sums.data, pitch
    share_rows(hands, &cut)
    add_up_tasks(<double*>sums.data, cut.tasks, targets * pitch)
    return sums[:targets, :count]
