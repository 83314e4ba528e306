# Predictions for many targets, as a product of two matrices. One target at a time would read X again for each, and
# scatter its writes.


cdef cnp.ndarray negated_strips(const double[:, ::1] theta):
    """Return -theta.T, as the strips of strips.pxi."""
    cdef Py_ssize_t j, k, size = theta.shape[1]
    strips = new_vector(round_up(theta.shape[0], STRIP) * size, cnp.NPY_DOUBLE)
    cdef double* out = <double*>strips.data
    for k in range(theta.shape[0]):
        for j in range(size):
            out[(k // STRIP * size + j) * STRIP + k % STRIP] = -theta[k, j]
    return strips


cdef double predict_many(
    Panel panel, const double* strips, Py_ssize_t size, Py_ssize_t targets, cython.floating* out
) noexcept nogil:
    """Write the panel's rows of `out`, and return the sum of their squares. theta has `size` entries a target."""
    cdef Py_ssize_t i, r, count, left = 0
    cdef const double* columns = &panel.columns[1 + panel.terms - size, 0]
    cdef double tile[4 * STRIP]
    cdef double squares = 0
    out += panel.start * targets
    while left < targets:
        count = min(<Py_ssize_t>STRIP, targets - left)
        for i in range(0, panel.rows, 4):
            look_ahead(&panel.ahead, 1)
            for r in range(4 * TILE_ROWS):  # memset would take as long as the products
                store(tile + r * LANES, splat(0))
            update_tile(TILE_ROWS, -1, tile, STRIP, columns + i, panel.pitch, strips + left * size, size, NULL)
            squares += inner(tile, tile, 4 * STRIP)
            for r in range(min(4, panel.rows - i)):
                write_column(tile + r * STRIP, count, out + (i + r) * targets + left, 1)
        left += STRIP
    return squares
