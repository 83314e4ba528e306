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
    """Return the rows from `first` up to `last` as CSR, and where they end in each column, which is by its `limit`."""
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
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Values values,
    const double[::1] weights, double[:, ::1] out
):
    """Do as add_csr_extent does, for the rows from `first` on."""
    cdef Py_ssize_t j, k
    cdef bint weighted = weights is not None
    cdef ColumnExtent column  # a copy, which can stay in registers
    cdef const double* entry
    require(out.shape[0] == begin.shape[0] == end.shape[0] and out.shape[1] == 8)
    with nogil:
        for j in range(out.shape[0]):
            column, entry = (<ColumnExtent*>&out[j, 0])[0], values.read(begin[j], end[j])
            for k in range(begin[j], end[j]):
                note_entry(&column, entry[k], weights[indices[k] - first] if weighted else 1)
            (<ColumnExtent*>&out[j, 0])[0] = column


cdef inline void prefetch_column(
    const position* indices, Values values, const position[::1] begin, const position[::1] end, Py_ssize_t j
) noexcept nogil:
    """Ask for the top of a later column: the gaps between the ranges keep the processor from reading ahead."""
    cdef Py_ssize_t k
    for k in range(min((end[j] - begin[j]) // 8 + 1, 32) if j < begin.shape[0] else 0):
        prefetch(indices + begin[j] + 8 * k)
        prefetch(values.data + (begin[j] + 8 * k) * values.size)


cdef int multiply_columns(
    const position[::1] begin, const position[::1] end, const position* row, Py_ssize_t first, Values values,
    Product product, targets* out
) except -1 nogil:
    cdef Py_ssize_t i, j, k
    cdef const targets* slopes = <const targets*>product.theta + 1
    cdef targets* sums = <targets*>product.sums
    cdef targets* by_row = out - first
    cdef targets value, squares, pulls, intercept = (<const targets*>product.theta)[0]
    cdef const double* entry
    cdef double shift
    for i in range(product.rows):
        out[i] += intercept
    for j in range(product.columns):
        prefetch_column(row, values, begin, end, j + 2)
        entry, shift, value = values.read(begin[j], end[j]), product.shift[j] if product.shift else 0, slopes[j]
        for k in range(begin[j], end[j]):
            by_row[row[k]] += (entry[k] - shift) * value
    if not sums:
        return 0
    squares, pulls = sums[0], sums[1]
    for i in range(product.rows):
        value = product.weights[i] * out[i] if product.weights else out[i]
        squares, pulls, out[i] = squares + value * out[i], pulls + value, value
    sums[0], sums[1] = squares, pulls
    for j in range(product.columns if product.with_gradient else 0):
        prefetch_column(row, values, begin, end, j + 2)
        entry, shift, value = values.read(begin[j], end[j]), product.shift[j] if product.shift else 0, sums[2 + j]
        for k in range(begin[j], end[j]):
            value += (entry[k] - shift) * by_row[row[k]]
        sums[2 + j] = value
    return 0


def multiply_csc(
    const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first, Values values,
    Product product
):
    """Do as multiply_csr does, for the rows from `first` on. If there are sums, `out` is left weighted."""
    cdef const position* row = &indices[0] if indices.shape[0] else NULL
    require(begin.shape[0] == end.shape[0] == product.columns)
    with nogil:
        if product.count == 1:
            multiply_columns(begin, end, row, first, values, product, product.out)
        else:
            multiply_columns(begin, end, row, first, values, product, <duo*>product.out)
