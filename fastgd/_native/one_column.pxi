# The normal equation of one column, which is a ratio of two sums. Copying it into a panel would take most of the time.

cdef double LEAST_SIGNAL = 1e-3  # of y's norm, in the fit or in y's spread: rounding is then under 1e-11 of either


cdef inline void add_pairs(vec x, vec y, vec* sums) noexcept nogil:
    sums[0], sums[1] = multiply_add(x, x, sums[0]), multiply_add(x, y, sums[1])
    sums[2], sums[3] = multiply_add(y, y, sums[2]), sums[3] + y


cdef void add_column(const cython.floating* x, const cython.floating* y, Py_ssize_t rows, double* out) noexcept nogil:
    """out += [x @ x, x @ y, y @ y, sum(y)]"""
    cdef vec sums[8]  # two sets, so that no addition waits for the last
    cdef Py_ssize_t i, half = rows // (2 * LANES) * LANES
    for i in range(8):
        sums[i] = splat(0)
    for i in range(half // LANES):
        add_pairs(load_lanes(x + i * LANES), load_lanes(y + i * LANES), sums)
        add_pairs(load_lanes(x + half + i * LANES), load_lanes(y + half + i * LANES), sums + 4)
    i = 2 * half
    while i < rows:
        add_pairs(load_upto(x + i, rows - i), load_upto(y + i, rows - i), sums)
        i += LANES
    add_totals(out, sums)
    add_totals(out, sums + 4)


@cython.final
cdef class ColumnPass(Pass):
    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef double* sums = self.sums + task * self.pitch
        while start < stop:
            if self.X.single:
                add_column(<float*>self.X.top + start, <float*>self.y + start, min(2 * WINDOW_ROWS, stop - start), sums)
            else:
                add_column(<double*>self.X.top + start, self.y + start, min(2 * WINDOW_ROWS, stop - start), sums)
            start += 2 * WINDOW_ROWS
        return 0


def solve_one_column(X, y):
    """Return theta, or None unless X and y are long, contiguous columns of one dtype, and float64 sums serve."""
    cdef ColumnPass hand = ColumnPass.__new__(ColumnPass)
    cdef Lines target
    if not (find_lines(X, &hand.X) and find_lines(y, &target) and hand.X.single == target.single):
        return None
    require(hand.X.columns == target.columns == 1 and hand.X.rows == target.rows)
    if target.rows <= POLISHED_ROWS:
        return None
    hand.y, hand.targets = <const double*>target.top, 1
    cdef Cut cut = cut_rows(target.rows, 1, 0, 8, None)
    cdef double xx, xy, yy, y_total
    xx, xy, yy, y_total = share_pass([hand] * cut.threads, &cut, 4)[0, :4].tolist()
    if not (1e-120 < xx < 1e120 and 1e-120 < yy < 1e120):
        return None
    if max(xy * xy / xx, variation(y_total, yy, target.rows, -1)) < LEAST_SIGNAL * LEAST_SIGNAL * yy:
        return None
    cdef cnp.ndarray theta = new_vector(1, cnp.NPY_DOUBLE)
    (<double*>theta.data)[0] = xy / xx
    return theta
