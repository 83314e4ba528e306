# The smallest fits, where Python's overhead is the whole cost: the loops of large fits, strung together.

cdef enum:  # rows from which the basis is guessed
    SMALL_SAMPLE = 8
    ROWS_PER_SAMPLE = 1024  # add one to that, since a poor guess then costs more
    LARGE_SAMPLE = 64  # at most; and for polynomials, since powers about a poor centre are nearly dependent


def short_fit(tuple block, Py_ssize_t rows, Py_ssize_t targets, terms, eps, problem, make_basis, tuple limits, n_jobs):
    """Return (sums, rows that have weight, basis, centred coefficients, rank), or None if the basis did not suit.

    The coefficients are None unless the problem is well conditioned, and the rank is None if there is a penalty.
    `limits` is (the most rows to sum in 106 bits, the most amplification, the least share of y left unexplained).
    """
    cdef double alpha = problem[0], amplification = limits[1], unexplained = limits[2]
    cdef bint fit_intercept = problem[1], exact = rows <= <Py_ssize_t>limits[0]
    cdef Py_ssize_t variables = terms.variables, size = 1 + terms.count, width = size + targets
    cdef Py_ssize_t sample = SMALL_SAMPLE + rows // ROWS_PER_SAMPLE if size == 1 + variables else rows
    shift, exponent, weight_exponent = survey(variables, targets, block, min(sample, rows, LARGE_SAMPLE))
    if not fit_intercept:
        cnp.PyArray_FILLWBYTE(shift, 0)
    basis = make_basis(shift, exponent, weight_exponent, terms.recipes)
    result = new_matrix(width, width, cnp.NPY_CDOUBLE)
    cdef pair[:, ::1] sums = result
    cdef Panel panel
    if exact:
        panel = Panel(variables, targets, min(rows, EXACT_HEIGHT), basis, True)
        add_exact_products(panel, block, 0, sums)
        copy_lower_to_upper(sums)
    counted = panel.counted if exact else sum_block(block, rows, variables, targets, basis, n_jobs, sums)
    if not is_well_placed(sums, fit_intercept):
        return None

    unsolved, floor = (result, counted, basis, None, None), rounding_floor(sums, basis, eps)
    cdef Cholesky factor
    if not (alpha and exact):  # float64 sums must serve as moments, so a penalty may not hide what they lack
        factor = sound_factor(sums, size, fit_intercept, amplification, floor)
        if factor is None or not (exact or not fit_intercept or factor.least_unexplained() > unexplained):
            return unsolved
    if alpha:
        sums = result.copy()
        if size > 1 + variables or not penalise(sums, variables, exponent, weight_exponent, alpha):
            return unsolved
        factor = sound_factor(sums, size, fit_intercept, amplification, floor)
    if factor is None or size > 1 + variables and factor.rank < size:  # a term of zeros has a say in the raw slopes
        return unsolved
    rank = None if alpha else factor.rank - fit_intercept
    return result, counted, basis, factor.solve(result[size:], 2), rank


cdef Cholesky sound_factor(
    const pair[:, ::1] gram, Py_ssize_t size, bint fit_intercept, double amplification, cnp.ndarray floor
):
    cdef Cholesky factor = Cholesky.__new__(Cholesky)
    factor.factorise(gram, size, 0, None, () if fit_intercept else (0,))
    return factor if factor.amplification <= amplification and factor.clears(floor, not fit_intercept) else None


cdef bint penalise(
    pair[:, ::1] gram, Py_ssize_t variables, cnp.ndarray exponents, int weight_exponent, double alpha
) noexcept:
    """Add the penalty on linear terms, and tell whether it was in range."""
    cdef Py_ssize_t j
    cdef double penalty
    for j in range(1, 1 + variables):
        penalty = ldexp(alpha, -2 * ((<int*>exponents.data)[j - 1] + weight_exponent))
        if not penalty < 1e120:
            return False
        gram[j, j] = pack(plus(unpack(gram[j, j]), widen(penalty)))
    return True
