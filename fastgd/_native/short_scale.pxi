# Feature scaling of a contiguous array, in three sweeps. The result is None for anything out of the ordinary, which
# the general path then scales or explains.

from libc.math cimport hypot

cdef enum:
    RUNNING_ROWS = 512  # in one running sum; values that repeat round the same way each time, so long sums drift

cdef struct Scaler:  # C-ordered values, and an entry for each of their columns
    const double* values
    Py_ssize_t rows, columns
    double* offset  # of the mean from the first row
    double* spread
    double* first  # two sums, or the least and the most
    double* second
    double* running  # the two sums over the latest rows


cdef inline Scaler scaler_for(const double* values, Py_ssize_t rows, Py_ssize_t columns, double* room) noexcept nogil:
    """`room` has six values for each column."""
    cdef double* sums = room + 2 * columns
    return Scaler(values, rows, columns, room, room + columns, sums, sums + columns, sums + 2 * columns)


cdef inline bint measure_columns(Scaler s) noexcept nogil:
    """Find each column's mean and standard deviation, and return whether float64 held their squares."""
    cdef Py_ssize_t i, j, _
    for j in range(s.columns):
        s.offset[j] = 0
    for _ in range(2):  # the second time about the mean, so that nothing cancels
        sum_deviations(s)
        for j in range(s.columns):
            s.offset[j] += s.first[j] / s.rows
    for j in range(s.columns):
        s.spread[j] = sqrt(s.second[j] / s.rows)
        for i in range(0 if 1e-100 < s.spread[j] < 1e100 else s.rows):  # only a constant column may be outside
            if s.values[i * s.columns + j] - s.values[j] != 0:
                return False
    return True


cdef inline void sum_deviations(Scaler s) noexcept nogil:
    cdef Py_ssize_t j, top = 0
    for j in range(s.columns):
        s.first[j] = s.second[j] = 0
    while top < s.rows:
        sum_some_deviations(s, top, min(top + RUNNING_ROWS, s.rows), s.running, s.running + s.columns)
        for j in range(s.columns):
            s.first[j] += s.running[j]
            s.second[j] += s.running[s.columns + j]
        top += RUNNING_ROWS


cdef inline void sum_some_deviations(
    Scaler s, Py_ssize_t top, Py_ssize_t bottom, double* first, double* second
) noexcept nogil:
    """Vectors run down a lone column, and otherwise along the rows."""
    cdef Py_ssize_t i, j
    cdef vec deviations, sums = splat(0), squares = splat(0)
    cdef double deviation
    for j in range(s.columns):
        first[j] = second[j] = 0
    while s.columns == 1 and top + LANES <= bottom:
        deviations = load(s.values + top) - splat(s.values[0]) - splat(s.offset[0])
        sums, squares, top = sums + deviations, multiply_add(deviations, deviations, squares), top + LANES
    first[0], second[0] = total(sums), total(squares)
    for i in range(top, bottom):
        for j in range(s.columns):
            deviation = s.values[i * s.columns + j] - s.values[j] - s.offset[j]
            first[j] += deviation
            second[j] += deviation * deviation


cdef inline void measure_ranges(Scaler s) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double value
    for j in range(s.columns):
        s.first[j] = s.second[j] = s.values[j]
    for i in range(s.rows):
        for j in range(s.columns):
            value = s.values[i * s.columns + j]
            s.first[j], s.second[j] = min(s.first[j], value), max(s.second[j], value)
    for j in range(s.columns):
        s.spread[j] = s.second[j] - s.first[j]


cdef inline bint scale_into(double* out, Scaler s, bint by_range) noexcept nogil:
    cdef Py_ssize_t i, j
    if not measure_columns(s):
        return False
    if by_range:
        measure_ranges(s)
    for j in range(s.columns):
        s.spread[j] = s.spread[j] or INFINITY
    for i in range(s.rows):
        for j in range(s.columns):
            out[i * s.columns + j] = (s.values[i * s.columns + j] - s.values[j] - s.offset[j]) / s.spread[j]
    return True


def short_scale(cnp.ndarray table, bint by_range):
    """Return the scaled columns of a 2-D array, in its own order."""
    require(table.ndim == 2 and cnp.PyArray_SIZE(table) > 0)
    cdef Py_ssize_t j, rows = table.shape[0], columns = table.shape[1]
    cdef bint by_columns = cnp.PyArray_IS_F_CONTIGUOUS(table), is_ordinary = True
    cdef int layout = cnp.NPY_ARRAY_IN_FARRAY if by_columns else cnp.NPY_ARRAY_IN_ARRAY
    table = cnp.PyArray_FROM_OTF(table, cnp.NPY_DOUBLE, layout)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, table.shape, cnp.NPY_DOUBLE, by_columns)
    cdef cnp.ndarray room = new_vector(6 * columns, cnp.NPY_DOUBLE)
    cdef const double* values = <double*>table.data
    cdef double* out = <double*>result.data
    cdef double[6] small_room
    with nogil:
        if by_columns:
            for j in range(columns):
                is_ordinary &= scale_into(out + j * rows, scaler_for(values + j * rows, rows, 1, small_room), by_range)
        else:
            is_ordinary = scale_into(out, scaler_for(values, rows, columns, <double*>room.data), by_range)
    return result if is_ordinary else None


def short_spread(column, double least):
    """Return one column's standard deviation, with a share of its mean added in squares."""
    cdef cnp.ndarray values = cnp.PyArray_FROM_OTF(column, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    require(cnp.PyArray_SIZE(values) > 0)
    cdef double[6] room
    cdef Scaler s = scaler_for(<double*>values.data, cnp.PyArray_SIZE(values), 1, room)
    return hypot(least * (s.values[0] + s.offset[0]), s.spread[0]) if measure_columns(s) else None
