# A curve in one variable needs only the sums of x's powers, and of those times y. They fit the registers, so its terms
# are never written out.

cdef enum:
    HIGHEST_CURVE = 8  # degree; a higher one has more sums than registers


cdef inline bint is_plain_curve(Panel panel) noexcept nogil:
    return panel.variables == panel.targets == 1 and panel.terms <= HIGHEST_CURVE and not panel.weighted


cdef inline inlined sum_powers(const int degree, Panel panel, double* alone, double* with_y) noexcept nogil:
    """alone[k] += sum(x ** (k + 1)) up to twice the degree; with_y += y @ [y, 1, x, ...] up to the degree."""
    cdef vec sums[2 * HIGHEST_CURVE]
    cdef vec products[HIGHEST_CURVE + 4]
    cdef vec x, y, power, previous
    cdef const double* xs = &panel.columns[1, 0]
    cdef const double* ys = &panel.columns[panel.target(0), 0]
    cdef const double* first = next_span(&panel.ahead, 2 * degree, xs)
    cdef const double* second = next_span(&panel.ahead, 2 * degree, ys)
    cdef Py_ssize_t i = 0, rows = panel.padded
    cdef int k
    for k in range(HIGHEST_CURVE):
        sums[2 * k] = sums[2 * k + 1] = products[k] = products[k + 4] = splat(0)
    while i < rows:
        ask(first, i)
        ask(second, i)
        x, y = load_once(xs + i), load_once(ys + i)
        products[0], products[1], power, previous = multiply_add(y, y, products[0]), products[1] + y, x, x
        for k in range(1, degree + 1):
            sums[k - 1], products[k + 1] = sums[k - 1] + power, multiply_add(power, y, products[k + 1])
            if 2 * k - 1 > degree:
                sums[2 * k - 2] = multiply_add(power, previous, sums[2 * k - 2])
            if 2 * k > degree:
                sums[2 * k - 1] = multiply_add(power, power, sums[2 * k - 1])
            power, previous = power * x, power
        i += LANES
    for k in range((2 * degree + 3) // 4):
        add_totals(alone + 4 * k, sums + 4 * k)
    for k in range((degree + 5) // 4):
        add_totals(with_y + 4 * k, products + 4 * k)


cdef void add_curve_products(Panel panel, double* out, Py_ssize_t out_pitch) noexcept nogil:
    """Add to the rows of the ones, the last term and y, which are the staircase of monomials.pxi."""
    cdef double alone[1 + 2 * HIGHEST_CURVE]
    cdef double with_y[HIGHEST_CURVE + 4]
    cdef Py_ssize_t k, degree = panel.terms
    memset(alone, 0, sizeof(alone))
    memset(with_y, 0, sizeof(with_y))
    alone[0] = panel.rows
    if degree <= 3:  # the next degree that has a loop serves too
        sum_powers(3, panel, alone + 1, with_y)
    elif degree <= 5:
        sum_powers(5, panel, alone + 1, with_y)
    else:
        sum_powers(HIGHEST_CURVE, panel, alone + 1, with_y)
    for k in range(degree + 1):
        out[k] += alone[k]
        out[degree * out_pitch + k] += alone[degree + k]
        out[(degree + 1) * out_pitch + k] += with_y[1 + k]
    out[(degree + 1) * (out_pitch + 1)] += with_y[0]
