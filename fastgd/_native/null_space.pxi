# Combinations of columns that vanish: guessing them, proving them on the rows, and taking them out of theta.
# Those of copies, totals and sets of indicators have round coefficients, which float64 products are enough to guess.

from libc.float cimport DBL_EPSILON
from libc.math cimport rint

cdef enum:
    RUN_OF_COLUMNS = 32  # fewer would skip more zeros, and spend more on each row

cdef double GRID = 4096  # coefficients are guessed in steps of one over this
cdef double LEAST_PART = 1e-9  # of a dependent column: another that explains less of it is taken to play no part
cdef double LIKE_UNITS = 1e5  # the most that the norms of the columns in these dependences may differ by


cdef cnp.ndarray round_null_space(Cholesky factor, list dependent):
    """Return a round combination of X's columns that may vanish, for each of some columns of [1, X]."""
    cdef Py_ssize_t j, column, work = 0
    cdef cnp.ndarray null = new_matrix(len(dependent), factor.size - 1, cnp.NPY_DOUBLE)
    cdef double* direction = <double*>null.data
    for column in dependent:
        with nogil:
            for j in range(factor.size):
                factor.work[j] = -factor.gram[column, j].real
            factor.divide(factor.work)
            factor.work[column] = 1
            write_parts(factor.work + 1, column, factor, direction)
            for j in range(factor.size - 1):
                direction[j] = rint(direction[j] * GRID) / GRID
            pause(&work, LANES * factor.size * factor.size)
        direction += factor.size - 1
    return null


cdef void write_parts(const double* direction, Py_ssize_t column, Cholesky factor, double* out) noexcept nogil:
    """Copy a column's dependence, with zeros for the columns that take no part in it."""
    cdef Py_ssize_t j
    for j in range(factor.size - 1):
        out[j] = direction[j] if fabs(direction[j]) * factor.scale[column] > LEAST_PART * factor.scale[1 + j] else 0


cdef double spread_of_units(cnp.ndarray null, Cholesky factor) noexcept:
    """Return the largest norm over the smallest, among the columns that take part in the null space."""
    cdef Py_ssize_t j, k, width = null.shape[1]
    cdef double least = INFINITY, most = 0
    for k in range(null.shape[0]):
        for j in range(width):
            if (<double*>null.data)[k * width + j]:
                least, most = min(least, factor.scale[1 + j]), max(most, factor.scale[1 + j])
    return max(most / least, 1)


cdef bint all_vanish(cnp.ndarray null, const Lines* X, Cholesky factor) except -1:
    cdef Py_ssize_t k, work = 0
    for k in range(null.shape[0]):
        with nogil:
            if not vanishes(<double*>null.data + k * X.columns, X[0], factor):
                return False
            pause(&work, 4 * X.rows * X.columns)
    return True


cdef bint vanishes(const double* direction, Lines X, Cholesky factor) noexcept nogil:
    """Tell whether a combination is well under float64's rounding. A coarser dtype's would let a wrong guess pass."""
    cdef Py_ssize_t j, start = 0, rows = X.rows, height = window_height(&X)
    cdef double values[WINDOW_ROWS + 8]
    cdef double margin = 0
    for j in range(X.columns):
        margin += (ROUNDING_MARGIN / 2 * DBL_EPSILON * direction[j]) ** 2 * factor.gram[1 + j, 1 + j].real
    while start < rows and margin >= 0:
        move_window(&X, start, min(height, rows - start))
        memset(values, 0, (X.rows + 8) * sizeof(double))
        add_combination_of_few(X, direction, values)
        margin -= loss(values, values, X.rows)
        start += height
    return margin >= 0


cdef inline void add_combination_of_few(Lines X, const double* direction, double* out) noexcept nogil:
    """out += X @ direction, without reading the runs of columns that take no part."""
    cdef Py_ssize_t left = X.columns
    cdef Py_ssize_t step = X.stride if not X.by_rows else sizeof(float) if X.single else sizeof(double)
    while left:
        X.columns = min(left, <int>RUN_OF_COLUMNS)
        if inner(direction, direction, X.columns):
            add_matmul(&X, False, direction, out)
        X.top, direction, left = X.top + X.columns * step, direction + X.columns, left - X.columns


cdef cnp.ndarray without_null_space(Split theta, cnp.ndarray null):
    """Return the part of theta that is orthogonal to the null space, by Gram and Schmidt's method."""
    cdef Py_ssize_t i, j, k, work = 0, count = null.shape[0], width = null.shape[1]
    cdef cnp.ndarray room = new_matrix(count + 1, width, cnp.NPY_CDOUBLE)
    cdef cnp.ndarray result = new_vector(width, cnp.NPY_DOUBLE)
    cdef wide* rows = <wide*>room.data
    cdef wide squares, share
    for j in range(count * width):
        rows[j] = widen((<double*>null.data)[j])
    for j in range(width):
        rows[count * width + j] = entry(theta, j)
    for k in range(count):
        with nogil:
            squares = wide_dot(rows + k * width, rows + k * width, width)
            for i in range(k + 1, count + 1):
                share = over(wide_dot(rows + i * width, rows + k * width, width), squares)
                add_multiple(rows + i * width, negated(share), rows + k * width, width)
            pause(&work, LANES * WIDE_WORK * count * width)
    for j in range(width):
        (<double*>result.data)[j] = rows[count * width + j].high
    return result


cdef inline wide wide_dot(const wide* a, const wide* b, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t j
    cdef wide sums = widen(0)
    for j in range(length):
        if a[j].high != 0 and b[j].high != 0:
            sums = plus(sums, loose_times(a[j], b[j]))
    return sums
