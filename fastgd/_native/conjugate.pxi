# The arithmetic of conjugate gradient steps. Every array has one row for each target.

cdef double LEAST_CURVATURE = 1e-15  # of the greatest met; a direction that curves less is rounding


def inner_product(const double[::1] a, const double[::1] b):
    """BLAS would wake its own threads for this, which then spin beside the next pass."""
    require(a.shape[0] == b.shape[0])
    return inner(&a[0], &b[0], a.shape[0])


def scale_and_pull(
    const double[:, :] sums, const double[::1] gains, const double[:, ::1] stiffness, const double[:, ::1] point
):
    """Return sums * gains + stiffness * point, in one sweep. One row of `stiffness` may serve all the targets."""
    cdef Py_ssize_t j, k, size = gains.shape[0], targets = point.shape[0]
    cdef cnp.npy_intp[2] shape = [targets, size]
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double* out = <double*>result.data
    cdef const double* own_sums
    cdef const double* own_stiffness
    require(sums.shape[1] == stiffness.shape[1] == point.shape[1] == size and sums.shape[0] == targets)
    require(stiffness.shape[0] in (1, targets) and (size == 1 or sums.strides[1] == sizeof(double)))
    for k in range(targets):
        PyErr_CheckSignals()
        own_sums, own_stiffness = &sums[k, 0], &stiffness[k % stiffness.shape[0], 0]
        for j in range(size):
            out[k * size + j] = own_sums[j] * gains[j] + own_stiffness[j] * point[k, j]
    return result


def level_runs(double[:, ::1] points, const Py_ssize_t[:, ::1] runs, const double[::1] weights, const double[::1] way):
    """Move the slopes that end each point back along `way`, in each run (start, stop) by their weighted sum there."""
    cdef Py_ssize_t k, run, start, count, first = points.shape[1] - weights.shape[0]
    cdef double* slopes
    require(runs.shape[1] == 2 and first >= 0 and weights.shape[0] == way.shape[0])
    for run in range(runs.shape[0]):
        start, count = runs[run, 0], runs[run, 1] - runs[run, 0]
        require(0 <= start < start + count <= weights.shape[0])
        for k in range(points.shape[0]):
            slopes = &points[k, first + start]
            add_scaled(slopes, -inner(slopes, &weights[start], count), &way[start], count)


@cython.final
cdef class Conjugate:
    """Moves `point` in place, until each gradient, times any `metric`, has shrunk by its `tolerance`.

    Each gradient is made orthogonal to the first `memory` of them, as it would be without rounding.
    """

    cdef readonly cnp.ndarray direction, gradient
    cdef readonly cnp.ndarray gradient_squares  # for each target, times any metric
    cdef readonly cnp.ndarray flattest  # for each target, the least curvature of a direction that it has moved in
    cdef double[:, ::1] point, slope, heading  # the last two are the memory of `gradient` and `direction`
    cdef double[:, :, ::1] seen
    cdef const double[::1] metric
    cdef double[::1] squares, steepest, goal, measured
    cdef cnp.uint8_t[::1] unfinished
    cdef Py_ssize_t size, remembered

    def __init__(
        self, double[:, ::1] point, const double[:, :] slope, const double[::1] tolerance, const double[::1] metric,
        Py_ssize_t memory
    ):
        cdef Py_ssize_t k, targets = point.shape[0], size = point.shape[1]
        self.gradient, self.direction = new_matrix(2 * targets, size, cnp.NPY_DOUBLE).reshape(2, targets, size)
        self.point, self.slope, self.heading = point, self.gradient, self.direction
        self.metric, self.size = metric, size
        require(slope.shape[0] == tolerance.shape[0] == targets and slope.shape[1] == size)
        require(metric is None or metric.shape[0] == size)
        self.seen = new_matrix(targets * memory, size, cnp.NPY_DOUBLE).reshape(targets, memory, size)
        self.gradient_squares, self.squares, self.steepest, self.goal = new_matrix(4, targets, cnp.NPY_DOUBLE)
        self.measured, self.unfinished = new_vector(size, cnp.NPY_DOUBLE), new_vector(targets, cnp.NPY_UINT8)
        self.flattest = new_vector(targets, cnp.NPY_DOUBLE)
        cdef double* flattest = <double*>self.flattest.data
        for k in range(targets):
            PyErr_CheckSignals()
            self.slope[k, :] = slope[k, :]
            self.turn(k, 0)
            flattest[k] = INFINITY
            self.squares[k] = inner(&self.slope[k, 0], &self.slope[k, 0], size)
            self.goal[k] = tolerance[k] ** 2 * self.measure(k)
            self.unfinished[k] = self.squares[k] > 0

    @property
    def done(self):
        cdef Py_ssize_t k
        for k in range(self.unfinished.shape[0]):
            if self.unfinished[k]:
                return False
        return True

    def step(self, const double[:, ::1] bend):
        """Take a step, given `direction` times the Hessian. Return the change in J, or None if no curvature shows."""
        cdef Py_ssize_t k, work = 0
        cdef double curvature, length, change = 0
        cdef double* flattest = <double*>self.flattest.data
        cdef bint moved = False
        require(bend.shape[0] == self.point.shape[0] and bend.shape[1] == self.size)
        with nogil:
            for k in range(bend.shape[0]):
                curvature = inner(&self.heading[k, 0], &bend[k, 0], self.size)
                length = inner(&self.heading[k, 0], &self.heading[k, 0], self.size)
                if length > 0:
                    self.steepest[k] = max(self.steepest[k], curvature / length)
                if self.unfinished[k] and curvature > LEAST_CURVATURE * self.steepest[k] * length:
                    change -= self.squares[k] / curvature * self.squares[k] / 2
                    self.move(k, self.squares[k] / curvature, &bend[k, 0])
                    moved, flattest[k] = True, min(flattest[k], curvature / length)
                else:
                    self.turn(k, 0)
                pause(&work, 4 * WIDE_WORK * self.size)
        self.remembered = min(self.remembered + 1, self.seen.shape[1])
        return change if moved else None

    cdef void move(self, Py_ssize_t k, double distance, const double* bend) noexcept nogil:
        cdef Py_ssize_t i, size = self.size
        cdef double* slope = &self.slope[k, 0]
        cdef double previous = self.squares[k]
        if self.remembered < self.seen.shape[1]:
            add_scaled(&self.seen[k, self.remembered, 0], 1 / sqrt(previous), slope, size)
        add_scaled(&self.point[k, 0], distance, &self.heading[k, 0], size)
        add_scaled(slope, distance, bend, size)
        for i in range(min(self.remembered + 1, self.seen.shape[1])):
            add_scaled(slope, -inner(&self.seen[k, i, 0], slope, size), &self.seen[k, i, 0], size)
        self.squares[k] = inner(slope, slope, size)
        self.unfinished[k] = self.measure(k) > self.goal[k]
        self.turn(k, self.squares[k] / previous)

    cdef void turn(self, Py_ssize_t k, double share) noexcept nogil:
        """Head downhill, plus a share of the last direction."""
        cdef Py_ssize_t j
        cdef double* heading = &self.heading[k, 0]
        cdef const double* slope = &self.slope[k, 0]
        for j in range(self.size):
            heading[j] = share * heading[j] - slope[j]

    cdef double measure(self, Py_ssize_t k) noexcept nogil:
        """Set and return one of `gradient_squares`."""
        cdef Py_ssize_t j
        cdef double squares = self.squares[k]
        cdef double* measured = &self.measured[0]
        cdef const double* slope = &self.slope[k, 0]
        cdef const double* metric
        if self.metric is not None:
            metric = &self.metric[0]
            for j in range(self.size):
                measured[j] = slope[j] * metric[j]
            squares = inner(measured, measured, self.size)
        (<double*>self.gradient_squares.data)[k] = squares
        return squares
