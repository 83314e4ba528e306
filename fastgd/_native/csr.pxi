# Copies of some CSR rows. `starts` are those rows' own, and the indices and values begin at their first entry.


def scatter(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const Py_ssize_t[::1] place,
    double[:, ::1] out
):
    """Add the rows to a dense block. Each column goes to its `place` there, or nowhere if that is negative."""
    cdef Py_ssize_t i, k
    require(out.shape[0] == starts.shape[0] - 1)
    with nogil:
        for i in range(out.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                if place[indices[k]] >= 0:
                    out[i, place[indices[k]]] += values[k]


def scale_entries(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[::1] factor
):
    """Return the rows with each entry times its column's factor, and without those whose factor is zero."""
    cdef Py_ssize_t i, k, count = 0
    row_starts, columns = new_positions(starts.shape[0], &starts[0]), new_positions(values.shape[0], &starts[0])
    entries = new_vector(values.shape[0], cnp.NPY_DOUBLE)
    cdef position[::1] ends = row_starts[1:], column = columns
    cdef double[::1] entry = entries
    with nogil:
        for i in range(ends.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                column[count], entry[count] = indices[k], values[k] * factor[indices[k]]
                count += factor[indices[k]] != 0
            ends[i] = count
    return Entries(row_starts, columns[:count], entries[:count])
