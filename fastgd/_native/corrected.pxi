# Solve by the factor of float64 products, then correct the answer from X itself: what both shapes of X need for that.

cdef enum:
    POLISHED_ROWS = 256  # up to here, and
    POLISHED_VALUES = 4096  # up to here, it takes a few microseconds to correct even the last digit
    MOST_CORRECTIONS = 8  # each gains at least three digits

cdef double SUMS_ROUNDING = 2e-15  # of float64 products, even where rows repeat and so round the same way
cdef double PROMISED = 1e-11, POLISHED = 1e-18  # the error that may be left, in y's spread
cdef double LEAST_ERROR = 1e-24  # of y's norm: what may be left where y has no spread


cdef inline double variation(double sums, double squares, Py_ssize_t count, double sign) noexcept nogil:
    """Return a sum of squares about the mean: the most that it may be if `sign` is 1, and the least if that is -1."""
    return max(squares * (1 + sign * 16 * SUMS_ROUNDING) - sums * sums / count, 0)


cdef double allowed_error(const Lines* X, double y_total, double squares) noexcept nogil:
    """Return the error that may be left in a slope times its centred column's norm, from y's total and squares."""
    cdef double share = POLISHED if X.rows <= POLISHED_ROWS and X.rows * X.columns <= POLISHED_VALUES else PROMISED
    return share * sqrt(variation(y_total, squares, X.rows, -1)) + LEAST_ERROR * sqrt(squares)


cdef double coarsest(cnp.ndarray dtype_eps) except -1:
    cdef const double* eps = <double*>vector_data(dtype_eps, cnp.NPY_DOUBLE, len(dtype_eps))
    cdef Py_ssize_t j
    cdef double most = 0
    for j in range(len(dtype_eps)):
        most = max(most, eps[j])
    return most


cpdef bint is_clear(Cholesky factor, cnp.ndarray dtype_eps, cnp.ndarray origin) except -1:
    """Tell whether what the factor kept lies well above the rounding of X. That of any origin is in every line."""
    cdef Py_ssize_t j
    cdef double rounding = ROUNDING_MARGIN * coarsest(dtype_eps), scale = 0, origin_squares = 0
    cdef const double* values
    if origin is not None:
        values = <double*>vector_data(origin, cnp.NPY_DOUBLE, len(origin))
        origin_squares = inner(values, values, len(origin))
    for j in range(1, factor.size):
        scale = max(scale, factor.scale[j])
    return factor.smallest > CLEARANCE * rounding * rounding * (1 + origin_squares * scale * scale)
