# The same passes over the stored entries of compressed lines: CSR's rows, or CSC's columns. Each checks the indices.

ctypedef fused position:
    cnp.int32_t
    cnp.int64_t


cdef int broken_indices() except -1 nogil:
    with gil:
        raise ValueError("The sparse X has indices out of range; X.check_format() tells more. Rebuild the matrix.")


cdef int check_lines(
    const position[::1] starts, const position[::1] indices, Py_ssize_t values, Py_ssize_t width
) except -1:
    """Check a block, whose `starts` count from the same place as the whole matrix's, before the loops trust it."""
    cdef Py_ssize_t i
    cdef position least = 0, most = 0
    cdef bint ordered = True
    require(starts.shape[0] > 0)
    with nogil:
        for i in range(starts.shape[0] - 1):
            ordered &= starts[i] <= starts[i + 1]
        for i in range(indices.shape[0]):
            least, most = min(least, indices[i]), max(most, indices[i])
        if not ordered or least < 0 or most >= width:
            broken_indices()
        if not starts[starts.shape[0] - 1] - starts[0] == indices.shape[0] == values:
            broken_indices()
    return 0


def add_sparse_products(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[:, :] y,
    const double[:] weights, const double[::1] factor, const double[::1] offset, const Py_ssize_t[::1] slot,
    const Py_ssize_t[::1] full, pair[:, ::1] out
):
    """Add the 106-bit products of [1, X, y] * factor + offset, in such a way that they are out + out.T.

    `full` lists the columns that have a value in every row: the ones, those with an offset, and y. `slot` gives each
    column's place in that list, or -1.
    """
    cdef Py_ssize_t i, k, a, b, j, count, longest = 0, rows = starts.shape[0] - 1, targets = y.shape[1]
    check_lines(starts, indices, values.shape[0], out.shape[0] - 1 - targets)
    require(y.shape[0] == weights.shape[0] == rows)
    require(factor.shape[0] == offset.shape[0] == slot.shape[0] == out.shape[0] == out.shape[1])
    for i in range(rows):
        longest = max(longest, starts[i + 1] - starts[i])
    cdef pair[:, ::1] room = new_matrix(1, full.shape[0] + longest, cnp.NPY_CDOUBLE)
    cdef Py_ssize_t[::1] column = new_vector(room.shape[1], cnp.NPY_INTP)
    cdef wide* entry = wide_row(room, 0)
    cdef wide* row
    cdef wide weighted
    column[:full.shape[0]] = full
    with nogil:
        for i in range(rows):
            count = full.shape[0]
            for a in range(count):
                entry[a] = widen(offset[column[a]])
            for k in range(targets):
                a = count - targets + k
                entry[a] = exact_sum(entry[a].high, y[i, k] * factor[column[a]])
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                j = 1 + indices[k]
                if slot[j] >= 0:
                    entry[slot[j]] = plus(entry[slot[j]], widen(values[k] * factor[j]))
                else:
                    column[count], entry[count] = j, widen(values[k] * factor[j])
                    count += 1
            for a in range(count):
                weighted, row = loose_times(entry[a], widen(weights[i])), wide_row(out, column[a])
                for b in range(a):
                    row[column[b]] = plus(row[column[b]], loose_times(weighted, entry[b]))
                weighted = wide(weighted.high / 2, weighted.low / 2)
                row[column[a]] = plus(row[column[a]], loose_times(weighted, entry[a]))


def add_sparse_extent(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[:] weights,
    const double[::1] factor, const double[::1] offset, double[:, ::1] out
):
    """Fold the stored entries into each column's row of `out`: sum, squares, minimum, maximum, weight and count."""
    cdef Py_ssize_t i, k, j
    cdef double value
    check_lines(starts, indices, values.shape[0], out.shape[0])
    require(weights.shape[0] == starts.shape[0] - 1 and factor.shape[0] == offset.shape[0] == out.shape[0])
    require(out.shape[1] == 6)
    with nogil:
        for i in range(weights.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                j = indices[k]
                value = values[k] * factor[j] + offset[j]
                out[j, 0] += weights[i] * value
                out[j, 1] += weights[i] * value * value
                if weights[i] > 0:
                    out[j, 2], out[j, 3] = min(out[j, 2], value), max(out[j, 3], value)
                    out[j, 4] += weights[i]
                    out[j, 5] += 1


def add_sparse_dots(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[::1] v,
    double[::1] out, const double[::1] weights=None, double[::1] back=None
):
    """out += lines @ v; and, if asked, back += (weights * out) @ lines, in the same reading."""
    cdef bint and_back = back is not None
    cdef Py_ssize_t i, k, first, last
    cdef double value
    cdef const double* top = &values[0] if values.shape[0] else NULL
    check_lines(starts, indices, values.shape[0], v.shape[0])
    require(out.shape[0] == starts.shape[0] - 1)
    require(not and_back or weights.shape[0] == out.shape[0] and back.shape[0] == v.shape[0])
    with nogil:
        for i in range(out.shape[0]):
            first, last, value = starts[i] - starts[0], starts[i + 1] - starts[0], out[i]
            prefetch(top + first + 256)  # each mispredicted length stops the processor from reading ahead by itself
            prefetch(top + first + 264)
            for k in range(first, last):
                value += values[k] * v[indices[k]]
            out[i] = value
            if and_back:
                value *= weights[i]
                for k in range(first, last):
                    back[indices[k]] += values[k] * value


def add_sparse_combination(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[::1] v,
    double[::1] out
):
    """out += v @ lines"""
    cdef Py_ssize_t i, k
    cdef double factor
    check_lines(starts, indices, values.shape[0], out.shape[0])
    require(v.shape[0] == starts.shape[0] - 1)
    with nogil:
        for i in range(v.shape[0]):
            factor = v[i]
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                out[indices[k]] += values[k] * factor


def scatter(const position[::1] starts, const position[::1] indices, const double[::1] values, double[:, ::1] out):
    """Add the rows to a dense block."""
    cdef Py_ssize_t i, k
    check_lines(starts, indices, values.shape[0], out.shape[1])
    require(out.shape[0] == starts.shape[0] - 1)
    with nogil:
        for i in range(out.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                out[i, indices[k]] += values[k]


cdef inline Py_ssize_t first_at_least(const position* sorted, Py_ssize_t count, Py_ssize_t wanted) noexcept nogil:
    cdef Py_ssize_t middle, low = 0
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if sorted[middle] < wanted else (low, middle)
    return low


def gather_rows(const position[::1] starts, const position[::1] indices, Py_ssize_t first, Py_ssize_t last):
    """Return rows [first, last) of a CSC matrix with sorted indices as CSR, with its values' places for the values."""
    cdef Py_ssize_t i, j, k, columns = starts.shape[0] - 1
    cdef const position* top = &indices[0] if indices.shape[0] else NULL
    row_starts = new_vector(last - first + 2, cnp.NPY_INTP)
    cdef Py_ssize_t[::1] ends = row_starts
    cdef Py_ssize_t[:, ::1] bounds = new_matrix(columns, 2, cnp.NPY_INTP)
    with nogil:
        for j in range(columns):
            if not 0 <= starts[j] <= starts[j + 1] <= indices.shape[0]:
                broken_indices()
            bounds[j, 0] = starts[j] + first_at_least(top + starts[j], starts[j + 1] - starts[j], first)
            bounds[j, 1] = starts[j] + first_at_least(top + starts[j], starts[j + 1] - starts[j], last)
            for k in range(bounds[j, 0], bounds[j, 1]):
                if not first <= indices[k] < last:
                    broken_indices()
                ends[indices[k] - first + 2] += 1
        for i in range(2, ends.shape[0]):
            ends[i] += ends[i - 1]
    entries = new_matrix(2, ends[ends.shape[0] - 1], cnp.NPY_INTP)
    cdef Py_ssize_t[:, ::1] entry = entries
    with nogil:
        for j in range(columns):
            for k in range(bounds[j, 0], bounds[j, 1]):
                i = indices[k] - first + 1
                entry[0, ends[i]], entry[1, ends[i]] = j, k
                ends[i] += 1
    return row_starts[:last - first + 1], entries[0], entries[1]
