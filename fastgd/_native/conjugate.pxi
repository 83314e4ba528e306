# The arithmetic of conjugate gradient steps. Every array has one row for each target.

cdef double LEAST_CURVATURE = 1e-15  # of the greatest met; a direction that curves less is rounding


cdef inline vec load_upto(const double* values, Py_ssize_t count) noexcept nogil:
    return load(values) if count >= LANES else load_first(values, count)


cdef inline double inner(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    """Return a @ b, for arrays that have no padding."""
    cdef Py_ssize_t k, i = 0
    cdef vec sums[4]  # so that no addition waits for the last
    for k in range(4):
        sums[k] = splat(0)
    while i + 4 * LANES <= length:
        for k in range(4):
            sums[k] = multiply_add(load(a + i + k * LANES), load(b + i + k * LANES), sums[k])
        i += 4 * LANES
    while i < length:
        sums[0] = multiply_add(load_upto(a + i, length - i), load_upto(b + i, length - i), sums[0])
        i += LANES
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


def inner_product(const double[::1] a, const double[::1] b):
    """BLAS would wake its own threads for this, which then spin beside the next pass."""
    require(a.shape[0] == b.shape[0])
    return inner(&a[0], &b[0], a.shape[0])


def level_runs(double[:, ::1] points, const Py_ssize_t[:, ::1] runs, const double[::1] weights, const double[::1] way):
    """Move each point back along `way` in each run (start, stop), by its inner product with the weights there."""
    cdef Py_ssize_t k, run, start, count
    require(runs.shape[1] == 2 and points.shape[1] == weights.shape[0] == way.shape[0])
    for run in range(runs.shape[0]):
        start, count = runs[run, 0], runs[run, 1] - runs[run, 0]
        require(0 <= start < start + count <= points.shape[1])
        for k in range(points.shape[0]):
            add_scaled(&points[k, start], -inner(&points[k, start], &weights[start], count), &way[start], count)


@cython.final
cdef class Conjugate:
    """Moves `point` in place, until each gradient, times any `metric`, has shrunk by its `tolerance`.

    Each gradient is made orthogonal to the first `memory` of them, as it would be without rounding.
    """

    cdef readonly cnp.ndarray direction, gradient
    cdef double[:, ::1] point, slope, heading  # the last two are the memory of `gradient` and `direction`
    cdef double[:, :, ::1] seen
    cdef const double[::1] metric
    cdef double[::1] squares, steepest, goal, measured
    cdef cnp.uint8_t[::1] unfinished
    cdef Py_ssize_t size, remembered

    def __init__(
        self, double[:, ::1] point, cnp.ndarray slope, const double[::1] tolerance, const double[::1] metric,
        Py_ssize_t memory
    ):
        cdef Py_ssize_t k, targets = point.shape[0], size = point.shape[1]
        self.gradient, self.direction = slope.copy(), -slope.copy()
        self.point, self.slope, self.heading = point, self.gradient, self.direction
        self.metric, self.size = metric, size
        require(self.slope.shape[0] == tolerance.shape[0] == targets and self.slope.shape[1] == size)
        require(metric is None or metric.shape[0] == size)
        self.seen = new_matrix(targets * memory, size, cnp.NPY_DOUBLE).reshape(targets, memory, size)
        self.squares, self.steepest, self.goal = new_matrix(3, targets, cnp.NPY_DOUBLE)
        self.measured, self.unfinished = new_vector(size, cnp.NPY_DOUBLE), new_vector(targets, cnp.NPY_UINT8)
        for k in range(targets):
            self.squares[k] = inner(&self.slope[k, 0], &self.slope[k, 0], size)
            self.goal[k] = tolerance[k] ** 2 * self.squares_in_metric(k)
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
        cdef Py_ssize_t k
        cdef double curvature, length, change = 0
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
                    moved = True
                else:
                    self.turn(k, 0)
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
        self.unfinished[k] = self.squares_in_metric(k) > self.goal[k]
        self.turn(k, self.squares[k] / previous)

    cdef void turn(self, Py_ssize_t k, double share) noexcept nogil:
        """Head downhill, plus a share of the last direction."""
        cdef Py_ssize_t j
        cdef double* heading = &self.heading[k, 0]
        cdef const double* slope = &self.slope[k, 0]
        for j in range(self.size):
            heading[j] = share * heading[j] - slope[j]

    cdef double squares_in_metric(self, Py_ssize_t k) noexcept nogil:
        if self.metric is None:
            return self.squares[k]
        cdef Py_ssize_t j
        cdef double* measured = &self.measured[0]
        cdef const double* slope = &self.slope[k, 0]
        cdef const double* metric = &self.metric[0]
        for j in range(self.size):
            measured[j] = slope[j] * metric[j]
        return inner(measured, measured, self.size)
