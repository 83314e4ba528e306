# The moments pass in float64: the product of every pair of a panel's columns, a register tile at a time.

cdef enum:
    STRIPE = 12  # columns that stay in the first cache while the others stream past; a multiple of 4 and of TILE_ROWS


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


cdef void add_panel_products(Panel panel, Py_ssize_t first, Py_ssize_t last, double[:, ::1] out) noexcept nogil:
    cdef Py_ssize_t i, j, top = first, bottom, pitch = panel.pitch, out_pitch = out.shape[1]
    cdef Py_ssize_t tiles = max(1, (last - first) * (last + first) // (8 * TILE_ROWS))
    cdef Py_ssize_t lines = panel.height * last // (8 * tiles) + 1
    cdef const double* columns = &panel.columns[0, 0]
    cdef const double* a
    cdef const double* b
    cdef double* corner
    while top < last:
        bottom = min(top + STRIPE, last)
        j = 0
        while j < bottom:
            i = top + max(0, j - top) // TILE_ROWS * TILE_ROWS
            while i < bottom:
                panel.look_ahead(lines)
                a, b, corner = columns + i * pitch, columns + j * pitch, &out[i - first, j]
                if bottom - i >= TILE_ROWS:  # the row count is a constant in each call, so the sums stay in registers
                    add_tile(TILE_ROWS, a, b, pitch, panel.padded, corner, out_pitch)
                    i += TILE_ROWS
                elif bottom - i >= 2:
                    add_tile(2, a, b, pitch, panel.padded, corner, out_pitch)
                    i += 2
                else:
                    add_tile(1, a, b, pitch, panel.padded, corner, out_pitch)
                    i += 1
            j += 4
        top = bottom


def add_products(Panel panel, block, Py_ssize_t first, double[:, ::1] out):
    """Add a block to a band of the lower triangle of the products. `out` starts at row `first`.

    It has the columns up to its last row, rounded up to a multiple of four.
    """
    cdef Py_ssize_t last = first + out.shape[0]
    require(0 <= first and last <= panel.width and out.shape[1] == round_up(last, 4))
    panel.needed = max(last, panel.origin + 1)
    panel.read(block)
    with nogil:
        while panel.advance():
            panel.weigh()
            add_panel_products(panel, first, last, out)
