# A range of rows of a CSC matrix whose indices are sorted: in each column, the entries from `begin` up to `end`.


def has_sorted_indices(const position[::1] starts, const position[::1] indices):
    """Tell whether the indices fall only where a column begins."""
    cdef Py_ssize_t j, k, falls = 0, entries = starts[starts.shape[0] - 1]
    with nogil:
        for k in range(1, entries):
            falls += indices[k] < indices[k - 1]
        for j in range(1, starts.shape[0] - 1):
            if starts[j - 1] < starts[j] < entries:
                falls -= indices[starts[j]] < indices[starts[j] - 1]
    return falls == 0


def find_row(const position[::1] starts, const position[::1] indices, Py_ssize_t row):
    """Return where each column's entries from that row on begin."""
    cdef Py_ssize_t j, low, count
    result = starts.base[:starts.shape[0] - 1].copy()
    cdef position[::1] found = result
    with nogil:
        for j in range(found.shape[0]):
            low, count = starts[j], starts[j + 1] - starts[j]
            while count > 1:  # with no branch on the indices, so that several columns' reads overlap
                low += count // 2 if indices[low + count // 2 - 1] < row else 0
                count -= count // 2
            found[j] = low + 1 if count and indices[low] < row else low
    return result


def gather_rows(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Py_ssize_t last
):
    """Return the rows from `first` up to `last` as CSR, with the places of their values in place of the values."""
    cdef Py_ssize_t i, j, k
    row_starts = new_vector(last - first + 2, cnp.NPY_INTP)
    cdef Py_ssize_t[::1] ends = row_starts
    with nogil:
        for j in range(begin.shape[0]):
            for k in range(begin[j], end[j]):
                ends[indices[k] - first + 2] += 1
        for i in range(2, ends.shape[0]):
            ends[i] += ends[i - 1]
    entries = new_matrix(2, ends[ends.shape[0] - 1], cnp.NPY_INTP)
    cdef Py_ssize_t[:, ::1] entry = entries
    with nogil:
        for j in range(begin.shape[0]):
            for k in range(begin[j], end[j]):
                i = indices[k] - first + 1
                entry[0, ends[i]], entry[1, ends[i]] = j, k
                ends[i] += 1
    return row_starts[:last - first + 1], entries[0], entries[1]


def add_csc_extent(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first,
    const cython.floating[::1] values, const double[::1] weights, double[:, ::1] out
):
    """Do as add_csr_extent does, for the rows from `first` on."""
    cdef Py_ssize_t j, k
    cdef bint weighted = weights is not None
    cdef double column[8]
    require(out.shape[0] == begin.shape[0] == end.shape[0] and out.shape[1] == 8)
    with nogil:
        for j in range(out.shape[0]):
            for k in range(8):
                column[k] = out[j, k]  # so that the sums can stay in registers
            for k in range(begin[j], end[j]):
                note_entry(column, values[k], weights[indices[k] - first] if weighted else 1)
            for k in range(6):
                out[j, k] = column[k]


cdef inline void prefetch_column(
    const position* indices, const cython.floating* values, Py_ssize_t count
) noexcept nogil:
    """Ask for the top of a later column: the gaps between the ranges keep the processor from reading ahead."""
    cdef Py_ssize_t k
    for k in range(min(count // 8 + 1, 32)):
        prefetch(indices + 8 * k)
        prefetch(values + 8 * k)


def multiply_csc(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first,
    const cython.floating[::1] values, const double[::1] v, double[::1] out, const double[::1] weights,
    double[::1] sums
):
    """Do as multiply_csr does, for the rows from `first` on. If `sums` are asked for, `out` is left weighted."""
    cdef Py_ssize_t i, j, k, later, columns = v.shape[0]
    cdef bint with_sums = sums is not None, weighted = weights is not None
    cdef double value, squares = 0, pulls = 0
    require(begin.shape[0] == end.shape[0] == columns and (not with_sums or sums.shape[0] in (2, 2 + columns)))
    require(not weighted or weights.shape[0] == out.shape[0])
    cdef const cython.floating* entry = &values[0] if values.shape[0] else NULL
    cdef const position* row = &indices[0] if values.shape[0] else NULL
    with nogil:
        for j in range(columns):
            value, later = v[j], min(j + 2, columns - 1)
            prefetch_column(row + begin[later], entry + begin[later], end[later] - begin[later])
            for k in range(begin[j], end[j]):
                out[row[k] - first] += entry[k] * value
        if with_sums:
            for i in range(out.shape[0]):
                value = weights[i] * out[i] if weighted else out[i]
                squares, pulls, out[i] = squares + value * out[i], pulls + value, value
            sums[0] += squares
            sums[1] += pulls
            for j in range(sums.shape[0] - 2):
                value, later = 0, min(j + 2, columns - 1)
                prefetch_column(row + begin[later], entry + begin[later], end[later] - begin[later])
                for k in range(begin[j], end[j]):
                    value += entry[k] * out[row[k] - first]
                sums[2 + j] += value
