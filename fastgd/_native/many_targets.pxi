# Predictions for many targets, as a product of two matrices. One target at a time would read X again for each, and
# scatter its writes.

import numpy as np

cpdef enum:
    PRODUCT_ROWS = 64  # at most, that meet a part of a strip while it is in the first cache

cdef enum:
    PACKED_SLOPES = 1_048_576  # at a time: more would read X less often, but leave the cache and keep Ctrl-C waiting


cdef cnp.ndarray negated_strips(const double[:, ::1] theta, Py_ssize_t slopes):
    """Return the intercepts above -slopes.T, as the strips of strips.pxi."""
    cdef Py_ssize_t j, k, left, size = theta.shape[1]
    strips = new_vector(round_up(theta.shape[0], STRIP) * (1 + slopes), cnp.NPY_DOUBLE)
    cdef double* out = <double*>strips.data
    for left in range(0, theta.shape[0], STRIP):
        for j in range(1 + slopes - size, 1 + slopes):
            if j % 65_536 == 1:
                PyErr_CheckSignals()
            for k in range(min(<Py_ssize_t>STRIP, theta.shape[0] - left)):
                out[left * (1 + slopes) + j * STRIP + k] = theta[left + k, j + size - 1 - slopes] * (-1 if j else 1)
    return strips


cdef double predict_window(
    const Lines* X, const double* strip, Py_ssize_t targets, cython.floating* out, Py_ssize_t pitch
) noexcept nogil:
    """Write the window's rows of `out`, and return a sum that is not finite if one of them is not.

    Rows are taken in fours. The last four reach back before the window if need be, never past its end.
    """
    cdef Py_ssize_t i, k, left = 0, padded = round_up(X.rows, 4)
    cdef Py_ssize_t down = X.stride // 8 if X.by_rows else 1, across = 1 if X.by_rows else X.stride // 8
    cdef const double* values = <const double*>line_start(X, 0)
    cdef double tiles[PRODUCT_ROWS * STRIP]
    cdef double squares = 0
    while left < targets:
        for i in range(padded):
            memcpy(tiles + i * STRIP, strip, STRIP * sizeof(double))
        k = 0
        while k < X.columns:
            for i in range(0, padded, 4):
                if X.copied_from:
                    look_ahead(X.copied_from, 1)
                update_tile(
                    splat(0), TILE_ROWS, -1, tiles + i * STRIP, STRIP, values + min(i, X.rows - 4) * down + k * across,
                    across, strip + (1 + k) * STRIP, min(<Py_ssize_t>DEPTH, X.columns - k), NULL, down
                )
            k += DEPTH
        squares += inner(tiles, tiles, padded * STRIP)
        for i in range(X.rows):
            k = i if i < padded - 4 else i + padded - X.rows
            write_column(tiles + k * STRIP, min(<Py_ssize_t>STRIP, targets - left), out + i * pitch + left, 1)
        left, strip = left + STRIP, strip + (1 + X.columns) * STRIP
    return squares


@cython.final
@cython.no_gc
cdef class Predictor(Hand):
    cdef Panel panel
    cdef cnp.ndarray strips  # of so many `targets`, from the `first` on
    cdef Py_ssize_t first, targets, pitch
    cdef bint single
    cdef void* out
    cdef double squares

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef const Lines* X = &self.panel.lines
        cdef const double* strips = <double*>self.strips.data
        cdef Py_ssize_t place
        self.panel.seek(start, stop)
        while self.panel.advance():
            place = self.panel.start * self.pitch + self.first
            if self.single:
                self.squares += predict_window(X, strips, self.targets, <float*>self.out + place, self.pitch)
            else:
                self.squares += predict_window(X, strips, self.targets, <double*>self.out + place, self.pitch)
        return 0


def predict_many(make_panel, tuple block, const double[:, ::1] theta, cnp.ndarray out, n_jobs):
    """Do as `run_pass` does for predictions, with X in float64 or in the panel, and return one sum for all targets."""
    cdef Panel panel = make_panel()
    cdef Py_ssize_t first, slopes = panel.read_lines(block), targets = theta.shape[0]
    cdef Py_ssize_t group = min(round_up(PACKED_SLOPES // slopes + 1, STRIP), targets)
    cdef double row_cost = (slopes + 4) * (1 + group) / (6.0 if LANES > 2 else 2.0)
    cdef Cut cut = cut_rows(panel.reader.rows, row_cost, slopes * group / 8.0, 8, n_jobs)
    cdef Predictor hand
    require(0 <= theta.shape[1] - slopes <= 1 and (panel.variables or cut.rows >= 4))
    require(panel.height <= PRODUCT_ROWS and not (panel.lines.single or panel.lines.apart))
    hands = [Predictor.__new__(Predictor) for _ in range(cut.threads)]
    for hand in hands:
        if hand is not hands[0]:
            panel = make_panel()
            panel.read_lines(block)
        hand.panel, hand.pitch, hand.single = panel, targets, is_single(out)
        hand.out = vector_data(out, cnp.NPY_FLOAT if hand.single else cnp.NPY_DOUBLE, cut.rows * targets)
    for first in range(0, targets, group):
        strips = negated_strips(theta[first:first + group], slopes)
        for hand in hands:
            hand.strips, hand.first, hand.targets = strips, first, min(group, targets - first)
        share_rows(hands, &cut)
    return np.array([[sum([hand.squares for hand in hands])]])
