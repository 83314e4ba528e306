# The sums of csr_products.pxi, all in 106 bits.


cdef void copy_weighted_rows(Panel panel, double[:, ::1] rows, Py_ssize_t length) noexcept nogil:
    """Write each of an exact panel's rows, times its weight, as `length` high parts and then the low parts."""
    cdef Py_ssize_t i, j
    panel.weigh()
    for j in range(panel.width):
        if panel.weighted:
            panel.multiply(j, j, panel.weights)  # by the root a second time
        for i in range(panel.rows):
            rows[i, j], rows[i, length + j] = panel.columns[j, i], panel.lows[j, i]


cdef inline void add_wide_row(double* out, double factor, const double* row, Py_ssize_t length) noexcept nogil:
    """out += factor * row, in 106 bits. Each has `length` high parts, which fill whole vectors, then the low ones."""
    cdef Py_ssize_t j = 0
    cdef vec a, b, error, high, from_b, low
    while j < length:
        a, b = load(out + j), splat(factor) * load(row + j)
        error = excesses(splat(factor), load(row + j), b) + splat(factor) * load(row + length + j)
        high = a + b
        from_b = high - a
        low = ((a - (high - from_b)) + (b - from_b)) + (load(out + length + j) + error)
        store(out + j, high + low)
        store(out + length + j, low - ((high + low) - high))
        j += LANES


def add_exact_sparse_products(
    Panel panel, block, const position[::1] starts, const position[::1] indices, const double[::1] values,
    pair[:, ::1] edge, pair[:, ::1] half
):
    cdef Py_ssize_t i, j, a, b, first, last, work = 0, p = edge.shape[0], length = round_up(panel.width, LANES)
    panel.read(block)
    require(panel.exact and panel.reader.rows == starts.shape[0] - 1)
    require(p < half.shape[0] == half.shape[1] and edge.shape[1] == panel.width)
    cdef double[:, ::1] rows = aligned_matrix(panel.height + p, 2 * length), gains = rows[panel.height:]
    cdef wide* sums
    cdef wide weighted
    with nogil:
        while panel.advance():
            copy_weighted_rows(panel, rows, length)
            for i in range(panel.rows):
                first, last = starts[panel.start + i] - starts[0], starts[panel.start + i + 1] - starts[0]
                for a in range(first, last):
                    j = indices[a]
                    add_wide_row(&gains[j, 0], values[a], &rows[i, 0], length)
                    sums = wide_row(half, 1 + j) + 1
                    weighted = loose_times(wide(rows[i, 0], rows[i, length]), widen(values[a]))
                    for b in range(first, a):
                        sums[indices[b]] = plus(sums[indices[b]], loose_times(weighted, widen(values[b])))
                    sums[j] = plus(sums[j], loose_times(weighted, widen(values[a] / 2)))
                pause(&work, WIDE_WORK * (last - first) * (last - first + length))
        for j in range(p):
            for a in range(panel.width):
                edge[j, a] = pack(plus(unpack(edge[j, a]), wide(gains[j, a], gains[j, length + a])))
