# A curve in one variable needs only the sums of x's powers, and of those times y. They fit the registers, so its terms
# are never written out.

cdef enum:
    HIGHEST_CURVE = 8  # degree; a higher one has more sums than registers


cdef inline bint is_plain_curve(Panel panel) noexcept nogil:
    return panel.variables == panel.targets == 1 and panel.terms <= HIGHEST_CURVE and not panel.weighted


cdef inline inlined add_to_place(vec[4][4] sums, int place, vec a, vec b) noexcept nogil:
    sums[place // 4][place % 4] = multiply_add(a, b, sums[place // 4][place % 4])


cdef inline inlined sum_powers(const int degree, Panel panel, double* alone, double* with_y) noexcept nogil:
    """alone[k] += sum(x ** (k + 1)) up to twice the degree; with_y += y @ [y, 1, x, ...] up to the degree."""
    cdef vec sums[4][4]
    cdef vec products[4][4]
    cdef vec power[1 + HIGHEST_CURVE]
    cdef vec y
    cdef const double* xs = &panel.columns[1, 0]
    cdef const double* ys = &panel.columns[panel.target(0), 0]
    cdef const double* first = next_span(&panel.ahead, 2 * degree, xs)
    cdef const double* second = next_span(&panel.ahead, 2 * degree, ys)
    cdef Py_ssize_t i = 0, rows = panel.padded
    cdef int k, m
    for k in range(4):
        for m in range(4):
            sums[k][m] = products[k][m] = splat(0)
    while i < rows:
        ask(first, i)
        ask(second, i)
        power[1], y = load_once(xs + i), load_once(ys + i)
        add_to_place(products, 0, y, y)
        products[0][1] += y
        for k in range(1, degree + 1):
            if k > 1:
                power[k] = power[k // 2] * power[k - k // 2]  # by halves, since each product waits for its factors
            sums[(k - 1) // 4][(k - 1) % 4] += power[k]
            add_to_place(products, k + 1, power[k], y)
            if 2 * k - 1 > degree:
                add_to_place(sums, 2 * k - 2, power[k], power[k - 1])
            if 2 * k > degree:
                add_to_place(sums, 2 * k - 1, power[k], power[k])
        i += LANES
    add_rows_of_totals(alone, 4, (2 * degree + 3) // 4, [0, 1, 2, 3], sums, False)
    add_rows_of_totals(with_y, 4, (degree + 5) // 4, [0, 1, 2, 3], products, False)


cdef void add_curve_products(Panel panel, double* out, Py_ssize_t out_pitch) noexcept nogil:
    """Add to the rows of the ones, the last term and y, which are the staircase of monomials.pxi."""
    cdef double alone[1 + 2 * HIGHEST_CURVE]
    cdef double with_y[HIGHEST_CURVE + 4]
    cdef Py_ssize_t k, degree = panel.terms
    memset(alone + 1, 0, 2 * HIGHEST_CURVE * sizeof(double))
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
