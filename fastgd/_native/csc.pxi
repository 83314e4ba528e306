# A range of rows of a CSC matrix whose indices are sorted: in each column, the entries from `begin` up to `end`.


def are_sorted_and_sound(const position[::1] starts, const position[::1] indices, Py_ssize_t height):
    """Tell whether the indices fall only where a column begins, and so are in range if each column's ends are."""
    cdef Py_ssize_t j, k, p = starts.shape[0] - 1
    cdef position falls = 0
    cdef bint is_sound
    require(p >= 0)
    with nogil:
        is_sound = starts_in_order(&starts[0], p, indices.shape[0])
        if is_sound:
            for k in range(starts[0] + 1, starts[p]):
                falls += indices[k] < indices[k - 1]
            for j in range(p):
                k = starts[j]
                if k < starts[j + 1]:
                    falls -= k > starts[0] and indices[k] < indices[k - 1]
                    is_sound &= indices[k] >= 0 and indices[starts[j + 1] - 1] < height
    return is_sound and not falls


cdef void find_edge(
    const position* starts, const position* indices, Py_ssize_t p, Py_ssize_t row, position* edge
) noexcept nogil:
    """Find where each column's entries from that row on begin."""
    cdef Py_ssize_t j, low, count
    for j in range(p):
        low, count = starts[j], starts[j + 1] - starts[j] if row else 0
        while count > 1:  # with no branch on the indices, so that several columns' reads overlap
            low += count // 2 if indices[low + count // 2 - 1] < row else 0
            count -= count // 2
        edge[j] = low + 1 if count and indices[low] < row else low


def find_row(const position[::1] starts, const position[::1] indices, Py_ssize_t row):
    result = new_positions(starts.shape[0] - 1, &starts[0])
    cdef position[::1] edge = result
    with nogil:
        find_edge(&starts[0], first_of(indices), edge.shape[0], row, &edge[0])
    return result


cdef inline inlined ask_for_column(
    const position* indices, Values values, Py_ssize_t first, Py_ssize_t limit
) noexcept nogil:
    """Ask for the top of a later column's range, since the gap before it keeps the processor from reading ahead."""
    cdef Py_ssize_t k
    for k in range(min((limit - first) // 8 + 1, 32)):
        prefetch(indices + first + 8 * k)
        prefetch(values.data + (first + 8 * k) * values.size)


def gather_rows(
    const position[::1] begin, const position[::1] limit, const position[::1] indices, Values values,
    Py_ssize_t first, Py_ssize_t last, position[::1] end
):
    """Return the rows from `first` up to `last`, and write their `end` in each column, which stops at its `limit`."""
    cdef Py_ssize_t i, j, k, stop
    row_starts = new_positions(last - first + 2, &begin[0])
    cdef position[::1] places = row_starts
    require(begin.shape[0] == limit.shape[0] == end.shape[0])
    with nogil:
        for j in range(begin.shape[0]):
            if j + 4 < begin.shape[0] and begin[j + 4] != limit[j + 3]:
                ask_for_column(first_of(indices), values, begin[j + 4], limit[j + 4])
            k, stop = begin[j], limit[j]
            while k < stop and indices[k] < last:
                places[indices[k] - first + 2] += 1
                k += 1
            end[j] = k
        k = 0
        for i in range(2, places.shape[0]):
            places[i] = k = k + places[i]
    columns, entries = new_positions(k, &begin[0]), new_vector(k, cnp.NPY_DOUBLE)
    cdef position[::1] column = columns
    cdef double[::1] entry = entries
    cdef const double* source
    with nogil:
        for j in range(begin.shape[0]):
            source = values.read(begin[j], end[j])
            for k in range(begin[j], end[j]):
                i = places[indices[k] - first + 1]
                places[indices[k] - first + 1], column[i], entry[i] = i + 1, j, source[k]
    return Entries(row_starts[:last - first + 1], columns, entries)
