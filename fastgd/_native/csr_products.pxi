# The moments pass over the stored entries of CSR rows, in float64. The columns that have a value in every row come in a
# panel. The entries' products with those are the `edge`, and their products with each other are half + half.T.
# `half` is shaped as the products of all of [1, X, y], so that it can become them.

cdef enum:
    LARGEST_WHOLE = 4096  # float64 adds up the products of smaller whole numbers exactly, over billions of rows


cdef struct SortedRows:
    const double* weights
    quad* full  # the panel's rows, times their weights: four columns of every row, then the next four
    quad* edge  # in the same order
    Py_ssize_t quads
    double* squares  # apart from `half`, whose diagonal would take a cache line for each
    double* half
    Py_ssize_t p
    Py_ssize_t pitch  # of `half`
    ByLength order


def whole_total(const double[::1] values):
    """Return the sum of the values' sizes if all are small whole numbers, and otherwise infinity."""
    cdef Py_ssize_t k, first = 0, total = 0
    cdef int size, others = 0
    with nogil:
        while first < values.shape[0] and not others:
            for k in range(first, min(first + 1024, values.shape[0])):
                size = <int>(fabs(values[k]) if fabs(values[k]) < LARGEST_WHOLE else 0)
                total, others = total + size, others + (size != fabs(values[k]))
            first += 1024
    return INFINITY if others else total


cdef inline double* in_quads(quad* quads, Py_ssize_t height, Py_ssize_t column) noexcept nogil:
    """Return the top of a column, whose values lie four apart."""
    return <double*>(quads + column // 4 * height) + column % 4


cdef void copy_column_weighted(Panel panel, Py_ssize_t j, quad* full) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* values = &panel.columns[j, 0]
    cdef const double* weights = panel.row_weights()
    cdef double* out = in_quads(full, SORTED_ROWS, j)
    for i in range(panel.rows):
        out[4 * i] = values[i] * weights[i]


cdef void copy_column_sliced(Panel panel, Py_ssize_t j, double norm, double growth, quad* full) noexcept nogil:
    """Write a column of an exact panel as columns 3j - 2 to 3j, which add up to it.

    Adding and subtracting an anchor leaves the first two so few bits that sums of `growth` times them are exact. What
    is left for the third is so small that its rounding falls beyond 106 bits.
    """
    cdef Py_ssize_t i
    cdef const double* high = &panel.columns[j, 0]
    cdef const double* low = &panel.lows[j, 0]
    cdef double* first = in_quads(full, SORTED_ROWS, 3 * j - 2)
    cdef double* second = in_quads(full, SORTED_ROWS, 3 * j - 1)
    cdef double* third = in_quads(full, SORTED_ROWS, 3 * j)
    cdef double top, middle, coarse = 4 * growth * norm, fine = 4 * growth * 2.0**-52 * coarse
    for i in range(panel.rows):
        top = (high[i] + coarse) - coarse
        middle = (((high[i] - top) + low[i]) + fine) - fine
        first[4 * i], second[4 * i], third[4 * i] = top, middle, ((high[i] - top) - middle) + low[i]


cdef inline inlined add_rows_of_length(
    const Py_ssize_t length, SortedRows* work, const position* starts, const position* indices, const double* values
) noexcept nogil:
    cdef Py_ssize_t i, a, b, q, count, ahead = work.order.ahead, p = work.p, pitch = work.pitch, quads = work.quads
    cdef const cnp.uint8_t* row = work.order.rows[length]
    cdef const cnp.uint8_t* end = work.order.ends[length]
    cdef position held_columns[LONG]  # in registers, so that they are not read again after each store
    cdef double held_entries[LONG]
    cdef const position* column
    cdef const double* entry
    cdef double weight, weighted
    cdef quad full
    edge, squares, half = work.edge, work.squares, work.half
    while row < end:
        i, row = row[0], row + 1
        count, column, entry = starts[i + 1] - starts[i], indices + starts[i], values + starts[i]
        if length < LONG:
            for a in range(length):
                held_columns[a], held_entries[a] = column[a], entry[a]
            count, column, entry = length, held_columns, held_entries
        ask_for_entries(indices + ahead, values + ahead, count)
        ahead, weight = ahead + count, work.weights[i]
        for q in range(quads):
            full = work.full[q * SORTED_ROWS + i]
            for a in range(count):
                edge[q * p + column[a]] += entry[a] * full
        for a in range(count):
            weighted, products = weight * entry[a], half + column[a] * pitch
            squares[column[a]] += weighted * entry[a]
            for b in range(a):
                products[column[b]] += weighted * entry[b]
    work.order.ahead = ahead


cdef inline inlined add_four_lengths(
    const Py_ssize_t first, SortedRows* work, const position* starts, const position* indices, const double* values
) noexcept nogil:
    add_rows_of_length(first, work, starts, indices, values)
    add_rows_of_length(first + 1, work, starts, indices, values)
    add_rows_of_length(first + 2, work, starts, indices, values)
    add_rows_of_length(first + 3, work, starts, indices, values)


cdef void add_sorted_rows(
    SortedRows* work, Py_ssize_t rows, const position* starts, const position* indices, const double* values
) noexcept nogil:
    sort_by_length(starts, rows, &work.order)
    add_four_lengths(1, work, starts, indices, values)
    add_four_lengths(5, work, starts, indices, values)
    add_four_lengths(9, work, starts, indices, values)
    add_four_lengths(13, work, starts, indices, values)
    add_rows_of_length(LONG, work, starts, indices, values)


def add_sparse_products(
    Panel panel, block, const position[::1] starts, const position[::1] indices, const double[::1] values,
    pair[:, ::1] edge, double[:, ::1] half, const double[::1] norms, double growth
):
    """Add the entries' weighted products.

    An exact panel is for whole entries without weights, and gives them 106 bits. It takes the `norms` of its columns,
    and the entries' whole_total as `growth`.
    """
    cdef Py_ssize_t j, k, entries, done = 0, p = edge.shape[0], slices = 3 if panel.exact else 1
    cdef Py_ssize_t width = 1 + slices * (panel.width - 1), quads = (width + 3) // 4
    panel.read(block)
    require(panel.reader.rows == starts.shape[0] - 1 and panel.height <= SORTED_ROWS)
    require(p < half.shape[0] == half.shape[1] and edge.shape[1] == norms.shape[0] == panel.width)
    if not values.shape[0]:
        return
    cdef double[:, ::1] room = aligned_matrix(1, 4 * quads * (SORTED_ROWS + p) + p)
    cdef SortedRows work
    work.full, work.quads, work.weights = <quad*>&room[0, 0], quads, panel.row_weights()
    work.edge, work.half, work.p, work.pitch = work.full + quads * SORTED_ROWS, &half[1, 1], p, half.shape[1]
    work.squares = <double*>(work.edge + quads * p)
    cdef wide* row
    with nogil:
        while panel.advance():
            for j in range(panel.width):
                if j and panel.exact:
                    copy_column_sliced(panel, j, norms[j], growth, work.full)
                else:
                    copy_column_weighted(panel, j, work.full)
            add_sorted_rows(&work, panel.rows, &starts[panel.start], &indices[0] - starts[0], &values[0] - starts[0])
            entries = starts[panel.start + panel.rows] - starts[panel.start]
            pause(&done, WIDE_WORK * entries * (entries // panel.rows + quads))
        for j in range(p):
            half[1 + j, 1 + j] += work.squares[j] / 2
            for k in range(width):
                row = wide_row(edge, j) + (k + slices - 1) // slices
                row[0] = plus(row[0], widen(in_quads(work.edge, p, k)[4 * j]))


def add_transpose(pair[:, ::1] matrix):
    """matrix += matrix.T"""
    cdef Py_ssize_t i, j, top = 0, size = matrix.shape[0]
    require(matrix.shape[1] == size)
    with nogil:
        while top < size:  # in strips, so that both triangles are read in whole cache lines
            for j in range(min(top + 16, size)):
                for i in range(max(top, j), min(top + 16, size)):
                    matrix[i, j] = matrix[j, i] = pack(plus(unpack(matrix[i, j]), unpack(matrix[j, i])))
            top += 16
