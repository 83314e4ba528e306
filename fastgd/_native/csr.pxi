# The passes over the stored entries of CSR rows, and the check that lets every sparse loop trust its indices.
#
# A block's `starts` count from the same place as the whole matrix's, and its indices and values from its own first.

ctypedef fused position:
    cnp.int32_t
    cnp.int64_t


def has_valid_indices(const position[::1] starts, const position[::1] indices, Py_ssize_t width):
    cdef Py_ssize_t i, last = starts.shape[0] - 1
    cdef position least = 0, most = -1
    cdef bint ordered = last >= 0 and starts[0] == 0 and starts[last] <= indices.shape[0]
    with nogil:
        for i in range(last):
            ordered &= starts[i] <= starts[i + 1]
        for i in range(starts[last] if ordered else 0):
            least, most = min(least, indices[i]), max(most, indices[i])
    return ordered and least >= 0 and most < width


cdef inline void note_entry(double* column, double entry, double weight) noexcept nogil:
    """Fold an entry into a column's sum, squares, minimum, maximum, weight and count. Its factor and offset follow."""
    cdef double value = entry * column[6] + column[7]
    column[0] += weight * value
    column[1] += weight * value * value
    if weight > 0:
        column[2], column[3] = min(column[2], value), max(column[3], value)
        column[4] += weight
        column[5] += 1


def add_csr_extent(
    const position[::1] starts, const position[::1] indices, const cython.floating[::1] values,
    const double[::1] weights, double[:, ::1] out
):
    """Note each stored entry in its column's row of `out`."""
    cdef Py_ssize_t i, k, last = indices.shape[0] - 1
    cdef bint weighted = weights is not None
    require(out.shape[1] == 8 and (not weighted or weights.shape[0] == starts.shape[0] - 1))
    with nogil:
        for i in range(starts.shape[0] - 1):
            for k in range(starts[i] - starts[0], starts[i + 1] - starts[0]):
                prefetch(&out[indices[min(k + 16, last)], 0])
                note_entry(&out[indices[k], 0], values[k], weights[i] if weighted else 1)


def multiply_csr(
    const position[::1] starts, const position[::1] indices, const cython.floating[::1] values, const double[::1] v,
    double[::1] out, const double[::1] weights, double[::1] sums
):
    """out += X @ v; and, if asked, sums += [out, 1, X].T @ (weights * out), in the same reading.

    `sums` may end before the columns of X.
    """
    cdef bint with_sums = sums is not None, weighted = weights is not None
    cdef Py_ssize_t i, k, first, last = 0
    cdef double value, pull, squares = 0, pulls = 0
    require(out.shape[0] == starts.shape[0] - 1 and (not weighted or weights.shape[0] == out.shape[0]))
    require(not with_sums or sums.shape[0] in (2, 2 + v.shape[0]))
    cdef double* back = &sums[2] if with_sums and sums.shape[0] > 2 else NULL
    cdef const cython.floating* entry = &values[0] if values.shape[0] else NULL
    cdef const position* column = &indices[0] if values.shape[0] else NULL
    with nogil:
        for i in range(out.shape[0]):
            first, last, value = last, starts[i + 1] - starts[0], 0
            prefetch(entry + first + 512)  # each mispredicted length stops the processor from reading ahead by itself
            prefetch(entry + first + 520)
            prefetch(column + first + 512)
            for k in range(first, last):
                value += entry[k] * v[column[k]]
            out[i] = value = value + out[i]
            if with_sums:
                pull = weights[i] * value if weighted else value
                squares, pulls = squares + pull * value, pulls + pull
                for k in range(first, last if back else 0):
                    back[column[k]] += entry[k] * pull
    if with_sums:
        sums[0] += squares
        sums[1] += pulls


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
