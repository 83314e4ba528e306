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
    const position[::1] begin, const position[::1] limit, const position[::1] indices, Values values,
    Py_ssize_t first, Py_ssize_t last
):
    """Return the rows from `first` up to `last` as CSR, and their `end` in each column, which stops at its `limit`."""
    cdef Py_ssize_t i, j, k, stop
    row_starts, ends = new_positions(last - first + 2, &begin[0]), new_positions(begin.shape[0], &begin[0])
    cdef position[::1] places = row_starts, end = ends
    with nogil:
        for j in range(begin.shape[0]):
            prefetch_column(&indices[0] if indices.shape[0] else NULL, values, begin, limit, j + 4)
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
    return (row_starts[:last - first + 1], columns, entries), ends


def add_csc_extent(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Py_ssize_t last,
    Values values, const double[::1] weights, double[:, ::1] out
):
    """Do as add_csr_extent does, for the rows from `first` up to `last`."""
    cdef Py_ssize_t j, k
    cdef bint weighted = weights is not None
    cdef ColumnExtent column  # a copy, which can stay in registers
    cdef const double* entry
    require(out.shape[0] == begin.shape[0] == end.shape[0] and out.shape[1] == 8)
    require(not weighted or weights.shape[0] == last - first)
    with nogil:
        for j in range(out.shape[0]):
            column, entry = (<ColumnExtent*>&out[j, 0])[0], values.read(begin[j], end[j])
            for k in range(begin[j], end[j]):
                note_entry(&column, entry[k], weights[indices[k] - first] if weighted else 1)
            (<ColumnExtent*>&out[j, 0])[0] = column


cdef inline inlined prefetch_column(
    const position* indices, Values values, const position[::1] begin, const position[::1] end, Py_ssize_t j
) noexcept nogil:
    """Ask for the top of a later column, if a gap before its range keeps the processor from reading ahead."""
    cdef Py_ssize_t k
    if j < begin.shape[0] and begin[j] != end[j - 1]:
        for k in range(min((end[j] - begin[j]) // 8 + 1, 32)):
            prefetch(indices + begin[j] + 8 * k)
            prefetch(values.data + (begin[j] + 8 * k) * values.size)


cdef int multiply_columns(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Values values,
    const double[::1] shifts, lanes* by_column, lanes* by_row, bint transposed
) except -1 nogil:
    """by_row += X @ by_column, or by_column += X.T @ by_row. Any `shifts` are taken from the columns' entries."""
    cdef Py_ssize_t j, k
    cdef const position* row = &indices[0] if indices.shape[0] else NULL
    cdef const double* entry
    cdef double shift
    cdef lanes value
    for j in range(begin.shape[0]):
        prefetch_column(row, values, begin, end, j + 2)
        entry, shift, value = values.read(begin[j], end[j]), 0 if shifts is None else shifts[j], by_column[j]
        if transposed:
            for k in range(begin[j], end[j]):
                value += (entry[k] - shift) * by_row[row[k]]
            by_column[j] = value
        else:
            for k in range(begin[j], end[j]):
                by_row[row[k]] += (entry[k] - shift) * value
    return 0


cdef void weigh_residuals(Panel panel, lanes* residuals, lanes* sums) noexcept nogil:
    """Multiply them by the panel's weights, and add their products with [themselves, 1] to the sums."""
    cdef Py_ssize_t i
    cdef const double* weights = panel.row_weights()
    cdef lanes pull, squares = sums[0], pulls = sums[1]
    for i in range(panel.rows):
        pull = weights[i] * residuals[i]
        squares, pulls, residuals[i] = squares + pull * residuals[i], pulls + pull, pull
    sums[0], sums[1] = squares, pulls


cdef int multiply_pair(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Values values,
    StoredTheta theta, Py_ssize_t pair, Panel panel, double[:, ::1] sums, cnp.ndarray out, lanes* residuals
) except -1 nogil:
    cdef Targets targets = theta.pair(pair, sums)
    cdef lanes* by_row = residuals - first
    panel.seek(0, panel.reader.rows)
    while panel.advance():
        theta.start_residuals(pair, panel, <double*>(residuals + panel.start))
    multiply_columns(begin, end, indices, values, theta.entrywise, <lanes*>targets.slopes, by_row, False)
    panel.seek(0, panel.reader.rows)
    while panel.advance():
        if out is None:
            weigh_residuals(panel, residuals + panel.start, <lanes*>targets.sums)
        else:
            theta.write(pair, panel, <double*>(residuals + panel.start), out)
            targets.sums[0] += 0 if all_finite(<double*>(residuals + panel.start), panel.rows * theta.lanes) else NAN
    if targets.gradient:
        multiply_columns(begin, end, indices, values, theta.entrywise, <lanes*>targets.gradient, by_row, True)
    return 0


def multiply_csc(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Py_ssize_t last,
    Values values, StoredTheta theta, Panel panel, block, double[:, ::1] sums, cnp.ndarray out
):
    """Do as multiply_csr does, for the rows from `first` up to `last`."""
    cdef Py_ssize_t pair
    cdef cnp.npy_intp size = (last - first) * theta.lanes
    room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    cdef double* residuals = <double*>cnp.PyArray_DATA(room)
    require(begin.shape[0] == end.shape[0] == theta.columns)
    theta.begin(panel, block, last - first, sums, out)
    with nogil:
        for pair in range(sums.shape[0]):
            if theta.lanes == 1:
                multiply_pair(begin, end, indices, first, values, theta, pair, panel, sums, out, residuals)
            else:
                multiply_pair(begin, end, indices, first, values, theta, pair, panel, sums, out, <duo*>residuals)
