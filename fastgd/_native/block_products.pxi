# The float64 products of a whole block in one call, shared by bands or by rows as its shape suits.

cdef enum:
    KEPT_WIDTH = 64  # up to here, setting up the sums is much of their cost

cdef Summing spare_summing = None  # from the last small problem, since those come in thousands


def suits_one_call(Py_ssize_t rows, Py_ssize_t width, bint is_linear):
    return width <= NARROW or suits_bands(rows, width, is_linear)


cpdef tuple sum_block(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return all the products, and the rows that have weight."""
    global spare_summing
    cdef Scaling scaling = scaling_of(basis, targets)
    cdef Py_ssize_t width = scaling.size + targets
    if suits_bands(rows, width, not scaling.recipes):
        return sum_in_bands(block, rows, targets, basis, n_jobs)
    cdef Summing summing = spare_summing
    spare_summing = None  # so that no other thread shares it
    if summing is None or summing.basis is not basis or summing.targets != targets:
        summing = Summing(basis, targets, rows)
    cdef cnp.ndarray sums = new_matrix(width, width, cnp.NPY_CDOUBLE)
    counted = summing.sum(block, rows, &scaling, n_jobs, borrow(sums, SOME_PAIRS))
    if width <= KEPT_WIDTH and not scaling.recipes:
        spare_summing = summing
    return sums, counted


def plain_products(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return the products of columns that the basis neither shifts nor scales, or None if they are out of range."""
    cdef cnp.ndarray sums = sum_block(block, rows, targets, basis, n_jobs)[0]
    return sums if is_well_placed(borrow(sums, SOME_PAIRS), False) else None
