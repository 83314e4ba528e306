# Residuals, losses, gradients and predictions of an array that fits the cache, where Python's overhead would show. The
# result is None for anything out of the ordinary, which the general path then solves or explains.

cdef enum:
    SHORT_VALUES = 524288  # of X and y; more are worth asking for ahead, and soon threads
    TINY_VALUES = 16384  # copying these takes less time than setting up a panel
    BRIEF_VALUES = 2048  # for so few, letting go of the GIL would be much of the cost

cdef enum Wanted:
    WANT_PREDICTIONS, WANT_RESIDUALS, WANT_LOSS, WANT_GRADIENT, WANT_BOTH

PREDICTIONS, RESIDUALS, LOSS, GRADIENT, LOSS_AND_GRADIENT = range(5)

cdef double NO_TARGETS[WINDOW_ROWS]  # zeros, from which residuals are predictions


cdef inline object as_array(values, Py_ssize_t most):
    """Return a list of up to so many items as an array if it makes one, and anything else as it is."""
    if type(values) is not list or len(values) > most:
        return values
    try:
        return cnp.PyArray_FROM_O(values)
    except ValueError:
        return values


cdef inline object as_doubles(values):
    """Return an array as contiguous float64 if it is so, or is tiny and holds real numbers. Else return None."""
    if not cnp.PyArray_CheckExact(values):
        return None
    cdef cnp.ndarray array = <cnp.ndarray>values
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array):
        return array
    if array.ndim and cnp.PyArray_SIZE(array) <= TINY_VALUES and is_native(array):
        return cnp.PyArray_FROM_OTF(array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    return None


cdef inline bint is_column(values, Py_ssize_t length):
    if values is None or not 1 <= cnp.PyArray_NDIM(values) <= 2:
        return False
    return len(values) == cnp.PyArray_SIZE(values) == length


cdef inline bint is_single(values):
    return cnp.PyArray_CheckExact(values) and cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT


cdef double sweep_windows(
    Lines X, double intercept, const double* slopes, const double* y, int wanted, void* out, bint single
) noexcept nogil:
    """Write what is wanted, unless that is the loss, and return the sum of the squared residuals."""
    cdef Py_ssize_t start = 0, rows = X.rows, height = window_height(&X)
    cdef double residuals[WINDOW_ROWS + 8]
    cdef double squares = 0
    while start < rows:
        move_window(&X, start, min(height, rows - start), False)
        residual(intercept, slopes, &X, y + start if y else NO_TARGETS, residuals)
        squares += loss(residuals, residuals, X.rows)
        if wanted >= WANT_GRADIENT:
            gradient(&X, residuals, <double*>out)
        elif single:
            write_column(residuals, X.rows, <float*>out + start, 1)
        elif wanted != WANT_LOSS:
            write_column(residuals, X.rows, <double*>out + start, 1)
        start += height
    return squares


def short_pass(slopes, X, y, intercept, int wanted):
    """Return intercept + X @ slopes (y is then None), its residuals, their mean square, its gradient, or those two."""
    cdef Lines lines
    cdef bint predicting = wanted == WANT_PREDICTIONS
    theta = as_doubles(slopes := as_array(slopes, TINY_VALUES))
    if theta is None or cnp.PyArray_NDIM(theta) != 1 or not isinstance(intercept, (float, cnp.floating)):
        return None
    X = as_array(X, TINY_VALUES // (1 + len(theta)))
    cdef bint single = predicting and is_single(slopes) and is_single(X)
    if not (find_lines(X, &lines) or find_lines(X := as_doubles(X), &lines)) or cnp.PyArray_NDIM(X) != 2:
        return None
    cdef cnp.npy_intp j, rows = lines.rows, size = rows * (lines.columns + 1)
    y = as_doubles(as_array(y, TINY_VALUES))
    if not (0 < size <= SHORT_VALUES and len(theta) == lines.columns and (predicting or is_column(y, rows))):
        return None

    if wanted <= WANT_RESIDUALS:
        result = cnp.PyArray_EMPTY(1, &rows, cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE, 0)
    else:
        result = new_vector(lines.columns + 8, cnp.NPY_DOUBLE)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef const double* factors = <double*>cnp.PyArray_DATA(theta)
    cdef const double* targets = NULL if predicting else <double*>cnp.PyArray_DATA(y)
    cdef double squares, constant = intercept
    if size <= BRIEF_VALUES:
        squares = sweep_windows(lines, constant, factors, targets, wanted, out, single)
    else:
        with nogil:
            squares = sweep_windows(lines, constant, factors, targets, wanted, out, single)
    if not isfinite(squares):
        return None
    if wanted < WANT_GRADIENT:
        return squares / rows if wanted == WANT_LOSS else result
    for j in range(lines.columns):
        out[j] *= 2.0 / rows
    result = result[:lines.columns]
    return (squares / rows, result) if wanted == WANT_BOTH else result
