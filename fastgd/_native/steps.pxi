# Batch and coordinate steps down a quadratic J. A point, a slope and a move each have one row for each target.

from collections import namedtuple

# J after each step, the point after each or None, why they stopped, and how far J is sure to be above its minimum
Burst = namedtuple("Burst", "losses points stop sure_gain")

cpdef enum Stop:
    COUNTED  # all the steps that were asked for are taken
    LEVEL  # J changed by less than epsilon
    FLAT  # the gradient is small enough
    ROSE  # J went up
    FELL  # J fell so far that it must be measured afresh, or rounding would swamp it; or it overflows

cdef double DEEPEST_FALL = 1e-6  # of J; from there on, the sum of the changes has lost six digits


cdef struct Stepper:  # of pointers, since memoryviews take longer to make than a small problem's steps
    Py_ssize_t targets, size
    const double* hessian  # or NULL
    Py_ssize_t hessian_pitch  # from one target's Hessian to the next, so 0 if they share one
    const double* root  # or NULL: a row of `depth` values for each coordinate, whose products are the Hessian
    Py_ssize_t depth
    double* image  # the move times the root
    const double* rates
    double* point
    double* slope
    double* move  # the last one
    double* bend  # the move times the Hessian
    double* before  # the slope before the move
    double* start
    double* start_slope


cdef inline void add_bend(Stepper s, double* out, Py_ssize_t k, Py_ssize_t j, double distance) noexcept nogil:
    """Add what a move along target k's coordinate j does to the slope."""
    add_scaled(out + k * s.size, distance, s.hessian + k * s.hessian_pitch + j * s.size, s.size)


cdef inline void advance(Stepper s, Py_ssize_t i) noexcept nogil:
    s.move[i] = (s.point[i] - s.rates[i] * s.slope[i]) - s.point[i]  # as it is after rounding
    s.point[i] += s.move[i]


cdef inline void coordinate_step(Stepper s) noexcept nogil:
    cdef Py_ssize_t j, k
    for k in range(s.targets):
        for j in range(s.size):
            advance(s, k * s.size + j)
            add_bend(s, s.slope, k, j, s.move[k * s.size + j])


cdef inline void coordinate_step_by_root(Stepper s) noexcept nogil:
    """The same for one target, in O(size * depth)."""
    cdef Py_ssize_t j
    for j in range(s.depth):
        s.image[j] = 0
    for j in range(s.size):
        s.slope[j] += inner(s.root + j * s.depth, s.image, s.depth)
        advance(s, j)
        add_scaled(s.image, s.move[j], s.root + j * s.depth, s.depth)
    for j in range(s.size):
        s.bend[j] = inner(s.root + j * s.depth, s.image, s.depth)
        s.slope[j] = s.before[j] + s.bend[j]


cdef inline void batch_step(Stepper s) noexcept nogil:
    """Without a Hessian, the slope is left to the caller. With one, it is found from the start: no errors pile up."""
    cdef Py_ssize_t j, k
    for j in range(s.targets * s.size):
        advance(s, j)
    for k in range(s.targets if s.hessian else 0):
        for j in range(k * s.size, (k + 1) * s.size):
            s.slope[j] = s.start_slope[j]
        for j in range(s.size):
            add_bend(s, s.slope, k, j, s.point[k * s.size + j] - s.start[k * s.size + j])


cdef inline double change_in_loss(Stepper s) noexcept nogil:
    """The mean slope times the move is exact for a quadratic, and does not cancel as a difference of two J would."""
    cdef Py_ssize_t i
    cdef double change = 0
    for i in range(s.targets * s.size):
        change += (s.before[i] + s.slope[i]) * s.move[i] / 2
        s.before[i] = s.slope[i]
    return change


cdef double sure_gain(Stepper s) noexcept nogil:
    """Return how far J falls to its lowest point on the line of the last move."""
    cdef Py_ssize_t j, k, length = s.targets * s.size
    for k in range(s.targets if s.hessian else 0):
        for j in range(s.size):
            add_bend(s, s.bend, k, j, s.move[k * s.size + j])
    cdef double along = inner(s.slope, s.move, length), curvature = inner(s.bend, s.move, length)
    return along / curvature * along / 2 if curvature > 0 else 0


cdef Stepper stepper_for(curvature, point, slope, rates, cnp.ndarray move, list room) except *:
    """The stepper's own memory is put in the empty list `room`, which keeps it alive."""
    cdef Py_ssize_t length = cnp.PyArray_SIZE(move), hessians
    cdef Stepper s
    require(cnp.PyArray_ISWRITEABLE(point) and cnp.PyArray_ISWRITEABLE(slope))
    s.targets, s.size, s.move = move.shape[0], move.shape[1], <double*>move.data
    s.hessian, s.hessian_pitch, s.root, s.depth = NULL, 0, NULL, 0
    s.point = <double*>vector_data(point, cnp.NPY_DOUBLE, length)
    s.slope = <double*>vector_data(slope, cnp.NPY_DOUBLE, length)
    s.rates = <double*>vector_data(rates, cnp.NPY_DOUBLE, length)
    if not callable(curvature) and curvature.ndim == 2:
        require(s.targets == 1)
        s.depth = cnp.PyArray_DIM(curvature, 1)
        s.root = <double*>vector_data(curvature, cnp.NPY_DOUBLE, s.size * s.depth)
    elif not callable(curvature):
        hessians = 1 if len(curvature) == 1 else s.targets
        s.hessian = <double*>vector_data(curvature, cnp.NPY_DOUBLE, hessians * s.size * s.size)
        s.hessian_pitch = (hessians > 1) * s.size * s.size
    room.append(new_vector(4 * length + s.depth, cnp.NPY_DOUBLE))
    s.bend = <double*>cnp.PyArray_DATA(room[0])
    s.image = s.bend + 4 * length
    s.before, s.start, s.start_slope = s.bend + length, s.bend + 2 * length, s.bend + 3 * length
    write_column(s.point, length, s.start, 1)
    write_column(s.slope, length, s.start_slope, 1)
    write_column(s.slope, length, s.before, 1)
    return s


def take_steps(curvature, cnp.ndarray point, slope, double start_loss, rule, Py_ssize_t count, bint keep_path):
    """Step `point` and its `slope` in place, at most `count` times, by a `stepping.Rule`, and return a `Burst`.

    `curvature` is the Hessian, (1 or targets, size, size). Coordinate steps also take its root, (size, depth), and
    batch steps a function that multiplies by it.
    """
    cdef bint by_coordinate, watch_rise
    cdef double epsilon, flat, change, J = start_loss
    rates, by_coordinate, epsilon, flat, watch_rise = rule
    require(point.ndim == 2)
    cdef Py_ssize_t steps = 0, length = cnp.PyArray_SIZE(point)
    cdef cnp.ndarray move = new_matrix(point.shape[0], point.shape[1], cnp.NPY_DOUBLE)
    cdef cnp.ndarray losses = new_vector(count, cnp.NPY_DOUBLE)
    cdef cnp.ndarray path = new_vector(keep_path * count * length, cnp.NPY_DOUBLE)
    cdef Stop stop = COUNTED
    cdef list room = []
    cdef Stepper s = stepper_for(curvature, point, slope, rates, move, room)
    require(s.hessian != NULL or by_coordinate == (s.root != NULL))
    with nogil:
        while stop == COUNTED and steps < count:
            if s.root:
                coordinate_step_by_root(s)
            elif by_coordinate:
                coordinate_step(s)
            else:
                batch_step(s)
            if not (s.hessian or s.root):
                with gil:
                    bend = curvature(move)
                    write_column(<double*>vector_data(bend, cnp.NPY_DOUBLE, length), length, s.bend, 1)
                add_scaled(s.slope, 1, s.bend, length)
            change = change_in_loss(s)
            J = J + change if isfinite(J + change) else INFINITY
            (<double*>losses.data)[steps] = 0 if J < 0 else J
            if keep_path:
                write_column(s.point, length, <double*>path.data + steps * length, 1)
            steps += 1
            if fabs(change) < epsilon:
                stop = LEVEL
            elif watch_rise and not change <= 0:
                stop = ROSE
            elif flat and inner(s.slope, s.slope, length) < flat:
                stop = FLAT
            elif J == INFINITY or (J < DEEPEST_FALL * start_loss and start_loss > 0):
                stop = FELL
    points = path.reshape(count, s.targets, s.size)[:steps] if keep_path else None
    return Burst(losses[:steps], points, <int>stop, sure_gain(s))
