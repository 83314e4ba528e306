# The moments pass over the stored entries of CSR rows. The columns that have a value in every row come in a panel.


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


def add_sparse_products(
    Panel panel, block, const position[::1] starts, const position[::1] indices, const double[::1] values,
    const double[::1] factor, pair[:, ::1] edge, summand[:, ::1] half
):
    """Add the weighted products of the entries, times their column's `factor`, and tell whether those were whole.

    The products with the panel's columns go to `edge`. Those with each other are half + half.T. A column
    whose factor is zero is left out.
    """
    cdef Py_ssize_t i, k, b, j, count, longest = 0, work = 0, length = round_up(panel.width, LANES)
    cdef const position* start = &starts[0]
    panel.read(block)
    require(panel.exact and panel.reader.rows == starts.shape[0] - 1 and edge.shape[1] == panel.width)
    require(factor.shape[0] == edge.shape[0] == half.shape[0] == half.shape[1])
    for i in range(panel.reader.rows):
        longest = max(longest, starts[i + 1] - starts[i])
    cdef double[:, ::1] rows = aligned_matrix(panel.height + edge.shape[0], 2 * length), gains = rows[panel.height:]
    cdef double[::1] entry = new_vector(longest + 1, cnp.NPY_DOUBLE)
    cdef Py_ssize_t[::1] column = new_vector(longest + 1, cnp.NPY_INTP)
    cdef summand* sums
    cdef double value
    cdef wide weighted
    cdef bint whole = True
    with nogil:
        while panel.advance():
            copy_weighted_rows(panel, rows, length)
            for i in range(panel.rows):
                count = 0
                for k in range(start[i] - starts[0], start[i + 1] - starts[0]):
                    j = indices[k]
                    if not factor[j]:
                        continue
                    value, sums = values[k] * factor[j], &half[j, 0]
                    whole &= is_small_whole(values[k])
                    add_wide_row(&gains[j, 0], value, &rows[i, 0], length)
                    weighted = loose_times(wide(rows[i, 0], rows[i, length]), widen(value))
                    for b in range(count):
                        add_product(sums + column[b], weighted, entry[b])
                    add_product(sums + j, weighted, value / 2)
                    column[count], entry[count] = j, value
                    count += 1
                pause(&work, WIDE_WORK * count * (count + length))
            start += panel.rows
        for j in range(edge.shape[0]):
            for k in range(edge.shape[1]):
                edge[j, k] = pack(plus(unpack(edge[j, k]), wide(gains[j, k], gains[j, length + k])))
    return whole


cdef inline bint is_small_whole(double value) noexcept nogil:
    """Tell whether float64 sums the value's products exactly over many thousands of rows."""
    return (fabs(value) < 2**12) & ((value + 1.5 * 2.0**52) - 1.5 * 2.0**52 == value)


cdef inline void add_product(summand* out, wide a, double b) noexcept nogil:
    if summand is double:
        out[0] += a.high * b
    else:
        (<wide*>out)[0] = plus((<wide*>out)[0], loose_times(a, widen(b)))
