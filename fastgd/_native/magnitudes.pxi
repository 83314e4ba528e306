# A glance at a result, quick enough for the smallest fits.


def is_in_range(cnp.ndarray theta, double least, double most):
    """Tell whether no entry is larger than `most` in size, or NaN, and no slope is smaller than `least`."""
    cdef Py_ssize_t k, j
    require(theta.ndim == 2 and cnp.PyArray_TYPE(theta) == cnp.NPY_DOUBLE)
    for k in range(theta.shape[0]):
        for j in range(theta.shape[1]):
            if not (least if j else 0) <= fabs((<double*>cnp.PyArray_GETPTR2(theta, k, j))[0]) <= most:
                return False
    return True
