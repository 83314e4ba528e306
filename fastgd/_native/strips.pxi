# An upper triangle, stored as strips of STRIP columns. Each strip is one run of memory, a row after a row, down to the
# diagonal. A block is STRIP rows of a strip. Wide products and many predictions use the same tile.

cdef enum:
    STRIP = TILE_ROWS * LANES  # four rows of it fill the registers; a multiple of 4
    DEPTH = 128 - 64 * (STRIP > 16)  # rows that a tile sums at a time, so that two strips' stay in the first cache


cdef inline Py_ssize_t strip_start(Py_ssize_t left) noexcept nogil:
    """Return how many values are stored before the strip whose first column is `left`."""
    return left * (left + STRIP) // 2


cdef inline Py_ssize_t triangle_size(Py_ssize_t width) noexcept nogil:
    """Return how many values are stored in all. The last strip ends with the last four rows that are in use."""
    return strip_start((width - 1) // STRIP * STRIP) + round_up(width, 4) * STRIP


cdef inline void subtract_products(double* out, const double* a, const double* b, Py_ssize_t depth) noexcept nogil:
    """out[:4] -= a[:depth, :4].T @ b[:depth], where all three lie in strips."""
    update_tile(splat(0), TILE_ROWS, -1, out, STRIP, a, STRIP, b, depth, NULL, 1)


cdef inline inlined update_tile(
    any_vec zero, const int vectors, const int sign, double* out, Py_ssize_t out_pitch, const double* a,
    Py_ssize_t pitch, const double* b, Py_ssize_t depth, const double* ahead, Py_ssize_t step
) noexcept nogil:
    """out[:4] += sign * a[:depth, :4].T @ b[:depth], for the first few vectors of b, which is a strip.

    The rows of a are `pitch` apart, and its columns `step`. Only a tile that adds asks for a span: the others find
    their operands in the cache. The type of `zero` is that of the arithmetic.
    """
    cdef any_vec sums[4][TILE_ROWS]
    cdef any_vec right[TILE_ROWS]
    cdef any_vec left, old
    cdef Py_ssize_t k
    cdef int r, c
    for r in range(4):
        for c in range(vectors):
            sums[r][c] = zero
    for k in range(depth):
        if sign > 0:
            ask(ahead, k)
        for c in range(vectors):
            right[c] = <any_vec>load(b + k * STRIP + c * LANES)
        for r in range(4):
            left = <any_vec>splat(a[k * pitch + r * step])
            for c in range(vectors):
                if any_vec is vec:
                    sums[r][c] = multiply_add(left, right[c], sums[r][c])
                else:
                    sums[r][c] = multiply_add_singles(left, right[c], sums[r][c])
    for r in range(4):
        for c in range(vectors):
            old = <any_vec>load(out + r * out_pitch + c * LANES)
            store(out + r * out_pitch + c * LANES, <vec>(old + sums[r][c] if sign > 0 else old - sums[r][c]))


cdef inline void scale_past(int diagonal, double* row, double factor) noexcept nogil:
    """Scale a strip's row to the right of the diagonal, and zero the rest."""
    cdef int j
    for j in range(STRIP):
        row[j] = row[j] * factor if j > diagonal else 0


cdef void substitute(const double* strips, const double* inverse, Py_ssize_t size, double* x) noexcept nogil:
    """Replace x with inverse(U.T @ U) @ x, for the first `size` columns of U. x is padded to whole strips.

    The strips hold zeros for U's diagonal, and `inverse` its inverse. Where that is zero, so is the result.
    """
    cdef Py_ssize_t j, k, left = 0
    cdef double rest
    cdef const double* strip
    cdef double part[STRIP]  # of x; a copy, which no store to x can change, so it stays in the registers
    while left < size:
        strip = strips + strip_start(left)
        memcpy(part, x + left, sizeof(part))
        for k in range(left):
            add_scaled(part, -x[k], strip + k * STRIP, STRIP)
        memcpy(x + left, part, sizeof(part))
        for k in range(left, min(left + STRIP, size)):
            rest = x[k]  # one at a time, since a vector would wait on each store to x
            for j in range(left, k):
                rest -= strip[j * STRIP + k - left] * x[j]
            x[k] = rest * inverse[k]
        left += STRIP
    for k in range(size, left):
        x[k] = 0
    while left:
        left -= STRIP
        strip = strips + strip_start(left)
        for k in range(min(left + STRIP, size) - 1, left - 1, -1):
            rest = x[k]
            for j in range(min(left + STRIP, size) - 1, k, -1):
                rest -= strip[k * STRIP + j - left] * x[j]
            x[k] = rest * inverse[k]
        memcpy(part, x + left, sizeof(part))
        for k in range(left):
            x[k] -= dot(strip + k * STRIP, part, STRIP)
