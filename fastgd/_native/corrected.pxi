# Solve by the factor of float64 products, then correct the answer from the rows in 106 bits until it is exact.

from libc.float cimport DBL_EPSILON

cdef enum:
    POLISHED_ROWS = 256  # up to here, and
    POLISHED_VALUES = 4096  # up to here, it costs next to nothing to correct even the last digit
    KEPT_WIDTH = 64  # up to here, setting up the sums is much of their cost
    MOST_CORRECTIONS = 8
    MOST_EXACT_VALUES = 262_144  # of X; beyond, corrections in 106 bits take longer than the general route,
    MANY_COLUMNS = 128  # unless it has more columns than this

cdef double SUMS_ROUNDING = 2e-15  # of float64 products, even where rows repeat and so round the same way
cdef double PROMISED = 1e-11, POLISHED = 1e-18  # the error that may be left, in y's spread
cdef double LEAST_ERROR = 1e-24  # of y's norm: what may be left where y has no spread

cdef Summing spare_summing = None  # from the last small problem, since those come in thousands


def plain_products(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return the products of a block in float64, or None if they are out of range. The basis should be a kept one."""
    global spare_summing
    cdef Summing summing = spare_summing
    spare_summing = None  # so that no other thread shares it
    if summing is None or summing.basis is not basis or summing.targets != targets:
        summing = Summing(basis, targets, rows)
    cdef Scaling scaling = scaling_of(basis, targets)
    result = new_matrix(scaling.size + targets, scaling.size + targets, cnp.NPY_CDOUBLE)
    summing.sum(block, rows, &scaling, n_jobs, borrow(result, SOME_PAIRS))
    if scaling.size <= KEPT_WIDTH:
        spare_summing = summing
    return result if is_well_placed(borrow(result, SOME_PAIRS), False) else None


cdef double allowed_error(const Lines* X, double y_total, double squares) noexcept nogil:
    """Return the error that may be left in a column times its slope, from y's total and sum of squares."""
    cdef double variation = max(squares * (1 - 16 * SUMS_ROUNDING) - y_total * y_total / X.rows, 0)
    cdef double share = POLISHED if X.rows <= POLISHED_ROWS and X.rows * X.columns <= POLISHED_VALUES else PROMISED
    return share * sqrt(variation) + LEAST_ERROR * sqrt(squares)


cdef bint is_clear(Cholesky factor, const double* eps, Py_ssize_t columns, double origin_squares) noexcept:
    """Tell whether what the factor kept lies well above the rounding of X. That of any origin is in every line."""
    cdef Py_ssize_t j
    cdef double rounding = 0, scale = 0
    for j in range(columns):
        rounding = max(rounding, ROUNDING_MARGIN * eps[j])
    for j in range(1, factor.size):
        scale = max(scale, factor.scale[j])
    return factor.smallest > CLEARANCE * rounding * rounding * (1 + origin_squares * scale * scale)


def solve_columns(array, y, Cholesky factor, cnp.ndarray dtype_eps):
    """Return the shortest theta that minimises J, or None if it needs the general route.

    The factor is that of the products of [1, X, y], with the ones barred.
    """
    cdef Lines X
    require(find_lines(array, &X) and factor.size == 1 + X.columns == factor.gram.shape[0] - 1)
    cdef const double* eps = <double*>vector_data(dtype_eps, cnp.NPY_DOUBLE, X.columns)
    cdef cnp.ndarray null = round_null_space(factor)
    cdef double unit_ratio = spread_of_units(null, factor)
    if not (is_clear(factor, eps, X.columns, 0) and unit_ratio < LIKE_UNITS and vanishes(null, X, factor, eps)):
        return None
    cdef Py_ssize_t j, _, padded = round_up(X.columns, 8)
    cdef cnp.ndarray room = new_vector(4 * padded, cnp.NPY_DOUBLE)
    cdef Split theta = split_at(<double*>room.data, padded), slope = split_at(theta.low + padded, padded)
    cdef const wide* with_y = wide_row(factor.gram, factor.size)
    for j in range(X.columns):
        slope.high[j] = -with_y[1 + j].high
    cdef double y_norm = sqrt(with_y[factor.size].high), moved = y_norm + take_step(factor, slope, theta)
    cdef double allowed = allowed_error(&X, with_y[0].high, y_norm * y_norm) / unit_ratio
    cdef bint is_plain = error_of_plain_pass(factor, moved, y_norm) <= allowed
    for _ in range(MOST_CORRECTIONS):
        if moved * SUMS_ROUNDING <= allowed * factor.smallest:
            return without_null_space(theta, null)
        y = cnp.PyArray_FROM_OTF(y, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
        if is_plain:
            find_plain_slope(array, y, room[:X.columns], theta, slope)
        elif X.rows * X.columns <= MOST_EXACT_VALUES or X.columns > MANY_COLUMNS:
            find_exact_slope(X, <double*>vector_data(y, cnp.NPY_DOUBLE, X.rows), theta, slope)
        else:
            break
        moved = take_step(factor, slope, theta)
    return None


cdef double take_step(Cholesky factor, Split slope, Split theta) noexcept:
    """Take Newton's step, and clear the slope. Return the step's length, for columns of norm 1."""
    cdef Py_ssize_t j
    for j in range(factor.size - 1):
        factor.work[1 + j], slope.high[j], slope.low[j] = slope.high[j] + slope.low[j], 0, 0
    cdef double length = factor.divide()
    for j in range(factor.size - 1):
        set_entry(theta, j, plus(entry(theta, j), widen(-factor.work[1 + j])))
    return length


cdef double error_of_plain_pass(Cholesky factor, double terms, double y_norm) noexcept:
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
    cdef double room[2 * WINDOW_ROWS]
    cdef double turned[WINDOW_VALUES + 8 * SHORT_LINE]
    cdef Split residuals = split_at(room, WINDOW_ROWS)
    cdef Py_ssize_t i, start = 0, work = 0, rows = X.rows, height = window_height(&X)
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


def solve_rows(array, cnp.ndarray y, Cholesky factor, cnp.ndarray dtype_eps, cnp.ndarray origin):
    """Return, for each row of y, the theta with the shortest slopes that meets every row of X; or None.

    `origin` is X's first row if there is an intercept, and else None. The factor is that of the products of the rows
    less the origin, after a barred row of ones.
    """
    cdef Lines X
    require(find_lines(array, &X) and factor.size == 1 + X.rows and y.ndim == 2)
    cdef Py_ssize_t k, work = 0, count = y.shape[0], width = 1 + X.columns
    cdef const double* targets = <double*>vector_data(y, cnp.NPY_DOUBLE, count * X.rows)
    cdef const double* first = NULL if origin is None else <double*>vector_data(origin, cnp.NPY_DOUBLE, X.columns)
    cdef const double* eps = <double*>vector_data(dtype_eps, cnp.NPY_DOUBLE, X.columns)
    if factor.rank < X.rows - (first != NULL):
        return None
    if not is_clear(factor, eps, X.columns, inner(first, first, X.columns) if first else 0):
        return None
    cdef cnp.ndarray result = new_matrix(count, width, cnp.NPY_DOUBLE)
    cdef cnp.ndarray room = new_vector(2 * round_up(X.columns, 8) + 2 * round_up(X.rows, 8), cnp.NPY_DOUBLE)
    cdef bint is_met = True
    with nogil:
        for k in range(count):
            memset(room.data, 0, room.shape[0] * sizeof(double))
            is_met &= meet_rows(
                &X, targets + k * X.rows, factor, first, <double*>room.data, <double*>result.data + k * width
            )
            pause(&work, 4 * WIDE_WORK * X.rows * X.columns)
    return result if is_met else None


cdef bint meet_rows(
    const Lines* X, const double* y, Cholesky factor, const double* origin, double* room, double* theta
) noexcept nogil:
    """Write one target's theta, and tell whether it is exact. Each step adds a share of each row to the slopes."""
    cdef Py_ssize_t i, j, _, n = X.rows
    cdef Split slopes = split_at(room, round_up(X.columns, 8))
    cdef Split by_row = split_at(slopes.low + round_up(X.columns, 8), round_up(n, 8))  # fitted values, then shares
    cdef double y_total = 0, trace = 0, all_shares = 0, squares = inner(y, y, n), moved
    cdef wide offset, balance
    for i in range(n):
        y_total, trace = y_total + y[i], trace + factor.gram[1 + i, 1 + i].real
    if not 1e-240 < squares < 1e240:
        return False
    for _ in range(MOST_CORRECTIONS):
        offset = plus(entry(by_row, 0), widen(-y[0])) if origin else widen(0)
        for i in range(n):
            factor.work[1 + i] = plus(plus(widen(y[i]), offset), negated(entry(by_row, i))).high
        moved, balance = factor.divide(), widen(0)
        for i in range(n):
            set_entry(by_row, i, widen(factor.work[1 + i]))
            balance, all_shares = plus(balance, widen(-by_row.high[i])), all_shares + fabs(by_row.high[i])
        if origin:
            set_entry(by_row, 0, balance)
        add_exact_matmul(X, True, by_row, slopes)
        if moved * SUMS_ROUNDING * sqrt(trace / factor.smallest) <= allowed_error(X, y_total, squares):
            break  # since no column's squares exceed the trace
        memset(by_row.high, 0, 2 * round_up(n, 8) * sizeof(double))
        add_exact_matmul(X, False, slopes, by_row)
    else:
        return False
    for j in range(X.columns):
        theta[1 + j] = slopes.high[j] + slopes.low[j]
        if origin and fabs(theta[1 + j]) < ARITHMETIC * all_shares * fabs(origin[j]):
            theta[1 + j] = 0  # as a constant column's must be
    if origin:
        theta[0] = y[0] - inner(origin, theta + 1, X.columns)
    return True
