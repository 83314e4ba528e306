# A range of rows of a CSC matrix whose indices are sorted, found in each column by bisection.


cdef inline Py_ssize_t first_at_least(const position* sorted, Py_ssize_t count, Py_ssize_t wanted) noexcept nogil:
    cdef Py_ssize_t middle, low = 0
    if count == 0 or sorted[0] >= wanted:  # as for the first and the last rows
        return 0
    if sorted[count - 1] < wanted:
        return count
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if sorted[middle] < wanted else (low, middle)
    return low


cdef Py_ssize_t[:, ::1] find_rows(
    const position[::1] starts, const position[::1] indices, Py_ssize_t first, Py_ssize_t last
):
    """Return where each column's entries in rows [first, last) begin and end, having checked their indices."""
    cdef Py_ssize_t j, k, columns = starts.shape[0] - 1
    cdef const position* top = &indices[0] if indices.shape[0] else NULL
    cdef Py_ssize_t[:, ::1] bounds = new_matrix(columns, 2, cnp.NPY_INTP)
    cdef bint inside = True
    with nogil:
        for j in range(columns):
            if not 0 <= starts[j] <= starts[j + 1] <= indices.shape[0]:
                broken_indices()
            bounds[j, 0] = starts[j] + first_at_least(top + starts[j], starts[j + 1] - starts[j], first)
            bounds[j, 1] = starts[j] + first_at_least(top + starts[j], starts[j + 1] - starts[j], last)
            for k in range(bounds[j, 0], bounds[j, 1]):
                inside &= (first <= top[k]) & (top[k] < last)
        if not inside:
            broken_indices()
    return bounds


def gather_rows(const position[::1] starts, const position[::1] indices, Py_ssize_t first, Py_ssize_t last):
    """Return the rows as CSR, with the places of their values in place of the values."""
    cdef Py_ssize_t i, j, k
    cdef Py_ssize_t[:, ::1] bounds = find_rows(starts, indices, first, last)
    row_starts = new_vector(last - first + 2, cnp.NPY_INTP)
    cdef Py_ssize_t[::1] ends = row_starts
    with nogil:
        for j in range(bounds.shape[0]):
            for k in range(bounds[j, 0], bounds[j, 1]):
                ends[indices[k] - first + 2] += 1
        for i in range(2, ends.shape[0]):
            ends[i] += ends[i - 1]
    entries = new_matrix(2, ends[ends.shape[0] - 1], cnp.NPY_INTP)
    cdef Py_ssize_t[:, ::1] entry = entries
    with nogil:
        for j in range(bounds.shape[0]):
            for k in range(bounds[j, 0], bounds[j, 1]):
                i = indices[k] - first + 1
                entry[0, ends[i]], entry[1, ends[i]] = j, k
                ends[i] += 1
    return row_starts[:last - first + 1], entries[0], entries[1]


def multiply_csc(
    const position[::1] starts, const position[::1] indices, const double[::1] values, Py_ssize_t first,
    const double[::1] v, double[::1] out, const double[::1] weights=None, double[::1] back=None
):
    """Do as multiply_csr does, for the rows from `first` on that `out` has room for."""
    cdef Py_ssize_t i, j, k, columns = v.shape[0]
    cdef bint and_back = back is not None, weighted = weights is not None
    cdef double value
    require(starts.shape[0] == columns + 1 and values.shape[0] == indices.shape[0])
    require((not weighted or weights.shape[0] == out.shape[0]) and (not and_back or back.shape[0] == columns))
    cdef Py_ssize_t[:, ::1] bounds = find_rows(starts, indices, first, first + out.shape[0])
    with nogil:
        for j in range(columns):
            value = v[j]
            for k in range(bounds[j, 0], bounds[j, 1]):
                out[indices[k] - first] += values[k] * value
        for j in range(columns if and_back else 0):
            value = 0
            for k in range(bounds[j, 0], bounds[j, 1]):
                i = indices[k] - first
                value += values[k] * (weights[i] * out[i] if weighted else out[i])
            back[j] += value


def check_columns(const position[::1] starts, const position[::1] indices, Py_ssize_t rows):
    """Check the whole matrix: bisection would pass over an index beyond the last row."""
    require(starts.shape[0] > 0)
    cdef Py_ssize_t entries = starts[starts.shape[0] - 1]
    check_rows(starts, indices[:max(entries, 0)], entries, rows)
