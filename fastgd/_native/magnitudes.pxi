# A glance at a result, quick enough for the smallest fits.


cdef inline bint has_range(const double* theta, Py_ssize_t size, double least, double most) noexcept:
    """Tell whether no entry is larger than `most` in size, or NaN, and no slope is smaller than `least`."""
    cdef Py_ssize_t j
    for j in range(size):
        if not (least if j else 0) <= fabs(theta[j]) <= most:
            return False
    return True


def is_in_range(theta, double least, double most):
    """Tell that of each target's theta."""
    cdef cnp.ndarray rows = cnp.PyArray_FROMANY(theta, cnp.NPY_DOUBLE, 2, 2, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Py_ssize_t k
    for k in range(rows.shape[0]):
        if not has_range(<double*>rows.data + k * rows.shape[1], rows.shape[1], least, most):
            return False
    return True
