# Predictions for many targets, as a product of two matrices. One target at a time would read X again for each, and
# scatter its writes.

cpdef enum:
    PRODUCT_ROWS = 64  # at most, that meet a part of a strip while it is in the first cache
    FRESH_WORK = 200  # multiplications that take as long as writing one value to fresh memory


cdef cnp.ndarray negated_strips(const double[:, ::1] theta, Py_ssize_t slopes):
    """Return the intercepts above -slopes.T, as the strips of strips.pxi."""
    cdef Py_ssize_t j, k, left = 0, work = 0, size = theta.shape[1]
    strips = new_vector(round_up(theta.shape[0], STRIP) * (1 + slopes), cnp.NPY_DOUBLE)
    cdef double* out = <double*>strips.data
    with nogil:
        while left < theta.shape[0]:
            for j in range(1 + slopes - size, 1 + slopes):
                for k in range(min(<Py_ssize_t>STRIP, theta.shape[0] - left)):
                    out[j * STRIP + k] = theta[left + k, j + size - 1 - slopes] * (-1 if j else 1)
            left, out = left + STRIP, out + STRIP * (1 + slopes)
            pause(&work, FRESH_WORK * STRIP * size)
    return strips


cdef double predict_many(const Lines* X, const double* strip, Py_ssize_t targets, cython.floating* out) noexcept nogil:
    """Write the window's rows of `out`, and return a sum that is not finite if one of them is not.

    Rows are taken in fours. The last four reach back before the window if need be, never past its end.
    """
    cdef Py_ssize_t i, k, left = 0, padded = round_up(X.rows, 4)
    cdef Py_ssize_t down = X.stride // 8 if X.by_rows else 1, across = 1 if X.by_rows else X.stride // 8
    cdef const double* values = <const double*>line_start(X, 0)
    cdef double tiles[PRODUCT_ROWS * STRIP]
    cdef double squares = 0
    while left < targets:
        for i in range(padded):
            memcpy(tiles + i * STRIP, strip, STRIP * sizeof(double))
        k = 0
        while k < X.columns:
            for i in range(0, padded, 4):
                if X.copied_from:
                    look_ahead(X.copied_from, 1)
                update_tile(
                    TILE_ROWS, -1, tiles + i * STRIP, STRIP, values + min(i, X.rows - 4) * down + k * across, across,
                    strip + (1 + k) * STRIP, min(<Py_ssize_t>DEPTH, X.columns - k), NULL, down
                )
            k += DEPTH
        squares += inner(tiles, tiles, padded * STRIP)
        for i in range(X.rows):
            k = i if i < padded - 4 else i + padded - X.rows
            write_column(tiles + k * STRIP, min(<Py_ssize_t>STRIP, targets - left), out + i * targets + left, 1)
        left, strip = left + STRIP, strip + (1 + X.columns) * STRIP
    return squares
