# The products of columns that are neither shifted nor scaled, for the solves that keep no moments.

cdef enum:
    KEPT_WIDTH = 64  # up to here, setting up the sums is much of their cost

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
