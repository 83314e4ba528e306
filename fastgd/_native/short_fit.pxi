# The smallest fits, where Python's overhead is the whole cost: the loops of large fits, strung together. The result is
# None for anything out of the ordinary, which the general path then solves or explains.


def short_fit(
    tuple block, Py_ssize_t rows, Py_ssize_t variables, Py_ssize_t targets, eps, double alpha, bint fit_intercept,
    make_basis, limits
):
    """Return (theta, rank, sums, rows that have weight, basis) if the problem is well conditioned.

    `limits` is (whether to sum in 106 bits, the most amplification, the least share of y left unexplained).
    """
    cdef bint exact
    cdef double amplification, unexplained, penalty
    exact, amplification, unexplained = limits
    cdef Py_ssize_t i, j, size = 1 + variables, width = size + targets
    require(width <= COLUMN_GROUP)  # so the factor needs no threads
    shift, exponent, weight_exponent = survey(variables, targets, block, min(rows, 16))
    if not fit_intercept:
        cnp.PyArray_FILLWBYTE(shift, 0)
    basis = make_basis(shift, exponent, weight_exponent)
    cdef Py_ssize_t height = EXACT_HEIGHT if exact else products_height(width)
    cdef Panel panel = Panel(variables, targets, min(rows, height), basis, exact)
    result = new_matrix(width, width, cnp.NPY_CDOUBLE)
    cdef pair[:, ::1] sums = result
    cdef const double* rounded
    if exact:
        add_exact_products(panel, block, 0, sums)
    else:
        band = Band(panel, 0, width)
        add_products(band, block)
        rounded = <double*>band.finish().data
        for i in range(width):
            for j in range(i + 1):
                sums[i, j] = rounded[i * round_up(width, 4) + j]
    copy_lower_to_upper(sums)
    if not is_well_placed(sums, fit_intercept):
        return None

    cdef Cholesky factor = Cholesky.__new__(Cholesky)
    factor.factorise(sums, size, 0, None, () if fit_intercept else (0,))
    if not (factor.amplification <= amplification and (exact or factor.least_unexplained() > unexplained)):
        return None
    if not factor.clears(rounding_floor(sums, basis, eps), not fit_intercept):
        return None
    rank = factor.rank - fit_intercept
    if alpha:
        sums = result.copy()
        for j in range(1, size):
            penalty = alpha * panel.affine[j].factor ** 2 * panel.affine[panel.weights].factor
            if not penalty < 1e120:
                return None
            sums[j, j] = pack(plus(unpack(sums[j, j]), widen(penalty)))
        factor = Cholesky.__new__(Cholesky)
        factor.factorise(sums, size, 0, None, () if fit_intercept else (0,))
    return unshift(factor.regress(range(size, width), 2), basis), rank, result, panel.counted, basis
