# A descent of a few steps on a small X, which would be over before Python had set up a walk.

cdef enum:
    FEW_STEPS = 16  # with more, the setting up no longer shows beside the reference's steps

BriefDescent = namedtuple("BriefDescent", "theta steps stopped loss gap")  # the gap is from J to its minimum


def short_descent(X, y, cnp.ndarray products, options, double least_pivot):
    """Return a `BriefDescent`, or None. The products are those of [1, X, y] as they are."""
    cdef Py_ssize_t i, j, n = len(X), p = len(products) - 2, steps = 0, most = min(options.n_iters, FEW_STEPS)
    vector_data(products, cnp.NPY_CDOUBLE, (p + 2) * (p + 2))
    cdef pair[:, ::1] sums = borrow(products, SOME_PAIRS)
    cdef cnp.npy_intp[3] shape = [1, p, p]
    cdef cnp.ndarray hessian = cnp.PyArray_EMPTY(3, shape, cnp.NPY_DOUBLE, 0), rates = new_vector(p, cnp.NPY_DOUBLE)
    for i in range(p):
        (<double*>rates.data)[i] = options.eta
        for j in range(p):
            (<double*>hessian.data)[i * p + j] = sums[1 + i, 1 + j].real * (2.0 / n)
    rule, point = (rates, options.method == "coordinate", options.epsilon, 0, True), options.initial_theta.copy()
    cdef int stop = FELL
    theta = point[0]
    while (measured := short_pass(theta, X, y, 0.0, LOSS_AND_GRADIENT)) is not None:
        J, slope = measured
        if stop == LEVEL or steps == options.n_iters:
            gap = Cholesky(products, 1 + p, least_pivot, 1, (0,)).gain(slope) * n
            return BriefDescent(theta, steps, stop == LEVEL, J, gap) if gap < INFINITY else None
        if steps == most:
            break
        losses, _, stop, _ = take_steps(hessian, point, slope, J, rule, most - steps, False)
        steps += len(losses)
        if stop == ROSE:
            break
    return None
