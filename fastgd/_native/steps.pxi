# Batch and coordinate steps down a quadratic J. theta has one row for each target.

cpdef enum Stop:
    OUT_OF_ROOM  # `losses` is full
    LEVEL  # J changed by less than epsilon
    FLAT  # the gradient is small enough
    ROSE  # J went up
    FELL  # J fell so far that it must be measured afresh, or rounding would swamp it


def take_steps(
    curvature, double[:, ::1] theta, const double[:, ::1] start_slope, double start_loss, const double[:, ::1] rates,
    bint by_coordinate, double epsilon, double flat, bint watch_rise, double[::1] losses, double[:, :, ::1] path
):
    """Step theta in place, write J after each step (and theta, if `path` has room), and return (steps, why it stopped).

    `curvature` is the Hessian, once or for each target, or else a function that multiplies by it.
    """
    cdef Py_ssize_t step = 0, k, j, targets = theta.shape[0], size = theta.shape[1]
    cdef bint explicit = not callable(curvature)
    cdef const double[:, :, ::1] hessian = curvature if explicit else None
    cdef bint several = explicit and hessian.shape[0] > 1
    cdef const double[:, ::1] start = theta.copy(), bend
    cdef double[:, ::1] slope = start_slope.copy(), before = start_slope.copy(), moved = theta.copy()
    cdef double distance, change, steepness, J = start_loss
    cdef Stop stop = OUT_OF_ROOM
    require(slope.shape[0] == rates.shape[0] == targets and slope.shape[1] == rates.shape[1] == size)
    require(not several or hessian.shape[0] == targets)
    require(hessian.shape[1] == hessian.shape[2] == size if explicit else not by_coordinate)
    require(path.shape[0] in (0, losses.shape[0]) and path.shape[1] == targets and path.shape[2] == size)
    with nogil:
        while stop == OUT_OF_ROOM and step < losses.shape[0]:
            for k in range(targets):
                for j in range(size):
                    before[k, j] = slope[k, j]
                for j in range(size):
                    distance = (theta[k, j] - rates[k, j] * slope[k, j]) - theta[k, j]
                    theta[k, j] += distance
                    moved[k, j] = distance
                    if by_coordinate:
                        add_scaled(&slope[k, 0], distance, &hessian[k * several, j, 0], size)
                if explicit and not by_coordinate:  # from the start each time, so that errors do not pile up
                    for j in range(size):
                        slope[k, j] = start_slope[k, j]
                    for j in range(size):
                        distance = theta[k, j] - start[k, j]
                        add_scaled(&slope[k, 0], distance, &hessian[k * several, j, 0], size)
            if not explicit:
                with gil:
                    bend = curvature(moved)
                    require(bend.shape[0] == targets and bend.shape[1] == size)
                for k in range(targets):
                    add_scaled(&slope[k, 0], 1, &bend[k, 0], size)
            change = steepness = 0
            for k in range(targets):
                for j in range(size):
                    change += (before[k, j] + slope[k, j]) * moved[k, j] / 2  # exact for a quadratic, and no cancelling
                    steepness += slope[k, j] * slope[k, j]
                    if path.shape[0]:
                        path[step, k, j] = theta[k, j]
            J += change
            losses[step] = 0 if J < 0 else J
            step += 1
            if fabs(change) < epsilon:
                stop = LEVEL
            elif watch_rise and not change <= 0:
                stop = ROSE
            elif steepness < flat:
                stop = FLAT
            elif J < 1e-6 * start_loss and start_loss > 0:
                stop = FELL
    return step, stop
