# The moments pass in float64: the product of every pair of a panel's columns, a register tile at a time.

cdef enum:
    STRIPE = 12  # columns that stay in the first cache while the others stream past; a multiple of 4 and of TILE_ROWS
    SHEET = 192  # columns that stay in the second cache while the stripes pass
    CARRY = 32  # panels in one running sum. Rows that repeat round the same way each time, so long sums drift.


cdef inline void add_tile(
    const int rows, const double* a, const double* b, Py_ssize_t pitch, Py_ssize_t length, double* out,
    Py_ssize_t out_pitch
) noexcept nogil:
    """out[r, c] += a[r] @ b[c], for `rows` rows of a and four of b."""
    cdef vec sums[TILE_ROWS][4]
    cdef vec left[TILE_ROWS]
    cdef vec right
    cdef Py_ssize_t i = 0
    cdef int r, c
    for r in range(rows):
        for c in range(4):
            sums[r][c] = splat(0)
    while i < length:
        for r in range(rows):
            left[r] = load(a + r * pitch + i)
        for c in range(4):
            right = load(b + c * pitch + i)
            for r in range(rows):
                sums[r][c] = multiply_add(left[r], right, sums[r][c])
        i += LANES
    for r in range(rows):
        add_totals(out + r * out_pitch, sums[r])


cdef inline void add_stripe(
    Panel panel, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right, double* out,
    Py_ssize_t out_pitch, Py_ssize_t lines
) noexcept nogil:
    """Add the tiles of rows [top, bottom) and columns [left, right) in the lower triangle. `out` is row `top`."""
    cdef Py_ssize_t i, j = left, pitch = panel.pitch, length = panel.padded
    cdef const double* columns = &panel.columns[0, 0]
    cdef const double* a
    cdef const double* coming = columns + bottom * pitch
    cdef const double* coming_end = columns + min(bottom + STRIPE, panel.needed) * pitch
    cdef bint is_wide = panel.needed > SHEET  # then the next stripe and the sums must come from the third cache
    cdef double* corner
    cdef int r
    while j < min(right, bottom):
        i = top + max(0, j - top) // TILE_ROWS * TILE_ROWS
        while i < bottom:
            look_ahead(&panel.reader, lines)
            a, corner = columns + i * pitch, out + (i - top) * out_pitch + j
            if is_wide and coming < coming_end:
                for r in range(TILE_ROWS):
                    prefetch(coming + 8 * r)
                coming += 8 * TILE_ROWS
            for r in range(TILE_ROWS if is_wide else 0):
                prefetch(corner + r * out_pitch + 8)
            if bottom - i >= TILE_ROWS:  # the row count is a constant in each call, so the sums stay in registers
                add_tile(TILE_ROWS, a, columns + j * pitch, pitch, length, corner, out_pitch)
                i += TILE_ROWS
            elif bottom - i >= 2:
                add_tile(2, a, columns + j * pitch, pitch, length, corner, out_pitch)
                i += 2
            else:
                add_tile(1, a, columns + j * pitch, pitch, length, corner, out_pitch)
                i += 1
        j += 4


cdef void add_panel_products(
    Panel panel, Py_ssize_t first, Py_ssize_t last, double* out, Py_ssize_t out_pitch
) noexcept nogil:
    cdef Py_ssize_t top, bottom, left = 0
    cdef Py_ssize_t tiles = max(1, (last - first) * (last + first) // (8 * TILE_ROWS))
    cdef Py_ssize_t lines = panel.height * last // (8 * tiles) + 1
    while left < last:
        top = first
        while top < last:
            bottom = min(top + STRIPE, last)
            add_stripe(panel, top, bottom, left, left + SHEET, out + (top - first) * out_pitch, out_pitch, lines)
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
    cdef cnp.ndarray recent, earlier  # the columns of both are rounded up to a multiple of four

    def __cinit__(self, Panel panel, Py_ssize_t first, Py_ssize_t last):
        require(0 <= first < last <= panel.width)
        self.panel, self.first, self.last = panel, first, last
        self.recent = new_matrix(last - first, round_up(last, 4), cnp.NPY_DOUBLE)

    cpdef add(self, block):
        cdef Py_ssize_t i, size = cnp.PyArray_SIZE(self.recent), pitch = self.recent.shape[1], work = 0
        cdef Panel panel = self.panel
        panel.needed = max(self.last, panel.origin + 1)
        panel.read(block)
        if self.earlier is None and panel.reader.rows > (CARRY - self.panels) * panel.height:
            self.earlier = new_matrix(self.last - self.first, pitch, cnp.NPY_DOUBLE)
        cdef double* recent = <double*>self.recent.data
        cdef double* earlier = NULL if self.earlier is None else <double*>self.earlier.data
        with nogil:
            while panel.advance():
                for i in range(size if self.panels and self.panels % CARRY == 0 else 0):
                    recent[i], earlier[i] = 0, earlier[i] + recent[i]
                self.panels += 1
                panel.weigh()
                add_panel_products(panel, self.first, self.last, recent, pitch)
                pause(&work, panel.rows * size)

    cpdef cnp.ndarray finish(self):
        """Return the sums, with up to three columns to spare."""
        if self.earlier is not None:
            self.recent += self.earlier
        return self.recent
