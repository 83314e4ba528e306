# The products of many columns, packed in strips. Each lane of a tile holds a sum of its own, so unlike those of
# tiles.pxi it ends with no adding across lanes. That repays the packing once there are enough columns.


cdef void add_strip_products(
    Strips strips, Py_ssize_t rows, Py_ssize_t top, Py_ssize_t bottom, double* out, Py_ssize_t out_pitch, Ahead* ahead
) noexcept nogil:
    """Add rows `top` to `bottom` of the lower triangle, and a little above it. `out` is row `top`.

    Those columns should fit the second cache. A tile's depth of each strip stays in the first while they pass.
    """
    if strips.is_rough:
        add_strip_tiles(<singles>splat(0), strips, rows, top, bottom, out, out_pitch, ahead)
    else:
        add_strip_tiles(splat(0), strips, rows, top, bottom, out, out_pitch, ahead)


cdef void add_strip_tiles(
    any_vec kind, Strips strips, Py_ssize_t rows, Py_ssize_t top, Py_ssize_t bottom, double* out, Py_ssize_t out_pitch,
    Ahead* ahead
) noexcept nogil:
    cdef any_vec zero = <any_vec>splat(0)
    cdef Py_ssize_t i, row, depth, left = 0
    cdef const double* b
    cdef double* corner
    cdef const double* coming  # the next rows of the strips, which are asked for whenever no span of X is
    cdef const double* span
    while left < bottom:
        row = 0
        while row < rows:
            b, depth = strip_at(strips, row, left), min(<Py_ssize_t>DEPTH, rows - row)
            depth = depth if any_vec is vec else (depth + 1) // 2
            i, coming = max(top, left), b + DEPTH * STRIP
            while i < bottom:
                span = next_span(ahead, 8, coming)
                if span == coming and coming < b + (DEPTH + depth) * STRIP:
                    coming += depth
                corner = out + (i - top) * out_pitch + left
                add_strip_tile(zero, i + 4 - left, corner, out_pitch, strip_at(strips, row, i), b, depth, span)
                i += 4
            row += DEPTH
        left += STRIP


cdef inline inlined add_strip_tile(
    any_vec zero, Py_ssize_t width, double* out, Py_ssize_t out_pitch, const double* a, const double* b,
    Py_ssize_t depth, const double* ahead
) noexcept nogil:
    """out[:4, :width] += a[:depth, :4].T @ b[:depth, :width], in whole vectors, and for one strip at most."""
    cdef int r, c
    for r in range(4):
        for c in range(STRIP // 8 + 1):
            prefetch(out + r * out_pitch + 8 * c)
    if width > STRIP - LANES:  # the count is a constant in each call, so the sums stay in registers
        update_tile(zero, TILE_ROWS, 1, out, out_pitch, a, STRIP, b, depth, ahead, 1)
    elif width <= LANES:
        update_tile(zero, 1, 1, out, out_pitch, a, STRIP, b, depth, ahead, 1)
    elif width <= 2 * LANES:
        update_tile(zero, 2, 1, out, out_pitch, a, STRIP, b, depth, ahead, 1)
    elif TILE_ROWS > 3:
        update_tile(zero, 3, 1, out, out_pitch, a, STRIP, b, depth, ahead, 1)
