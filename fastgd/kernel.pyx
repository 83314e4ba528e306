# The residual, loss and gradient of reference.py, as loops that run without the GIL.
#
# The rows arrive a few at a time, in a panel (_native/panel.pxi). Its X is a set of contiguous `lines`, which are rows
# or columns as memory has them, so X @ v and X.T @ v are the same two loops with their parts exchanged.


cdef inline void residual(
    double intercept, const double[::1] slopes, const double[::1] y, double[::1] out, Panel panel
) noexcept nogil:
    """out = intercept + X @ slopes - y"""
    cdef Py_ssize_t i = 0
    while i < panel.padded:
        store(&out[i], splat(intercept) - load(&y[i]))
        i += LANES
    if panel.by_rows:
        add_dots(panel.lines, &slopes[0], &out[0], &panel.reader)
    else:
        add_combination(panel.lines, &slopes[0], &out[0], &panel.reader)
    for i in range(panel.rows, panel.padded):
        out[i] = 0


cdef inline double loss(const double[::1] residuals, double[::1] weighted, Panel panel) noexcept nogil:
    """Return sum(weights * residuals ** 2), and set weighted = weights * residuals."""
    cdef Py_ssize_t i = 0
    cdef const double* weights = panel.row_weights()
    while i < panel.padded:
        store(&weighted[i], load(weights + i) * load(&residuals[i]))
        i += LANES
    return dot(&weighted[0], &residuals[0], panel.padded)


cdef inline void gradient(const double[::1] weighted, double[::1] out, Panel panel) noexcept nogil:
    """out += [1, X].T @ (weights * residuals)"""
    out[0] += dot(&weighted[0], &panel.columns[0, 0], panel.padded)
    if panel.by_rows:
        add_combination(panel.lines, &weighted[0], &out[1], &panel.reader)
    else:
        add_dots(panel.lines, &weighted[0], &out[1], &panel.reader)


cdef void add_dots(Lines lines, const double* v, double* out, Reader* reader) noexcept nogil:
    """out += lines @ v, four lines at a time. `out` has room for a multiple of four."""
    cdef Py_ssize_t i, j = 0, k, left = lines.length % LANES
    cdef const double* line[4]
    cdef vec sums[4]
    while j < lines.count:
        for k in range(4):
            line[k], sums[k] = lines.starts[min(j + k, lines.count - 1)], splat(0)
        i = 0
        while i + LANES <= lines.length:
            keep_pace(reader)
            for k in range(4):
                sums[k] = multiply_add(load(line[k] + i), load(v + i), sums[k])
            i += LANES
        if left:
            keep_pace(reader)
            for k in range(4):
                sums[k] = multiply_add(load_first(line[k] + i, left), load_first(v + i, left), sums[k])
        add_totals(out + j, sums)
        j += 4


cdef void add_combination(Lines lines, const double* v, double* out, Reader* reader) noexcept nogil:
    """out += v @ lines, four lines at a time. `out` has room for a whole number of vectors."""
    cdef Py_ssize_t i, j = 0, k, left = lines.length % LANES
    cdef const double* line[4]
    cdef vec factors[4]
    cdef vec sums
    while j < lines.count:
        for k in range(4):
            line[k] = lines.starts[min(j + k, lines.count - 1)]
            factors[k] = splat(v[j + k] if j + k < lines.count else 0)
        i = 0
        while i + LANES <= lines.length:
            keep_pace(reader)
            sums = factors[0] * load(line[0] + i)
            for k in range(1, 4):
                sums = multiply_add(factors[k], load(line[k] + i), sums)
            store(out + i, load(out + i) + sums)
            i += LANES
        if left:
            keep_pace(reader)
            sums = splat(0)
            for k in range(4):
                sums = multiply_add(factors[k], load_first(line[k] + i, left), sums)
            store(out + i, load(out + i) + sums)
        j += 4


def write_residuals(Panel panel, block, const double[:, ::1] theta, cnp.ndarray out):
    """Write the block's residuals, which are its predictions if it has no y, and tell whether all are finite.

    `theta` has a row for each target, which may begin with an intercept.
    """
    cdef Py_ssize_t k, targets = theta.shape[0], first = theta.shape[1] - panel.read_lines(block, 1)
    cdef double[::1] residuals = panel.columns[panel.scratch]
    cdef double intercept, poison = 0
    cdef bint single = cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT
    cdef void* top = cnp.PyArray_DATA(out)
    require(0 <= first <= 1 and cnp.PyArray_ISCARRAY(out) and (single or cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE))
    require(out.ndim == 2 and out.shape[0] == panel.reader.rows and out.shape[1] == targets)
    with nogil:
        while panel.advance():
            for k in range(targets):
                intercept = theta[k, 0] if first else 0
                residual(intercept, theta[k, first:], panel.columns[panel.target(k)], residuals, panel)
                poison += dot(&residuals[0], &panel.columns[panel.zeros, 0], panel.padded)
                if single:
                    write_column(&residuals[0], panel.rows, <float*>top + panel.start * targets + k, targets)
                else:
                    write_column(&residuals[0], panel.rows, <double*>top + panel.start * targets + k, targets)
    return poison == 0


def add_gradient(Panel panel, block, const double[:, ::1] theta, double[:, ::1] sums):
    """Add each target's loss to sums[:, 0], and its gradient, from the intercept's on, to sums[:, 1:].

    `sums` has eight columns to spare, or a single column if only the loss is wanted.
    """
    cdef bint with_gradient = sums.shape[1] > 1
    cdef Py_ssize_t k, slopes = panel.read_lines(block, 1 + with_gradient), first = theta.shape[1] - slopes
    cdef double[::1] residuals = panel.columns[panel.scratch], weighted = panel.columns[panel.scratch + 1]
    cdef double intercept
    require(0 <= first <= 1 and sums.shape[0] == theta.shape[0] and sums.shape[1] in (1, slopes + 10))
    with nogil:
        while panel.advance():
            for k in range(theta.shape[0]):
                intercept = theta[k, 0] if first else 0
                residual(intercept, theta[k, first:], panel.columns[panel.target(k)], residuals, panel)
                sums[k, 0] += loss(residuals, weighted, panel)
                if with_gradient:
                    gradient(weighted, sums[k, 1:], panel)
