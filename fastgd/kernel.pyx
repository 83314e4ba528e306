# The residual, loss and gradient of reference.py, as loops that run without the GIL.
#
# The rows arrive a panel at a time (_native/panel.pxi): a few dozen of them, as float64, each column contiguous and
# padded with zeros. A `vec` holds LANES consecutive rows of one column. `theta` has one row for each target.


cdef inline void residual(
    const double[::1] theta, const double[:, ::1] X_b, const double[::1] y, double[::1] out, Panel panel
) noexcept nogil:
    """out = X_b @ theta - y"""
    cdef Py_ssize_t i = 0, j, k
    cdef vec sums[STRIP]
    while i < panel.padded:
        for k in range(STRIP):
            sums[k] = splat(0)
        for j in range(theta.shape[0]):
            if j % 4 == 0:
                panel.look_ahead(2 * STRIP * LANES // 8)
            for k in range(STRIP):
                sums[k] = multiply_add(splat(theta[j]), load(&X_b[j, i + k * LANES]), sums[k])
        for k in range(STRIP):
            store(&out[i + k * LANES], sums[k] - load(&y[i + k * LANES]))
        i += STRIP * LANES


cdef inline double loss(const double[::1] residuals, Panel panel) noexcept nogil:
    """sum(residuals ** 2)"""
    return dot(&residuals[0], &residuals[0], panel.padded)


cdef inline void gradient(
    const double[:, ::1] X_b, const double[::1] residuals, double[::1] out, Panel panel
) noexcept nogil:
    """out += X_b.T @ residuals, four columns at a time"""
    cdef Py_ssize_t i, j = 0, k
    cdef vec sums[4]
    while j < out.shape[0]:
        for k in range(4):
            sums[k] = splat(0)
        panel.look_ahead(panel.padded // 4)
        i = 0
        while i < panel.padded:
            for k in range(4):
                sums[k] = multiply_add(load(&X_b[j + k, i]), load(&residuals[i]), sums[k])
            i += LANES
        add_totals(&out[j], sums)
        j += 4


def write_residuals(Panel panel, block, const double[:, ::1] theta, cnp.ndarray out):
    """Write the block's residuals, which are its predictions if it has no y, and tell whether all are finite."""
    cdef const double[:, ::1] X_b = panel.design(theta.shape[1])
    cdef double[::1] residuals = panel.scratch
    cdef Py_ssize_t target, targets = theta.shape[0]
    cdef double poison = 0
    cdef bint single = cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT
    panel.read(block)
    require(cnp.PyArray_ISCARRAY(out) and (single or cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE))
    require(out.ndim == 2 and out.shape[0] == panel.block_rows and out.shape[1] == targets)
    cdef void* first = cnp.PyArray_DATA(out)
    with nogil:
        while panel.advance():
            for target in range(targets):
                residual(theta[target], X_b, panel.columns[panel.target(target)], residuals, panel)
                poison += dot(&residuals[0], &panel.columns[panel.zeros, 0], panel.padded)
                if single:
                    write_column(&residuals[0], panel.rows, <float*>first + panel.start * targets + target, targets)
                else:
                    write_column(&residuals[0], panel.rows, <double*>first + panel.start * targets + target, targets)
    return poison == 0


def add_gradient(Panel panel, block, const double[:, ::1] theta, double[:, ::1] sums):
    """Add the block's weighted squared residuals to sums[:, 0], and X_b.T @ (weights * residuals) to sums[:, 1:].

    The gradient's columns are rounded up to a multiple of four, or are left out if only the loss is wanted.
    """
    cdef const double[:, ::1] X_b = panel.design(theta.shape[1])
    cdef double[::1] residuals = panel.scratch
    cdef Py_ssize_t target
    panel.read(block)
    require(sums.shape[0] == theta.shape[0] and sums.shape[1] in (1, 1 + round_up(theta.shape[1], 4)))
    with nogil:
        while panel.advance():
            panel.weigh()
            for target in range(theta.shape[0]):
                residual(theta[target], X_b, panel.columns[panel.target(target)], residuals, panel)
                sums[target, 0] += loss(residuals, panel)
                gradient(X_b, residuals, sums[target, 1:], panel)
