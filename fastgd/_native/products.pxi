# The moments pass in float64: the product of every pair of a panel's columns, a register tile at a time.

cdef enum:
    STRIPE = 12  # columns that stay in the first cache while the others stream past; a multiple of 4 and of TILE_ROWS
    SHEET = 192  # columns that stay in the second cache while the stripes pass
    CARRY = 32  # panels in one running sum. Rows that repeat round the same way each time, so long sums drift.


cdef inline void add_rows_of_totals(double* out, Py_ssize_t pitch, const int rows, vec[4][4] sums) noexcept nogil:
    """Written out, since the compiler keeps the sums in memory if it does not unroll a loop over them."""
    add_totals(out, sums[0])
    if rows > 1:
        add_totals(out + pitch, sums[1])
    if rows > 2:
        add_totals(out + 2 * pitch, sums[2])
    if rows > 3:
        add_totals(out + 3 * pitch, sums[3])


cdef inline void add_tile(
    const int rows, const double* a, const double* b, Py_ssize_t pitch, Py_ssize_t length, double* out,
    Py_ssize_t out_pitch, Spans ahead
) noexcept nogil:
    """out[r, c] += a[r] @ b[c], for `rows` rows of a and four of b."""
    cdef vec sums[4][4]
    cdef vec left[TILE_ROWS]
    cdef vec right
    cdef Py_ssize_t i = 0
    cdef int r, c
    for r in range(rows):
        for c in range(4):
            sums[r][c] = splat(0)
    while i < length:
        ask(ahead, i)
        for r in range(rows):
            left[r] = load(a + r * pitch + i)
        for c in range(4):
            right = load(b + c * pitch + i)
            for r in range(rows):
                sums[r][c] = multiply_add(left[r], right, sums[r][c])
        i += LANES
    add_rows_of_totals(out, out_pitch, rows, sums)


cdef inline void add_triangle(
    const double* a, Py_ssize_t pitch, Py_ssize_t length, double* out, Py_ssize_t out_pitch, Spans ahead
) noexcept nogil:
    """out[r, c] += a[r] @ a[c], for c <= r < 4."""
    cdef vec sums[4][4]
    cdef vec values[4]
    cdef Py_ssize_t i = 0
    cdef int r, c
    for r in range(4):
        for c in range(4):
            sums[r][c] = splat(0)
    while i < length:
        ask(ahead, i)
        for r in range(4):
            values[r] = load(a + r * pitch + i)
            for c in range(4):
                if c <= r:
                    sums[r][c] = multiply_add(values[r], values[c], sums[r][c])
        i += LANES
    add_rows_of_totals(out, out_pitch, 4, sums)


cdef inline void add_stripe(
    Panel panel, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right, double* out, Py_ssize_t out_pitch
) noexcept nogil:
    """Add the tiles of rows [top, bottom) and columns [left, right) in the lower triangle. `out` is row `top`."""
    cdef Py_ssize_t i, j = left, r, rows, pitch = panel.pitch, length = panel.padded
    cdef const double* columns = &panel.columns[0, 0]
    cdef const double* a
    cdef const double* b
    cdef Py_ssize_t coming = bottom if panel.needed > SHEET else panel.needed  # else it is in the second cache already
    cdef double* corner
    cdef Spans ahead
    while j < min(right, bottom):
        i, b = max(top, j), columns + j * pitch
        while i < bottom:
            a, corner = columns + i * pitch, out + (i - top) * out_pitch + j
            rows = 4 if i == j else TILE_ROWS if bottom - i >= TILE_ROWS else min(bottom - i, 2)
            ahead = next_spans(&panel.ahead, 5 if i == j else max(2 * rows, 4), a)
            if coming < min(bottom + STRIPE, panel.needed) and ahead.second == a:
                ahead.second, coming = columns + coming * pitch, coming + 1
            for r in range(TILE_ROWS if panel.needed > SHEET else 0):
                prefetch(corner + r * out_pitch + 8)
            if i == j:
                add_triangle(a, pitch, length, corner, out_pitch, ahead)
            elif rows == TILE_ROWS:  # the row count is a constant in each call, so the sums stay in registers
                add_tile(TILE_ROWS, a, b, pitch, length, corner, out_pitch, ahead)
            elif rows == 2:
                add_tile(2, a, b, pitch, length, corner, out_pitch, ahead)
            else:
                add_tile(1, a, b, pitch, length, corner, out_pitch, ahead)
            i += rows
        j += 4


cdef void add_panel_products(
    Panel panel, Py_ssize_t first, Py_ssize_t last, double* out, Py_ssize_t out_pitch
) noexcept nogil:
    cdef Py_ssize_t top, bottom, left = 0
    while left < last:
        top = first
        while top < last:
            bottom = min(top + STRIPE, last)
            add_stripe(panel, top, bottom, left, left + SHEET, out + (top - first) * out_pitch, out_pitch)
            top += STRIPE
        left += SHEET


cpdef Py_ssize_t products_height(Py_ssize_t width):
    """Return the rows of a panel: the whole of it, or a stripe, should fit the first cache."""
    return 256 if width <= 10 else 128 if width < 48 else 192


@cython.final
cdef class Band:
    """Rows `first` to `last` of the lower triangle of the products, over all the blocks that are added."""

    cdef Panel panel
    cdef Py_ssize_t first, last, panels
    cdef cnp.ndarray recent, earlier  # both rounded up to whole tiles

    def __cinit__(self, Panel panel, Py_ssize_t first, Py_ssize_t last):
        require(0 <= first < last <= panel.width and first % 4 == 0)
        self.panel, self.first, self.last = panel, first, last
        self.recent = new_matrix(round_up(last - first, 4), round_up(last, 4), cnp.NPY_DOUBLE)

    cpdef cnp.ndarray finish(self):
        """Return the sums, with up to three rows and columns to spare."""
        if self.earlier is not None:
            self.recent += self.earlier
        return self.recent


cpdef add_products(Band band, block):
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(band.recent), pitch = band.recent.shape[1], work = 0
    cdef Panel panel = band.panel
    panel.needed = max(band.last, panel.origin + 1)
    panel.read(block)
    if band.earlier is None and panel.reader.rows > (CARRY - band.panels) * panel.height:
        band.earlier = new_matrix(band.recent.shape[0], pitch, cnp.NPY_DOUBLE)
    cdef double* recent = <double*>band.recent.data
    cdef double* earlier = NULL if band.earlier is None else <double*>band.earlier.data
    with nogil:
        while panel.advance():
            for i in range(size if band.panels and band.panels % CARRY == 0 else 0):
                recent[i], earlier[i] = 0, earlier[i] + recent[i]
            band.panels += 1
            panel.weigh()
            add_panel_products(panel, band.first, band.last, recent, pitch)
            pause(&work, panel.rows * size)
