# Residuals, losses, gradients and predictions of a plain array, which need no panel and no Python. The result is None
# for anything out of the ordinary, which the general path then solves or explains.

cdef enum:
    TINY_VALUES = 16384  # copying these takes less time than setting up a panel
    BRIEF_VALUES = 2048  # for so few, letting go of the GIL would be much of the cost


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


def short_pass(slopes, X, y, intercept, int wanted, n_jobs=None):
    """Return intercept + X @ slopes (y is then None), its residuals, their mean square, its gradient, or those two."""
    cdef Lines lines
    cdef bint predicting = wanted == PREDICTIONS
    theta = as_doubles(slopes := as_array(slopes, TINY_VALUES))
    if theta is None or cnp.PyArray_NDIM(theta) != 1 or not isinstance(intercept, (float, cnp.floating)):
        return None
    if type(X) is list:
        X = as_array(X, TINY_VALUES // (1 + len(theta)))
    cdef bint single = predicting and is_single(slopes) and is_single(X)
    if not (find_lines(X, &lines) or find_lines(X := as_doubles(X), &lines)) or cnp.PyArray_NDIM(X) != 2:
        return None
    cdef cnp.npy_intp j, rows = lines.rows, columns = lines.columns, count = count_sums(wanted, columns)
    y = as_doubles(as_array(y, TINY_VALUES))
    if not (rows and len(theta) == columns and (predicting or is_column(y, rows))):
        return None

    cdef cnp.ndarray sums, result = None
    cdef double offset = intercept
    cdef Pass hand = Pass.__new__(Pass)
    hand.wanted, hand.X, hand.y = wanted, lines, NULL if predicting else <double*>cnp.PyArray_DATA(y)
    hand.intercepts, hand.slopes, hand.targets, hand.single = &offset, <double*>cnp.PyArray_DATA(theta), 1, single
    if wanted <= RESIDUALS:
        result = cnp.PyArray_SimpleNew(1, &rows, cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE)
        hand.other = result.data
    cdef double brief[BRIEF_VALUES + 16]
    cdef double* total = brief
    cdef Cut cut
    if rows * (columns + 1) <= BRIEF_VALUES:
        memset(brief, 0, (count + 8) * sizeof(double))
        hand.take_windows(0, rows, brief)
    else:
        cut = cut_lines(rows, columns, 1, lines.by_rows, n_jobs)
        sums = share_pass([hand] * cut.threads, &cut, count)
        total = <double*>sums.data
    if not isfinite(total[0]):
        return None
    if wanted < GRADIENT:
        return total[0] / rows if wanted == LOSS else result
    result = new_vector(columns, cnp.NPY_DOUBLE)
    for j in range(columns):
        (<double*>result.data)[j] = total[2 + j] * (2.0 / rows)
    return (total[0] / rows, result) if wanted == LOSS_AND_GRADIENT else result
