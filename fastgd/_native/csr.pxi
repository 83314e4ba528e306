# The same passes over the stored entries of CSR rows. Each checks the indices.

ctypedef fused position:
    cnp.int32_t
    cnp.int64_t


cdef int broken_indices() except -1 nogil:
    with gil:
        raise ValueError("The sparse X has indices out of range; X.check_format() tells more. Rebuild the matrix.")


cdef int check_rows(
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
    cdef Py_ssize_t i, k, a, b, j, count, longest = 0, work = 0, rows = starts.shape[0] - 1, targets = y.shape[1]
    check_rows(starts, indices, values.shape[0], out.shape[0] - 1 - targets)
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
            pause(&work, 2 * WIDE_WORK * count * count)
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
    check_rows(starts, indices, values.shape[0], out.shape[0])
    require(weights.shape[0] == starts.shape[0] - 1 and factor.shape[0] == offset.shape[0] == out.shape[0])
    require(out.shape[1] == 6)
    cdef const double* top = &out[0, 0]
    with nogil:
        for i in range(weights.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                j = indices[k]
                prefetch(top + 6 * indices[min(k + 16, indices.shape[0] - 1)])
                value = values[k] * factor[j] + offset[j]
                out[j, 0] += weights[i] * value
                out[j, 1] += weights[i] * value * value
                if weights[i] > 0:
                    out[j, 2], out[j, 3] = min(out[j, 2], value), max(out[j, 3], value)
                    out[j, 4] += weights[i]
                    out[j, 5] += 1


def multiply_csr(
    const position[::1] starts, const position[::1] indices, const double[::1] values, const double[::1] v,
    double[::1] out, const double[::1] weights=None, double[::1] back=None
):
    """out += X @ v; and, if asked, back += X.T @ (weights * out), in the same reading.

    The iterative route spends its time here, so the indices are checked on the way, not in a reading of their own.
    """
    cdef bint and_back = back is not None, weighted = weights is not None
    cdef Py_ssize_t i, k, first, last = 0, entries = min(indices.shape[0], values.shape[0])
    cdef double value
    cdef const double* top = &values[0] if entries else NULL
    require(out.shape[0] == starts.shape[0] - 1 and (not weighted or weights.shape[0] == out.shape[0]))
    require(not and_back or back.shape[0] == v.shape[0])
    with nogil:
        for i in range(out.shape[0]):
            first, last, value = last, <Py_ssize_t>starts[i + 1] - starts[0], out[i]
            if not first <= last <= entries:
                broken_indices()
            prefetch(top + first + 256)  # each mispredicted length stops the processor from reading ahead by itself
            prefetch(top + first + 264)
            for k in range(first, last):
                if <size_t>indices[k] >= <size_t>v.shape[0]:
                    broken_indices()
                value += values[k] * v[indices[k]]
            out[i] = value
            if and_back:
                value *= weights[i] if weighted else 1
                for k in range(first, last):
                    back[indices[k]] += values[k] * value


def scatter(const position[::1] starts, const position[::1] indices, const double[::1] values, double[:, ::1] out):
    """Add the rows to a dense block."""
    cdef Py_ssize_t i, k
    check_rows(starts, indices, values.shape[0], out.shape[1])
    require(out.shape[0] == starts.shape[0] - 1)
    with nogil:
        for i in range(out.shape[0]):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                out[i, indices[k]] += values[k]
