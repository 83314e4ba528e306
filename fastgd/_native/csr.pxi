# The passes over the stored entries of CSR rows, and the check that lets every sparse loop trust its indices.
#
# `starts` are those of some rows. Beside `Values`, the indices are the whole matrix's. Beside an array of values, both
# begin at those rows' first entry.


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
    """Note each stored entry in its column's row of `out`, which is a ColumnExtent."""
    cdef Py_ssize_t k, i = 0, last, rows = starts.shape[0] - 1, first = starts[0], stop = starts[rows]
    cdef bint weighted = weights is not None
    cdef const double* entry
    cdef ColumnExtent* columns = <ColumnExtent*>&out[0, 0]
    require(out.shape[1] == 8 and (not weighted or weights.shape[0] == rows))
    with nogil:
        while first < stop:
            last = starts[i + 1] if weighted else min(first + 1024, stop)  # without weights, the rows do not matter
            entry = values.read(first, last)
            for k in range(first, last):
                prefetch(columns + indices[min(k + 16, stop - 1)])
                prefetch(entry + k + 512)
                note_entry(columns + indices[k], entry[k], weights[i] if weighted else 1)
            first, i = last, i + 1


cdef inline inlined multiply_rows_of_length(
    const Py_ssize_t length, ByLength* order, const position* starts, const position* indices, const double* values,
    Targets targets, const double* weights, lanes* out
) noexcept nogil:
    cdef Py_ssize_t i, k, count, ahead = order.ahead
    cdef const cnp.uint8_t* row = order.rows[length]
    cdef const cnp.uint8_t* end = order.ends[length]
    cdef const lanes* slopes = <const lanes*>targets.slopes
    cdef lanes* sums = <lanes*>targets.sums
    cdef lanes* gradient = <lanes*>targets.gradient
    cdef lanes value, other, pull, squares = sums[0], pulls = sums[1]
    cdef position held_columns[LONG]  # in registers, so that they are not read again after each store
    cdef double held_entries[LONG]
    cdef const position* column
    cdef const double* entry
    while row < end:
        i, row = row[0], row + 1
        count, column, entry = starts[i + 1] - starts[i], indices + starts[i], values + starts[i]
        if length < LONG:
            for k in range(length):
                held_columns[k], held_entries[k] = column[k], entry[k]
            count, column, entry = length, held_columns, held_entries
        ask_for_entries(indices + ahead, values + ahead, count)
        ahead, value = ahead + count, out[i]
        if count > 3:  # in two sums, since each row waits on its chain of additions
            other = entry[count - 1] * slopes[column[count - 1]]
            for k in range((count - 1) // 2):
                value = plus_times(value, entry[2 * k], slopes[column[2 * k]])
                other = plus_times(other, entry[2 * k + 1], slopes[column[2 * k + 1]])
            if count % 2 == 0:
                value = plus_times(value, entry[count - 2], slopes[column[count - 2]])
            value += other
        else:
            for k in range(count):
                value = plus_times(value, entry[k], slopes[column[k]])
        out[i], pull = value, weights[i] * value
        squares, pulls = squares + pull * value, pulls + pull
        if gradient:
            for k in range(count):
                gradient[column[k]] = plus_times(gradient[column[k]], entry[k], pull)
    order.ahead, sums[0], sums[1] = ahead, squares, pulls


cdef inline inlined multiply_four_lengths(
    const Py_ssize_t first, ByLength* order, const position* starts, const position* indices, const double* values,
    Targets targets, const double* weights, lanes* out
) noexcept nogil:
    multiply_rows_of_length(first, order, starts, indices, values, targets, weights, out)
    multiply_rows_of_length(first + 1, order, starts, indices, values, targets, weights, out)
    multiply_rows_of_length(first + 2, order, starts, indices, values, targets, weights, out)
    multiply_rows_of_length(first + 3, order, starts, indices, values, targets, weights, out)


cdef void multiply_group(
    ByLength* order, const position* starts, const position* indices, const double* values, Targets targets,
    const double* weights, lanes* out
) noexcept nogil:
    multiply_rows_of_length(0, order, starts, indices, values, targets, weights, out)
    multiply_four_lengths(1, order, starts, indices, values, targets, weights, out)
    multiply_four_lengths(5, order, starts, indices, values, targets, weights, out)
    multiply_four_lengths(9, order, starts, indices, values, targets, weights, out)
    multiply_four_lengths(13, order, starts, indices, values, targets, weights, out)
    multiply_rows_of_length(LONG, order, starts, indices, values, targets, weights, out)


def multiply_csr(
    const position[::1] starts, const position[::1] indices, Values values, StoredTheta theta, Panel panel, block,
    double[:, ::1] sums, cnp.ndarray out
):
    """Add to the sums, in one reading of the rows.

    Or write the residuals to `out`. The sums then only tell, by being finite, that those are.
    """
    cdef Py_ssize_t k, pair
    cdef const position* column = &indices[0] if indices.shape[0] else NULL
    cdef const position* group
    cdef const double* entry
    cdef double* shifted
    cdef double residuals[2 * SORTED_ROWS]
    cdef ByLength order
    theta.begin(panel, block, starts.shape[0] - 1, sums, out)
    cdef const double* weights = panel.row_weights()
    with nogil:
        while panel.advance():
            group = &starts[panel.start]
            if theta.entrywise is None:
                entry = values.read(group[0], group[panel.rows])
            else:
                entry = shifted = values.copy(group[0], group[panel.rows])
                for k in range(group[0], group[panel.rows]):
                    shifted[k] -= theta.entrywise[column[k]]
            sort_by_length(group, panel.rows, &order)
            for pair in range(sums.shape[0]):
                theta.start_residuals(pair, panel, residuals)
                if theta.lanes == 1:
                    multiply_group(&order, group, column, entry, theta.pair(pair, sums), weights, &residuals[0])
                else:
                    multiply_group(&order, group, column, entry, theta.pair(pair, sums), weights, <duo*>residuals)
                if out is not None:
                    theta.write(pair, panel, residuals, out)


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
