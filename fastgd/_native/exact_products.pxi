# The moments pass in 106 bits.
#
# A running sum starts at an anchor that is larger than anything it will gain. Each product then moves it by an amount
# that is known exactly, and what the move rounded away goes to a second sum: six operations, where adding in 106 bits
# in general takes twenty.

EXACT_HEIGHT = 16 * LANES  # rows between renormalisations: more are faster, and leave more error in the second sums

cdef enum:
    EXACT_STRIPE = 16  # columns that stay in the first cache while the others stream past


cdef void measure(Panel panel, Py_ssize_t first, Py_ssize_t last, double[:, ::1] norms) noexcept nogil:
    """Write each column's norm in each lane, then over all lanes. Products of norms bound the sums of products."""
    cdef Py_ssize_t i, j
    cdef vec squares
    cdef double* norm
    for j in range(first, last):
        squares, i, norm = splat(0), 0, &norms[j, 0]
        while i < panel.padded:
            squares = multiply_add(load(&panel.columns[j, i]), load(&panel.columns[j, i]), squares)
            i += LANES
        store(norm, squares)
        for i in range(LANES):
            norm[i] = 2 * sqrt(norm[i])
        norm[LANES] = 2 * sqrt(total(squares))


cdef inline void add_exact_tile(
    const int rows, Panel panel, Py_ssize_t top, Py_ssize_t left, const double[:, ::1] norms, Py_ssize_t first,
    pair[:, ::1] out
) noexcept nogil:
    cdef vec highs[EXACT_ROWS][4]
    cdef vec lows[EXACT_ROWS][4]
    cdef vec a, b, moved, lost, anchor
    cdef double totals[2][4]
    cdef const double* high = &panel.columns[0, 0]
    cdef const double* low = &panel.lows[0, 0]
    cdef Py_ssize_t i = 0, at_a, at_b, pitch = panel.pitch
    cdef const double* ahead = next_span(&panel.ahead, 12 * rows, high)
    cdef wide* row
    cdef int r, c
    for r in range(rows):
        for c in range(4):
            highs[r][c], lows[r][c] = load(&norms[top + r, 0]) * load(&norms[left + c, 0]), splat(0)
    while i < panel.padded:
        ask(ahead, i)
        for c in range(4):
            for r in range(rows):
                at_a, at_b = (top + r) * pitch + i, (left + c) * pitch + i
                a, b = load(high + at_a), load(high + at_b)
                moved = multiply_add(a, b, highs[r][c])
                lost = excesses(a, b, moved - highs[r][c])
                lows[r][c] += multiply_add(a, load(low + at_b), multiply_add(load(low + at_a), b, lost))
                highs[r][c] = moved
        i += LANES
    for r in range(rows):
        for c in range(4):  # cut at one anchor for all lanes, above which they add exactly
            moved = highs[r][c] - load(&norms[top + r, 0]) * load(&norms[left + c, 0])
            anchor = splat(norms[top + r, LANES] * norms[left + c, LANES])
            highs[r][c] = (moved + anchor) - anchor
            lows[r][c] += moved - highs[r][c]
            totals[0][c] = totals[1][c] = 0
        add_totals(totals[0], highs[r])
        add_totals(totals[1], lows[r])
        row = wide_row(out, top + r - first) + left
        for c in range(min(4, out.shape[1] - left)):
            row[c] = plus(row[c], wide(totals[0][c], totals[1][c]))


cdef inline void add_exact_stripe(
    Panel panel, Py_ssize_t left, const double[:, ::1] norms, Py_ssize_t first, pair[:, ::1] out
) noexcept nogil:
    """Add the tiles of the lower triangle in the stripe that begins at column `left`."""
    cdef Py_ssize_t j, i = max(first, left), last = out.shape[1]
    while i < last:
        j = left
        while j < min(left + EXACT_STRIPE, i + EXACT_ROWS, last):
            prefetch(wide_row(out, min(i + 2 * EXACT_ROWS, last - 1) - first) + j)
            if i + EXACT_ROWS <= last:
                add_exact_tile(EXACT_ROWS, panel, i, j, norms, first, out)
            else:
                add_exact_tile(1, panel, i, j, norms, first, out)
            j += 4
        i += EXACT_ROWS


cdef void mix(
    Panel panel, const double* factors, Py_ssize_t column, const double[:, ::1] norms, Py_ssize_t* used
) noexcept nogil:
    """Set a spare column to a combination of the others. `used` has room to list them."""
    cdef Py_ssize_t i = 0, j, k, u, at, count = 0, pitch = panel.pitch
    cdef double* high = &panel.columns[0, 0]
    cdef double* low = &panel.lows[0, 0]
    cdef vec highs[4]
    cdef vec lows[4]
    cdef vec factor, moved, anchor = splat(0)
    cdef wide value
    for j in range(panel.width):
        if factors[j]:
            used[count], anchor = j, anchor + splat(fabs(factors[j])) * load(&norms[j, 0])
            count += 1
    while i < panel.padded:
        look_ahead(&panel.ahead, count * LANES // 16 + 1)
        for u in range(4):
            highs[u], lows[u] = anchor, splat(0)
        for k in range(count):
            factor = splat(factors[used[k]])
            for u in range(4):
                at = used[k] * pitch + min(i + u * LANES, panel.padded - LANES)
                moved = multiply_add(factor, load(high + at), highs[u])
                lows[u] += multiply_add(factor, load(low + at), excesses(factor, load(high + at), moved - highs[u]))
                highs[u] = moved
        for u in range(4):
            at = column * pitch + min(i + u * LANES, panel.padded - LANES)
            store(high + at, highs[u] - anchor)
            store(low + at, lows[u])
        i += 4 * LANES
    high, low = high + column * pitch, low + column * pitch
    for i in range(panel.padded):
        value = exact_sum(high[i], low[i])
        high[i], low[i] = value.high, value.low


cdef int add_exact_rows(
    Panel panel, Py_ssize_t first, pair[:, ::1] out, const double[:, ::1] mixtures, double[:, ::1] norms,
    Py_ssize_t* used
) except -1 nogil:
    cdef Py_ssize_t j, last = out.shape[1], work = 0
    while panel.advance():
        panel.weigh()
        measure(panel, 0, min(last, panel.width), norms)
        for j in range(panel.width, last):
            mix(panel, &mixtures[j - panel.width, 0], j, norms, used)
        measure(panel, panel.width, last, norms)
        for j in range((last + EXACT_STRIPE - 1) // EXACT_STRIPE):
            add_exact_stripe(panel, j * EXACT_STRIPE, norms, first, out)
        pause(&work, WIDE_WORK * panel.rows * out.shape[0] * last)
    return 0


cpdef add_exact_products(Panel panel, block, Py_ssize_t first, pair[:, ::1] out, const double[:, ::1] mixtures=None):
    """Add a block to `out`, a band of the products' lower triangle from row `first` to the diagonal.

    Each row of `mixtures` defines one more column, as a combination of the panel's own.
    """
    cdef Py_ssize_t last = out.shape[1]
    room = new_matrix(last + 4, LANES + 1, cnp.NPY_DOUBLE)
    listing = new_vector(panel.width, cnp.NPY_INTP) if panel.spare else None
    cdef double[:, ::1] norms = borrow(room, SOME_DOUBLES)
    cdef Py_ssize_t* used = <Py_ssize_t*>cnp.PyArray_DATA(listing) if panel.spare else NULL
    require(panel.exact and 0 <= first == last - out.shape[0] and last <= panel.width + panel.spare)
    require(not panel.spare or mixtures.shape[0] == panel.spare and mixtures.shape[1] == panel.width)
    panel.needed = max(min(last, panel.width), panel.origin + 1)
    panel.read(block)
    if WIDE_WORK * panel.reader.rows * out.shape[0] * last < BRIEF_WORK:
        add_exact_rows(panel, first, out, mixtures, norms, used)
    else:
        with nogil:
            add_exact_rows(panel, first, out, mixtures, norms, used)
