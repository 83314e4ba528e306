# Residuals, losses, gradients and predictions of a plain array, which need no panel and no Python. The result is None
# for anything out of the ordinary, which the general path then solves or explains.

cdef enum:
    TINY_VALUES = 16384  # copying these takes less time than setting up a panel
    BRIEF_VALUES = 2048  # for so few, letting go of the GIL would be much of the cost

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


cdef struct Sweep:
    int wanted
    Lines X
    double intercept
    const double* slopes
    const double* y
    void* out  # for the predictions or residuals
    bint single


cdef void sweep_rows(const Sweep* sweep, Py_ssize_t start, Py_ssize_t stop, double* sums) noexcept nogil:
    """Add the squared residuals to sums[0], and their products with X to the rest if the gradient is wanted."""
    cdef Lines X = sweep.X
    cdef Py_ssize_t height = window_height(&X)
    cdef double residuals[WINDOW_ROWS + 8]
    while start < stop:
        move_window(&X, start, min(height, stop - start))
        residual(sweep.intercept, sweep.slopes, &X, sweep.y + start if sweep.y else NO_TARGETS, residuals)
        sums[0] += loss(residuals, residuals, X.rows)
        if sweep.wanted >= GRADIENT:
            gradient(&X, residuals, sums + 1)
        elif sweep.single:
            write_column(residuals, X.rows, <float*>sweep.out + start, 1)
        elif sweep.wanted != LOSS:
            write_column(residuals, X.rows, <double*>sweep.out + start, 1)
        start += height


@cython.final
cdef class Sweeper(Hand):
    cdef const Sweep* sweep
    cdef double* sums
    cdef Py_ssize_t pitch

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        sweep_rows(self.sweep, start, stop, self.sums + task * self.pitch)
        return 0


cdef cnp.ndarray shared_sweep(const Sweep* sweep, Py_ssize_t count, n_jobs):
    """Return so many sums over all the rows, and some to spare."""
    cdef Sweeper hand = Sweeper.__new__(Sweeper)
    hand.sweep, hand.pitch = sweep, count + MARGIN
    cdef Cut cut = cut_lines(sweep.X.rows, sweep.X.columns, 1, sweep.X.by_rows, n_jobs)
    sums = new_vector(cut.tasks * hand.pitch, cnp.NPY_DOUBLE)
    hand.sums = <double*>sums.data
    share_rows([hand] * cut.threads, &cut)
    add_up_tasks(hand.sums, cut.tasks, hand.pitch)
    return sums


def short_pass(slopes, X, y, intercept, int wanted, n_jobs=None):
    """Return intercept + X @ slopes (y is then None), its residuals, their mean square, its gradient, or those two."""
    cdef Sweep sweep
    cdef bint predicting = wanted == PREDICTIONS
    theta = as_doubles(slopes := as_array(slopes, TINY_VALUES))
    if theta is None or cnp.PyArray_NDIM(theta) != 1 or not isinstance(intercept, (float, cnp.floating)):
        return None
    if type(X) is list:
        X = as_array(X, TINY_VALUES // (1 + len(theta)))
    sweep.single = predicting and is_single(slopes) and is_single(X)
    if not (find_lines(X, &sweep.X) or find_lines(X := as_doubles(X), &sweep.X)) or cnp.PyArray_NDIM(X) != 2:
        return None
    cdef cnp.npy_intp j, rows = sweep.X.rows, columns = sweep.X.columns, size = rows * (columns + 1)
    y = as_doubles(as_array(y, TINY_VALUES))
    if not (rows and len(theta) == columns and (predicting or is_column(y, rows))):
        return None

    cdef cnp.ndarray sums, result = None
    if wanted <= RESIDUALS:
        result = cnp.PyArray_SimpleNew(1, &rows, cnp.NPY_FLOAT if sweep.single else cnp.NPY_DOUBLE)
        sweep.out = result.data
    sweep.wanted, sweep.intercept, sweep.slopes = wanted, intercept, <double*>cnp.PyArray_DATA(theta)
    sweep.y = NULL if predicting else <double*>cnp.PyArray_DATA(y)
    cdef double brief[BRIEF_VALUES + 8]
    cdef double* total = brief
    cdef Py_ssize_t count = 1 + columns if wanted >= GRADIENT else 1
    if size <= BRIEF_VALUES:
        memset(brief, 0, (count + 8) * sizeof(double))
        sweep_rows(&sweep, 0, rows, brief)
    else:
        sums = shared_sweep(&sweep, count, n_jobs)
        total = <double*>sums.data
    if not isfinite(total[0]):
        return None
    if wanted < GRADIENT:
        return total[0] / rows if wanted == LOSS else result
    result = new_vector(columns, cnp.NPY_DOUBLE)
    for j in range(columns):
        (<double*>result.data)[j] = total[1 + j] * (2.0 / rows)
    return (total[0] / rows, result) if wanted == LOSS_AND_GRADIENT else result
