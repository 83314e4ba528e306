# The normal equation, corrected by Newton's steps.

cdef enum:
    EXACT_VALUES = 262_144  # that corrections in 106 bits read in the time of the general route's overhead
    EXACT_WINDOW = 256  # rows at a time, or eight times as many values, that the first cache holds for a second reading
    MANY_COLUMNS = 128  # beyond, such a correction costs less than summing the products again
    FEW_DEPENDENT = 8  # columns for each dependent one; with fewer, correcting each costs more than summing again

cdef double LEAST_SPREAD = 1e-3  # of a column's norm: one with less, such as the ones, counts as having this much


def solve_tall(array, y, Cholesky factor, cnp.ndarray dtype_eps):
    """Return the shortest theta that minimises J, or None if it needs the general route.

    The factor is that of the products of [1, X, y], with the ones barred.
    """
    cdef Lines X
    require(find_lines(array, &X) and factor.size == 1 + X.columns == factor.gram.shape[0] - 1)
    if has_underflowed(array, factor) or not is_clear(factor, dtype_eps, None):
        return None
    if (null := find_null_space(X, factor, dtype_eps)) is None:
        return None
    cdef double unit_ratio = spread_of_units(null, factor)
    if not unit_ratio < LIKE_UNITS:
        return None
    cdef Py_ssize_t j, _, padded = round_up(X.columns, 8)
    cdef cnp.ndarray room = new_vector(4 * padded, cnp.NPY_DOUBLE)
    cdef Split theta = split_at(<double*>room.data, padded), slope = split_at(theta.low + padded, padded)
    cdef const wide* with_y = wide_row(factor.gram, factor.size)
    for j in range(X.columns):
        slope.high[j] = -with_y[1 + j].high
    cdef double y_norm = sqrt(with_y[factor.size].high), moved = y_norm + take_step(factor, slope, theta)
    cdef double allowed = allowed_error(&X, with_y[0].high, y_norm * y_norm) / unit_ratio / most_spread(factor, X.rows)
    cdef bint is_plain = error_of_plain_pass(factor, moved, y_norm) <= allowed
    for _ in range(MOST_CORRECTIONS):
        if moved * SUMS_ROUNDING <= allowed * factor.smallest:
            return without_null_space(theta, null)
        y = cnp.PyArray_FROM_OTF(y, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
        if is_plain:
            find_plain_slope(array, y, room[:X.columns], theta, slope)
        elif X.rows * X.columns <= EXACT_VALUES or X.columns > MANY_COLUMNS:
            find_exact_slope(X, <double*>vector_data(y, cnp.NPY_DOUBLE, X.rows), theta, slope)
        else:
            break
        moved = take_step(factor, slope, theta)
    return None


cdef bint has_underflowed(cnp.ndarray X, Cholesky factor) noexcept:
    """Tell whether y's squares are zero, or those of a column that is not. Float32's never underflow in float64."""
    cdef Py_ssize_t i, j
    for j in range(0 if is_single(X) else X.shape[1]):
        for i in range(0 if factor.scale[1 + j] else X.shape[0]):
            if (<double*>cnp.PyArray_GETPTR2(X, i, j))[0]:
                return True
    return not factor.scale[factor.size]


cdef double most_spread(Cholesky factor, Py_ssize_t rows) noexcept:
    """Return the greatest share of a column's norm that is left once it is centred. Errors count by that alone."""
    cdef Py_ssize_t j
    cdef double most = LEAST_SPREAD * LEAST_SPREAD
    for j in range(1, factor.size):
        most = max(most, variation(factor.gram[j, 0].real, factor.gram[j, j].real, rows, 1) * factor.scale[j] ** 2)
    return sqrt(most)


cdef cnp.ndarray find_null_space(Lines X, Cholesky factor, cnp.ndarray dtype_eps):
    """Return a combination that vanishes for each column that the factor passed over, or None if some do not."""
    cdef list dependent = factor.passed_over()[1:]  # after the ones
    cdef cnp.ndarray null = round_null_space(factor, dependent)
    if all_vanish(null, &X, factor):
        return null
    # A coarse dtype's rounding would pass for coefficients, and with few rows the columns depend in every way.
    if coarsest(dtype_eps) > DBL_EPSILON or X.rows <= X.columns:
        return None
    if len(dependent) * X.rows * X.columns > EXACT_VALUES and len(dependent) * FEW_DEPENDENT > X.columns:
        return None
    cdef Py_ssize_t j, k, column, _, padded = round_up(X.columns, 8)
    cdef cnp.ndarray room = new_vector(4 * padded, cnp.NPY_DOUBLE), zeros = new_vector(X.rows, cnp.NPY_DOUBLE)
    cdef Split direction = split_at(<double*>room.data, padded), slope = split_at(direction.low + padded, padded)
    for k, column in enumerate(dependent):
        memset(room.data, 0, 2 * padded * sizeof(double))
        direction.high[column - 1] = 1
        for j in range(X.columns):
            slope.high[j] = factor.gram[column, 1 + j].real
        for _ in range(MOST_CORRECTIONS):
            if take_step(factor, slope, direction) * factor.scale[column] * SUMS_ROUNDING <= POLISHED * factor.smallest:
                break
            find_exact_slope(X, <double*>zeros.data, direction, slope)
        else:
            return None
        write_parts(direction.high, column, factor, <double*>null.data + k * X.columns)
    return null if all_vanish(null, &X, factor) else None


cdef double take_step(Cholesky factor, Split slope, Split theta) noexcept:
    """Take Newton's step, and clear the slope. Return the step's length, for columns of norm 1."""
    cdef Py_ssize_t j
    for j in range(factor.size - 1):
        factor.work[1 + j], slope.high[j], slope.low[j] = slope.high[j] + slope.low[j], 0, 0
    cdef double length = factor.divide(factor.work)
    for j in range(factor.size - 1):
        set_entry(theta, j, plus(entry(theta, j), widen(-factor.work[1 + j])))
    return length


cpdef double error_of_plain_pass(Cholesky factor, double terms, double y_norm) noexcept:
    """Return what corrections in float64 would leave: they round the residuals' terms, and then their sums."""
    cdef double residuals = y_norm * sqrt(max(factor.least_unexplained(), 0))
    return DBL_EPSILON * terms / sqrt(factor.smallest) + SUMS_ROUNDING * residuals / factor.smallest


cdef int find_plain_slope(X, y, theta_high, Split theta, Split slope) except -1:
    cdef cnp.ndarray mean_slope = short_pass(theta_high, X, y, 0.0, GRADIENT)
    require(mean_slope is not None)
    memset(theta.low, 0, mean_slope.shape[0] * sizeof(double))
    add_scaled(slope.high, len(y) / 2.0, <double*>mean_slope.data, mean_slope.shape[0])
    return 0


cdef int find_exact_slope(Lines X, const double* y, Split theta, Split slope) except -1:
    """slope += X.T @ (X @ theta - y)"""
    cdef double room[2 * EXACT_WINDOW]
    cdef double turned[8 * (EXACT_WINDOW + SHORT_LINE)]
    cdef Split residuals = split_at(room, EXACT_WINDOW)
    cdef Py_ssize_t i, start = 0, work = 0, rows = X.rows, height = EXACT_WINDOW
    if X.by_rows:
        height = min(round_up(8 * EXACT_WINDOW // X.columns + 1, 8), height)
    cdef Lines window = lines_at(turned, height, X.columns, height * sizeof(double))
    with nogil:
        while start < rows:
            move_window(&X, start, min(height, rows - start))
            if X.by_rows and X.columns <= SHORT_LINE:
                turn_window(&X, turned, height)
                window.rows = X.rows
            else:
                window = X
            for i in range(round_up(X.rows, 8)):
                set_entry(residuals, i, widen(-y[start + i] if i < X.rows else 0))
            add_exact_matmul(&window, False, theta, residuals)
            add_exact_matmul(&window, True, residuals, slope)
            pause(&work, WIDE_WORK * X.rows * X.columns)
            start += height
    return 0
