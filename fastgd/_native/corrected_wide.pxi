# The shortest slopes that meet independent rows, corrected by what they still miss.


def solve_wide(array, cnp.ndarray y, Cholesky factor, cnp.ndarray origin):
    """Return, for each row of y, the theta with the shortest slopes that meets every row of X; or None.

    `origin` is X's first row if there is an intercept, and else None. The factor is that of the products of the rows
    less the origin, after a barred row of ones. It and y may have one more row than X, which then counts as zeros.
    """
    cdef Lines X
    require(find_lines(array, &X) and y.ndim == 2 and X.rows <= y.shape[1] == factor.size - 1)
    cdef Py_ssize_t k, count = y.shape[0], n = y.shape[1], width = 1 + X.columns
    cdef const double* targets = <double*>vector_data(y, cnp.NPY_DOUBLE, count * n)
    cdef const double* first = NULL if origin is None else <double*>vector_data(origin, cnp.NPY_DOUBLE, X.columns)
    cdef cnp.ndarray result = new_matrix(count, width, cnp.NPY_DOUBLE)
    cdef cnp.ndarray room = new_vector(2 * round_up(X.columns, 8) + 2 * round_up(n, 8), cnp.NPY_DOUBLE)
    cdef double* theta = <double*>result.data
    cdef bint is_met
    for k in range(count):
        memset(room.data, 0, room.shape[0] * sizeof(double))
        with nogil:
            is_met = meet_rows(&X, targets + k * n, factor, first, <double*>room.data, theta + k * width)
        if not is_met:
            return None
        PyErr_CheckSignals()
    return result


cdef bint meet_rows(
    const Lines* X, const double* y, Cholesky factor, const double* origin, double* room, double* theta
) except -1 nogil:
    """Write one target's theta, and tell whether it is exact. Each step adds a share of each row to the slopes."""
    cdef Py_ssize_t i, j, _, work = 0, n = factor.size - 1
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
        moved, balance = factor.divide(factor.work), widen(0)
        for i in range(n):
            set_entry(by_row, i, widen(factor.work[1 + i]))
            balance, all_shares = plus(balance, widen(-by_row.high[i])), all_shares + fabs(by_row.high[i])
        if origin:
            set_entry(by_row, 0, balance)
        add_exact_matmul(X, True, by_row, slopes)
        for j in range(X.columns):  # where offsets cancelled, the low part is large, and its products would round
            set_entry(slopes, j, entry(slopes, j))
        # The slopes' error is the fit's over the least singular value, and no column's squares exceed the trace.
        if moved * SUMS_ROUNDING * sqrt(trace / factor.smallest) <= allowed_error(X, y_total, squares):
            break
        memset(by_row.high, 0, 2 * round_up(n, 8) * sizeof(double))
        add_exact_matmul(X, False, slopes, by_row)
        pause(&work, 2 * WIDE_WORK * X.rows * X.columns)
    else:
        return False
    for j in range(X.columns):
        theta[1 + j] = slopes.high[j]
        if origin and fabs(theta[1 + j]) < ARITHMETIC * all_shares * fabs(origin[j]):
            theta[1 + j] = 0  # as a constant column's must be
    if origin:
        theta[0] = y[0] - inner(origin, theta + 1, X.columns)
    return True
