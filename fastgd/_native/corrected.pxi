# Solve by the factor of float64 products, then correct the answer from X itself: what both shapes of X need for that.

cdef enum:
    POLISHED_ROWS = 256  # up to here, and
    POLISHED_VALUES = 4096  # up to here, it costs next to nothing to correct even the last digit
    KEPT_WIDTH = 64  # up to here, setting up the sums is much of their cost
    MOST_CORRECTIONS = 8  # each gains at least three digits

cdef double SUMS_ROUNDING = 2e-15  # of float64 products, even where rows repeat and so round the same way
cdef double PROMISED = 1e-11, POLISHED = 1e-18  # the error that may be left, in y's spread
cdef double LEAST_ERROR = 1e-24  # of y's norm: what may be left where y has no spread

cdef Summing spare_summing = None  # from the last small problem, since those come in thousands


def plain_products(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return the products of a block in float64, or None if they are out of range."""
    cdef cnp.ndarray sums
    if suits_bands(rows, 1 + len(basis.shift)):
        sums = sum_in_bands(block, rows, targets, basis, n_jobs)[0]
    else:
        sums = sum_with_spare(block, rows, targets, basis, n_jobs)
    return sums if is_well_placed(borrow(sums, SOME_PAIRS), False) else None


cdef cnp.ndarray sum_with_spare(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    global spare_summing
    cdef Summing summing = spare_summing
    spare_summing = None  # so that no other thread shares it
    if summing is None or summing.basis is not basis or summing.targets != targets:
        summing = Summing(basis, targets, rows)
    cdef Scaling scaling = scaling_of(basis, targets)
    sums = new_matrix(scaling.size + targets, scaling.size + targets, cnp.NPY_CDOUBLE)
    summing.sum(block, rows, &scaling, n_jobs, borrow(sums, SOME_PAIRS))
    if scaling.size <= KEPT_WIDTH:
        spare_summing = summing
    return sums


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
