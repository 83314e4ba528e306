# A descent of a few steps on a small X, which would be over before Python had set up a walk.

cdef enum:
    FEW_STEPS = 5  # with more, the setting up no longer shows beside the reference's steps
    TRIAL_STEPS = 16  # that may be taken in vain, before it shows that the descent is a long one
    TRIAL_VALUES = 65_536  # that those may read
    PASS_VALUES = 1000  # that could be read in the time that it takes to begin a pass

cdef double FASTEST_FALL = 1e5  # of J's change in a few steps, as far as it is worth hoping


@cython.final
@cython.no_gc
cdef class BriefWalk:
    """How a descent ended. All but the last are as in `Walk`."""

    cdef readonly object point, slope, steps, loss, sure_gain, stopped

    def __cinit__(self, point, slope, steps, loss, sure_gain, stopped):
        self.point, self.slope, self.steps, self.loss = point, slope, steps, loss
        self.sure_gain, self.stopped = sure_gain, stopped


def short_descent(X, y, options, double J, cnp.ndarray slope):
    """Return a `BriefWalk` or None, given J and its slope at the start. A move, even of one coordinate, reads X."""
    cdef cnp.ndarray point = cnp.PyArray_NewCopy(options.initial_theta, cnp.NPY_CORDER)
    cdef cnp.ndarray flat = cnp.PyArray_Ravel(point, cnp.NPY_CORDER), room = cnp.PyArray_NewCopy(point, cnp.NPY_CORDER)
    cdef Py_ssize_t j, first, steps = 0, p = point.shape[1], count = 1 if options.method == "coordinate" else p
    cdef Py_ssize_t trial = min(TRIAL_VALUES // (p // count * (len(X) * p + PASS_VALUES)), TRIAL_STEPS)
    cdef double eta = options.eta, epsilon = options.epsilon, n_iters = options.n_iters
    cdef double* theta = <double*>point.data
    cdef double* move = <double*>room.data
    cdef double before = 0, after = 0, change = -INFINITY
    vector_data(slope, cnp.NPY_DOUBLE, p)
    while steps < n_iters and not fabs(change) < epsilon:
        change = eta * inner(<double*>slope.data, <double*>slope.data, p)  # about that of the next step
        is_near_end = count == p and steps < FEW_STEPS and (n_iters <= FEW_STEPS or change < FASTEST_FALL * epsilon)
        if not (steps < trial or is_near_end):
            return None
        change, steps = 0, steps + 1
        for first in range(p // count):  # only 0, if all move at once
            for j in range(first, first + count):
                move[j] = (theta[j] - eta * (<double*>slope.data)[j]) - theta[j]  # as it is after rounding
                theta[j] += move[j]
            before = inner(<double*>slope.data + first, move + first, count)
            if (measured := short_pass(flat, X, y, 0.0, LOSS_AND_GRADIENT)) is None:
                return None
            J, slope = measured
            after = inner(<double*>slope.data + first, move + first, count)
            change += (before + after) / 2
        if not (change <= 0 or change < epsilon):
            return None
    is_curved = after - before > 1e-3 * fabs(before)  # by more than the slopes' rounding could account for
    gain = min(after / (after - before) * after / 2, J) if is_curved else 0.0
    memcpy(room.data, slope.data, p * sizeof(double))  # which has the point's shape
    return BriefWalk(point, room, steps, J, gain, fabs(change) < epsilon)


def newtons_gain(cnp.ndarray products, cnp.ndarray slope, double least_pivot, n_jobs):
    """Return `Cholesky.gain` from products that begin with those of [1, X], or infinity if some underflowed."""
    cdef Py_ssize_t j, width = len(products), size = 1 + cnp.PyArray_SIZE(slope)
    cdef const wide* sums = <wide*>vector_data(products, cnp.NPY_CDOUBLE, width * width)
    cdef Cholesky factor = Cholesky.__new__(Cholesky)
    factor.prepare(borrow(products, SOME_PAIRS), size, least_pivot, (0,))
    for j in range(1, size):
        if not sums[j * width + j].high > 1e-290:
            return INFINITY
    factor.complete(n_jobs)
    return factor.gain(slope)
