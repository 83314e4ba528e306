# kernel.pyx's loops over a block of rows, a panel at a time. `theta` has a row for each target, which may begin with an
# intercept.


cdef inline double* panel_residuals(Panel panel, const double* theta, bint has_intercept, Py_ssize_t k) noexcept nogil:
    """Return the residuals of target k, given its row of theta."""
    cdef double* out = &panel.columns[panel.scratch, 0]
    cdef const double* y = &panel.columns[panel.target(k), 0]
    residual(theta[0] if has_intercept else 0, theta + has_intercept, &panel.lines, y, out)
    return out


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


def write_residuals(Panel panel, block, const double[:, ::1] theta, cnp.ndarray out):
    """Write the block's residuals, which are its predictions if it has no y, and tell whether all are finite."""
    cdef Py_ssize_t k, targets = theta.shape[0], first = theta.shape[1] - panel.read_lines(block)
    cdef const double* residuals
    cdef bint finite = True, single = cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT
    cdef void* top = cnp.PyArray_DATA(out)
    require(0 <= first <= 1 and cnp.PyArray_ISCARRAY(out) and (single or cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE))
    require(out.ndim == 2 and out.shape[0] == panel.reader.rows and out.shape[1] == targets)
    with nogil:
        while panel.advance():
            for k in range(targets):
                residuals = panel_residuals(panel, &theta[k, 0], first, k)
                finite &= all_finite(residuals, panel.rows)
                if single:
                    write_column(residuals, panel.rows, <float*>top + panel.start * targets + k, targets)
                else:
                    write_column(residuals, panel.rows, <double*>top + panel.start * targets + k, targets)
    return finite


def add_gradient(Panel panel, block, const double[:, ::1] theta, double[:, ::1] sums):
    """Add each target's loss to sums[:, 0], and its gradient, from the intercept's on, to sums[:, 1:].

    `sums` has eight columns to spare, or a single column if only the loss is wanted.
    """
    cdef Py_ssize_t k, slopes = panel.read_lines(block), first = theta.shape[1] - slopes
    cdef const double* residuals
    cdef const double* weighted
    require(0 <= first <= 1 and sums.shape[0] == theta.shape[0] and sums.shape[1] in (1, slopes + 10))
    with nogil:
        while panel.advance():
            for k in range(theta.shape[0]):
                residuals = panel_residuals(panel, &theta[k, 0], first, k)
                weighted = times_weights(panel, residuals)
                sums[k, 0] += loss(residuals, weighted, panel.rows)
                if sums.shape[1] > 1:
                    sums[k, 1] += dot(weighted, &panel.columns[0, 0], panel.rows)
                    gradient(&panel.lines, weighted, &sums[k, 2])


def add_errors(Panel panel, block, const double[:, ::1] theta, const double[:] centres, double[:, ::1] sums):
    """Add to each target's row the weighted sums of 1, y - centre, its square, and the squared residual.

    A negative weight makes them NaN.
    """
    cdef Py_ssize_t i, k, negative = 0, targets = theta.shape[0], first = theta.shape[1] - panel.read_lines(block)
    cdef const double* residuals
    cdef const double* weights = panel.row_weights()
    cdef const double* y
    cdef vec centre, away, weight, weight_sums, away_sums, squares
    require(0 <= first <= 1 and sums.shape[0] == centres.shape[0] == panel.targets == targets and sums.shape[1] == 4)
    with nogil:
        while panel.advance():
            for i in range(panel.rows if panel.weighted else 0):
                negative += weights[i] < 0
            for k in range(targets):
                i, y, centre = 0, &panel.columns[panel.target(k), 0], splat(centres[k])
                weight_sums = away_sums = squares = splat(0)
                while i < panel.rows:
                    weight, away = load(weights + i), load(y + i) - centre
                    weight_sums, away_sums = weight_sums + weight, away_sums + weight * away
                    squares = squares + weight * away * away
                    i += LANES
                residuals = panel_residuals(panel, &theta[k, 0], first, k)
                sums[k, 0] += NAN if negative else total(weight_sums)
                sums[k, 1] += total(away_sums)
                sums[k, 2] += total(squares)
                sums[k, 3] += loss(residuals, times_weights(panel, residuals), panel.rows)
