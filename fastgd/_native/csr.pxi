# The passes over the stored entries of CSR rows, and the check that lets every sparse loop trust its indices.
#
# `starts` are those of some rows. Beside `Values`, the indices are the whole matrix's. Beside an array of values, both
# begin at those rows' first entry.

cdef enum:
    READ_ROWS = 64  # whose values are converted at a time
    FAR_AHEAD = 512  # entries; each mispredicted length stops the processor from reading ahead by itself


def has_valid_indices(const position[::1] starts, const position[::1] indices, Py_ssize_t width):
    """Tell whether some lines start in order within the whole matrix's `indices`, and keep those under `width`."""
    cdef Py_ssize_t i, last = starts.shape[0] - 1
    cdef position least = 0, most = -1
    cdef bint ordered = last >= 0 and starts[0] >= 0 and starts[last] <= indices.shape[0]
    with nogil:
        for i in range(last):
            ordered &= starts[i] <= starts[i + 1]
        if ordered:
            for i in range(starts[0], starts[last]):
                least, most = min(least, indices[i]), max(most, indices[i])
    return ordered and least >= 0 and most < width


def add_csr_extent(
    const position[::1] starts, const position[::1] indices, Values values, const double[::1] weights,
    double[:, ::1] out
):
    """Note each stored entry in its column's row of `out`, which is an ColumnExtent."""
    cdef Py_ssize_t k, top = 0, bottom, rows = starts.shape[0] - 1, last = indices.shape[0] - 1
    cdef Py_ssize_t step = 1 if weights is not None else READ_ROWS  # rows that share a weight
    cdef const double* entry
    cdef ColumnExtent* columns = <ColumnExtent*>&out[0, 0]
    require(out.shape[1] == 8 and (step > 1 or weights.shape[0] == rows))
    with nogil:
        while top < rows:
            bottom = min(top + step, rows)
            entry = values.read(starts[top], starts[bottom])
            for k in range(starts[top], starts[bottom]):
                prefetch(columns + indices[min(k + 16, last)])
                note_entry(columns + indices[k], entry[k], weights[top] if step == 1 else 1)
            top = bottom


cdef inline void multiply_rows(
    const position* starts, const position* column, const double* entry, Py_ssize_t top, Py_ssize_t bottom,
    Product product, targets* out
) noexcept nogil:
    cdef Py_ssize_t i, k, first, last = starts[top]
    cdef const targets* slopes = <const targets*>product.theta + 1
    cdef targets intercept = (<const targets*>product.theta)[0]
    cdef targets* sums = <targets*>product.sums
    cdef targets* gradient = sums + 2 if product.with_gradient else NULL
    cdef const double* weights = product.weights
    cdef targets value, pull
    for i in range(top, bottom):
        first, last, value = last, starts[i + 1], out[i] + intercept
        prefetch(entry + first + FAR_AHEAD)
        prefetch(entry + first + FAR_AHEAD + 8)
        prefetch(column + first + FAR_AHEAD)
        for k in range(first, last):
            value += entry[k] * slopes[column[k]]
        out[i] = value
        if sums:
            pull = weights[i] * value if weights else value
            sums[0] += pull * value
            sums[1] += pull
            for k in range(first, last if gradient else 0):
                gradient[column[k]] += entry[k] * pull


def multiply_csr(const position[::1] starts, const position[::1] indices, Values values, Product product):
    cdef Py_ssize_t k, top = 0, bottom
    cdef const position* column = &indices[0] if indices.shape[0] else NULL
    cdef const double* entry
    cdef double* shifted
    require(starts.shape[0] == product.rows + 1)
    with nogil:
        while top < product.rows:
            bottom = min(top + READ_ROWS, product.rows)
            if product.shift:
                entry = shifted = values.copy(starts[top], starts[bottom])
                for k in range(starts[top], starts[bottom]):
                    shifted[k] -= product.shift[column[k]]
            else:
                entry = values.read(starts[top], starts[bottom])
            if product.count == 1:
                multiply_rows(&starts[0], column, entry, top, bottom, product, product.out)
            else:
                multiply_rows(&starts[0], column, entry, top, bottom, product, <duo*>product.out)
            top = bottom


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
    return row_starts, columns[:count], entries[:count]
