# The smallest residuals, losses, gradients and predictions, where Python's overhead is the whole cost. The result is
# None for anything out of the ordinary, which the general path then solves or explains.

cdef enum:
    SHORT_VALUES = 65536  # of X; more are worth a panel's prefetching, and soon threads
    TINY_VALUES = 16384  # copying these takes less time than setting up a panel
    SHORT_ROWS = 64  # at a time

cdef enum Wanted:
    WANT_PREDICTIONS, WANT_RESIDUALS, WANT_LOSS, WANT_GRADIENT

PREDICTIONS, RESIDUALS, LOSS, GRADIENT = range(4)


cdef inline bint is_plain(values, int dimensions):
    if not cnp.PyArray_CheckExact(values):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>values
    return array.ndim == dimensions and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)


cdef inline object made_plain(values):
    """Return a tiny array of any layout and real dtype as plain float64, and anything else as it is."""
    if cnp.PyArray_CheckExact(values) and 1 < cnp.PyArray_SIZE(values) <= TINY_VALUES and is_native(values):
        return cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    return values


def short_pass(slopes, X, y, intercept, int wanted):
    """Return intercept + X @ slopes (y is then None), its residuals, their mean square or its gradient."""
    X, y = made_plain(X), made_plain(y)
    if not (is_plain(X, 2) and is_plain(slopes, 1) and isinstance(intercept, float)):
        return None
    if not (wanted == WANT_PREDICTIONS or is_plain(y, 1) or is_plain(y, 2) and cnp.PyArray_DIM(y, 1) == 1):
        return None
    cdef Py_ssize_t i, start = 0, rows = cnp.PyArray_DIM(X, 0), width = cnp.PyArray_DIM(X, 1)
    if not 0 < rows * width <= SHORT_VALUES or len(slopes) != width or y is not None and len(y) != rows:
        return None
    result = new_vector(rows if wanted <= WANT_RESIDUALS else width + LANES, cnp.NPY_DOUBLE)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef const double* values = <double*>cnp.PyArray_DATA(X)
    cdef const double* targets = NULL if y is None else <double*>cnp.PyArray_DATA(y)
    cdef const double* theta = <double*>cnp.PyArray_DATA(slopes)
    cdef const double* starts[SHORT_ROWS]
    cdef double residuals[SHORT_ROWS]
    cdef double squares = 0, constant = intercept
    cdef Lines lines = Lines(&starts[0], 0, width)
    cdef Reader idle
    idle.ahead, idle.ahead_end, idle.pace = NULL, NULL, 0
    with nogil:
        while start < rows:
            lines.count = min(rows - start, SHORT_ROWS)
            for i in range(round_up(lines.count, 8)):
                starts[i], residuals[i] = values + (start + i) * width, constant
            for i in range(lines.count if targets else 0):
                residuals[i] -= targets[start + i]
            add_dots(lines, theta, residuals, &idle)
            for i in range(lines.count, round_up(lines.count, 8)):
                residuals[i] = 0
            squares += dot(residuals, residuals, lines.count)
            if wanted <= WANT_RESIDUALS:
                write_column(residuals, lines.count, out + start, 1)
            elif wanted == WANT_GRADIENT:
                add_combination(lines, residuals, out, &idle)
            start += lines.count
        for i in range(width if wanted == WANT_GRADIENT else 0):
            out[i] *= 2.0 / rows
    if not isfinite(squares):
        return None
    return squares / rows if wanted == WANT_LOSS else result if wanted <= WANT_RESIDUALS else result[:width]
