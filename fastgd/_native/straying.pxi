# How far each column strays from one row. Most show within two rows that they vary by more than rounding.


def measure_straying(cnp.ndarray block, roots, cnp.ndarray centre, dtype_eps, double slack, furthest):
    """Raise each column's `furthest` distance from the centre, a row of X, and tell whether any is still in reach.

    A row's distances count times the root of its weight. The reach is `slack` times the centre's rounding, and a column
    that has left it gets infinity.
    """
    cdef Py_ssize_t i, j, rows = len(block), columns = len(centre), near = 0
    require(cnp.PyArray_TYPE(block) == cnp.PyArray_TYPE(centre) == cnp.NPY_DOUBLE)
    require(block.ndim == 2 and block.shape[1] == columns and centre.ndim == 1)
    cdef const double* root = NULL if roots is None else <double*>vector_data(roots, cnp.NPY_DOUBLE, rows)
    cdef const double* eps = <double*>vector_data(dtype_eps, cnp.NPY_DOUBLE, columns)
    cdef double* far = <double*>vector_data(furthest, cnp.NPY_DOUBLE, columns)
    cdef double middle, reach, distance
    for j in range(columns):
        middle = (<double*>cnp.PyArray_GETPTR1(centre, j))[0]
        reach, i = fabs(middle) * eps[j] * slack, 0
        while i < rows and far[j] < reach:
            distance = fabs((<double*>cnp.PyArray_GETPTR2(block, i, j))[0] - middle) * (root[i] if root else 1)
            far[j], i = distance if distance > far[j] else far[j], i + 1
        near += far[j] < reach
        far[j] = far[j] if far[j] < reach else INFINITY
    return near > 0
