# The products of many columns, packed in strips. Each lane of a tile holds a sum of its own, so unlike those of
# tiles.pxi it ends with no adding across lanes. That repays the packing once there are enough columns.

cdef enum:
    TILE_DEPTH = 128 - 64 * (DEPTH < 128)  # rows that a tile sums in its registers: a power of two, within DEPTH


cdef void add_strip_products(
    Strips strips, Py_ssize_t rows, Py_ssize_t top, Py_ssize_t bottom, double* out, Py_ssize_t out_pitch, Ahead* ahead
) noexcept nogil:
    """Add rows `top` to `bottom` of the lower triangle, and a little above it. `out` is row `top`.

    Those columns should fit the second cache. A tile's depth of each strip stays in the first while they pass.
    """
    cdef Py_ssize_t i, row, depth, left = 0
    cdef const double* b
    cdef double* corner
    cdef const double* coming  # the next rows of the strips, which are asked for whenever no span of X is
    cdef const double* span
    while left < bottom:
        row = 0
        while row < rows:
            b, depth = strip_at(strips, row, left), min(<Py_ssize_t>TILE_DEPTH, rows - row)
            i, coming = max(top, left), b + depth * STRIP
            while i < bottom:
                span = next_span(ahead, 8, coming)
                if span == coming and coming < b + 2 * depth * STRIP:
                    coming += depth
                corner = out + (i - top) * out_pitch + left
                add_strip_tile(i + 4 - left, corner, out_pitch, strip_at(strips, row, i), b, depth, span)
                i += 4
            row += TILE_DEPTH
        left += STRIP


cdef inline inlined add_strip_tile(
    Py_ssize_t width, double* out, Py_ssize_t out_pitch, const double* a, const double* b, Py_ssize_t depth,
    const double* ahead
) noexcept nogil:
    """out[:4, :width] += a[:depth, :4].T @ b[:depth, :width], in whole vectors, and for one strip at most."""
    cdef int r, c
    for r in range(4):
        for c in range(STRIP // 8 + 1):
            prefetch(out + r * out_pitch + 8 * c)
    if width > STRIP - LANES:  # the count is a constant in each call, so the sums stay in registers
        update_tile(TILE_ROWS, 1, out, out_pitch, a, STRIP, b, depth, ahead)
    elif width <= LANES:
        update_tile(1, 1, out, out_pitch, a, STRIP, b, depth, ahead)
    elif width <= 2 * LANES:
        update_tile(2, 1, out, out_pitch, a, STRIP, b, depth, ahead)
    elif TILE_ROWS > 3:
        update_tile(3, 1, out, out_pitch, a, STRIP, b, depth, ahead)
