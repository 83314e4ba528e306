# An upper triangle, stored as strips of STRIP columns. Each strip is one run of memory, a row after a row, down to the
# diagonal. A block is STRIP rows of a strip. Wide products and many predictions use the same tile.

cdef enum:
    STRIP = TILE_ROWS * LANES  # four rows of it fill the registers; a multiple of 4
    DEPTH = 128 - 64 * (STRIP > 16)  # rows that a tile sums at a time, so that two strips' stay in the first cache

cdef double[2 * STRIP] ZEROS_THEN_ONES = [j >= STRIP for j in range(2 * STRIP)]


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


cdef inline void subtract_multiple(double* row, double factor, const double* other) noexcept nogil:
    """row -= factor * other, for two rows of strips. The compiler would leave `add_scaled` scalar at this length."""
    cdef int c
    for c in range(TILE_ROWS):
        store(row + c * LANES, multiply_add(splat(-factor), load(other + c * LANES), load(row + c * LANES)))


cdef inline void scale_past(Py_ssize_t diagonal, double* row, double factor) noexcept nogil:
    """Scale a strip's row to the right of the diagonal, and zero the rest."""
    cdef const double* is_past = ZEROS_THEN_ONES + STRIP - max(diagonal + 1, 0)
    cdef int c
    for c in range(TILE_ROWS):
        store(row + c * LANES, load(row + c * LANES) * (splat(factor) * load(is_past + c * LANES)))


cdef void substitute(const double* strips, const double* inverse, Py_ssize_t size, double* x) noexcept nogil:
    """Replace x with inverse(U.T @ U) @ x, for the first `size` columns of U. x is padded to whole strips.

    The strips hold zeros for U's diagonal, and `inverse` its inverse. Where that is zero, so is the result.
    """
    cdef Py_ssize_t k, left = 0
    while left < size:
        substitute_down(strips + strip_start(left), inverse, left, min(left + STRIP, size), x)
        left += STRIP
    for k in range(size, left):
        x[k] = 0
    while left:
        left -= STRIP
        substitute_up(strips + strip_start(left), inverse, left, min(left + STRIP, size), x)


cdef inline void substitute_down(
    const double* strip, const double* inverse, Py_ssize_t left, Py_ssize_t right, double* x
) noexcept nogil:
    """Solve for one strip's part of x by U.T, four entries at a time."""
    cdef Py_ssize_t c, k = 0
    cdef const double* u
    cdef vec part[TILE_ROWS]
    cdef double rest[STRIP]
    cdef double x0, x1, x2, x3
    for c in range(TILE_ROWS):
        part[c] = load(x + left + c * LANES)
    while k < right:
        if k >= left:
            for c in range(TILE_ROWS):
                store(rest + c * LANES, part[c])
            c, u = k - left, strip + k * STRIP + k - left
            x0 = rest[c] * inverse[k]
            x1 = (rest[c + 1] - x0 * u[1]) * inverse[k + 1]
            x2 = (rest[c + 2] - x0 * u[2] - x1 * u[STRIP + 2]) * inverse[k + 2]
            x3 = (rest[c + 3] - x0 * u[3] - x1 * u[STRIP + 3] - x2 * u[2 * STRIP + 3]) * inverse[k + 3]
            store_quad(x + k, quad_of(x0, x1, x2, x3))
        for c in range(TILE_ROWS):
            u = strip + k * STRIP + c * LANES
            part[c] -= multiply_add(splat(x[k]), load(u), splat(x[k + 1]) * load(u + STRIP)) + multiply_add(
                splat(x[k + 2]), load(u + 2 * STRIP), splat(x[k + 3]) * load(u + 3 * STRIP)
            )
        k += 4


cdef inline void substitute_up(
    const double* strip, const double* inverse, Py_ssize_t left, Py_ssize_t right, double* x
) noexcept nogil:
    """Solve for one strip's part of x by U, and take that out of all the earlier entries."""
    cdef Py_ssize_t r, c, k = round_up(right, 4)
    cdef const double* u
    cdef double negated[STRIP]  # what is solved so far
    cdef double x0, x1, x2, x3
    cdef vec sums[4]
    memset(negated, 0, sizeof(negated))
    while k:
        k -= 4
        for r in range(4):
            sums[r] = splat(0)
            for c in range(TILE_ROWS):
                sums[r] = multiply_add(load(strip + (k + r) * STRIP + c * LANES), load(negated + c * LANES), sums[r])
        add_totals(x + k, sums)
        if k >= left:
            u = strip + k * STRIP + k - left
            x3 = x[k + 3] * inverse[k + 3]
            x2 = (x[k + 2] - x3 * u[2 * STRIP + 3]) * inverse[k + 2]
            x1 = (x[k + 1] - x3 * u[STRIP + 3] - x2 * u[STRIP + 2]) * inverse[k + 1]
            x0 = (x[k] - x3 * u[3] - x2 * u[2] - x1 * u[1]) * inverse[k]
            store_quad(x + k, quad_of(x0, x1, x2, x3))
            store_quad(negated + k - left, -quad_of(x0, x1, x2, x3))
