# The moments pass in 106 bits.
#
# A running sum starts at an anchor that is larger than anything it will gain. Each product then moves it by an amount
# that is known exactly, and what the move rounded away goes to a second sum: six operations, where adding in 106 bits
# in general takes twenty.

EXACT_HEIGHT = 16 * LANES  # rows between renormalisations: more are faster, and leave more error in the second sums


cdef void measure(Panel panel, Py_ssize_t last, double[:, ::1] norms) noexcept nogil:
    """Write each column's norm in each lane, then over all lanes. Products of norms bound the sums of products."""
    cdef Py_ssize_t i, j
    cdef vec squares
    cdef double* norm
    for j in range(last):
        squares, i, norm = splat(0), 0, &norms[j, 0]
        while i < panel.padded:
            squares = multiply_add(load(&panel.columns[j, i]), load(&panel.columns[j, i]), squares)
            i += LANES
        store(norm, squares)
        for i in range(LANES):
            norm[i] = 2 * sqrt(norm[i])
        norm[LANES] = 2 * sqrt(total(squares))


cdef inline void add_exact_tile(
    Panel panel, Py_ssize_t top, Py_ssize_t left, const double[:, ::1] norms, Py_ssize_t first, pair[:, ::1] out
) noexcept nogil:
    cdef vec highs[EXACT_ROWS][4]
    cdef vec lows[EXACT_ROWS][4]
    cdef vec a, b, moved, lost, anchor
    cdef double totals[2][4]
    cdef const double* high = &panel.columns[0, 0]
    cdef const double* low = &panel.lows[0, 0]
    cdef Py_ssize_t i = 0, at_a, at_b, pitch = panel.pitch
    cdef Spans ahead = next_spans(&panel.ahead, 12 * EXACT_ROWS, high)
    cdef wide* row
    cdef int r, c
    for r in range(EXACT_ROWS):
        for c in range(4):
            highs[r][c], lows[r][c] = load(&norms[top + r, 0]) * load(&norms[left + c, 0]), splat(0)
    while i < panel.padded:
        ask(ahead, i)
        for c in range(4):
            for r in range(EXACT_ROWS):
                at_a, at_b = (top + r) * pitch + i, (left + c) * pitch + i
                a, b = load(high + at_a), load(high + at_b)
                moved = multiply_add(a, b, highs[r][c])
                lost = excesses(a, b, moved - highs[r][c])
                lows[r][c] += multiply_add(a, load(low + at_b), multiply_add(load(low + at_a), b, lost))
                highs[r][c] = moved
        i += LANES
    for r in range(EXACT_ROWS):
        for c in range(4):  # cut at one anchor for all lanes, above which they add exactly
            moved = highs[r][c] - load(&norms[top + r, 0]) * load(&norms[left + c, 0])
            anchor = splat(norms[top + r, LANES] * norms[left + c, LANES])
            highs[r][c] = (moved + anchor) - anchor
            lows[r][c] += moved - highs[r][c]
            totals[0][c] = totals[1][c] = 0
        add_totals(totals[0], highs[r])
        add_totals(totals[1], lows[r])
        if top + r < out.shape[1]:
            row = wide_row(out, top + r - first) + left
            for c in range(min(4, out.shape[1] - left)):
                row[c] = plus(row[c], wide(totals[0][c], totals[1][c]))


cdef void mix(Panel panel, const double* factors, Py_ssize_t column) noexcept nogil:
    """Set a spare column to a combination of the others."""
    cdef Py_ssize_t i, j, rows = panel.padded
    cdef double* high = &panel.columns[column, 0]
    cdef double* low = &panel.lows[column, 0]
    cdef const double* other_high
    cdef const double* other_low
    cdef double factor
    cdef wide term, running
    for i in range(rows):
        high[i] = low[i] = 0
    for j in range(panel.width):
        other_high, other_low, factor = &panel.columns[j, 0], &panel.lows[j, 0], factors[j]
        look_ahead(&panel.ahead, 6 if factor else 0)
        for i in range(rows if factor else 0):
            term.high = factor * other_high[i]
            term.low = excess(factor, other_high[i], term.high) + factor * other_low[i]
            running = exact_sum(high[i], term.high)
            high[i], low[i] = running.high, low[i] + (running.low + term.low)
    for i in range(rows):
        running = exact_sum(high[i], low[i])
        high[i], low[i] = running.high, running.low


cpdef add_exact_products(Panel panel, block, Py_ssize_t first, pair[:, ::1] out, const double[:, ::1] mixtures=None):
    """Add a block to `out`, a band of the products' lower triangle from row `first` to the diagonal.

    Each row of `mixtures` defines one more column, as a combination of the panel's own.
    """
    cdef Py_ssize_t i, j, last = out.shape[1], work = 0
    cdef double[:, ::1] norms = new_matrix(last + 4, LANES + 1, cnp.NPY_DOUBLE)
    require(panel.exact and 0 <= first == last - out.shape[0] and last <= panel.width + panel.spare)
    require(not panel.spare or mixtures.shape[0] == panel.spare and mixtures.shape[1] == panel.width)
    panel.needed = max(min(last, panel.width), panel.origin + 1)
    panel.read(block)
    with nogil:
        while panel.advance():
            panel.weigh()
            for j in range(panel.width, last):
                mix(panel, &mixtures[j - panel.width, 0], j)
            measure(panel, last, norms)
            j = 0
            while j < last:
                i = max(first, j)
                while i < last:
                    add_exact_tile(panel, i, j, norms, first, out)
                    i += EXACT_ROWS
                j += 4
            pause(&work, WIDE_WORK * panel.rows * out.shape[0] * last)
