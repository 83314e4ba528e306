# Solve with the float64 factor, and refine the solutions against the Gram matrix in 106 bits.


cdef void improve(Cholesky factor, const wide* right, wide* coefficients, wide* residual, double* step) noexcept nogil:
    """Take one step towards the solution for one right-hand side. The last two are room to work in."""
    cdef Py_ssize_t j
    for j in range(factor.size):
        residual[j] = right[j]
    for j in range(factor.size):
        add_multiple(residual, negated(coefficients[j]), wide_row(factor.gram, j), factor.size)
    for j in range(factor.size):
        step[j] = residual[j].high
    factor.divide(step)
    for j in range(factor.size):
        coefficients[j] = plus(coefficients[j], widen(step[j]))


@cython.final
@cython.no_gc
cdef class Refiner(Hand):
    """Each task solves for one right-hand side."""

    cdef Cholesky factor
    cdef cnp.ndarray rights, solutions, room
    cdef Py_ssize_t rounds, work

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t _, size = self.factor.size
        cdef const wide* right = <wide*>self.rights.data + task * self.rights.shape[1]
        cdef wide* residual = <wide*>self.room.data
        for _ in range(self.rounds):
            improve(self.factor, right, <wide*>self.solutions.data + task * size, residual, <double*>(residual + size))
            pause(&self.work, WIDE_WORK * size * size)
        return 0


cdef cnp.ndarray refine_all(Cholesky factor, cnp.ndarray rights, Py_ssize_t rounds):
    require(rights.ndim == 2 and rights.shape[1] >= factor.size)
    cdef Py_ssize_t count = len(rights)
    vector_data(rights, cnp.NPY_CDOUBLE, count * rights.shape[1])
    cdef cnp.ndarray solutions = new_matrix(count, factor.size, cnp.NPY_CDOUBLE)
    cdef Cut cut = Cut(count, rounds * factor.size * factor.size, 1, count, 1, max(min(count, factor.threads), 1))
    cdef Refiner refiner
    cdef list refiners = [Refiner.__new__(Refiner) for _ in range(cut.threads)]
    for refiner in refiners:
        refiner.factor, refiner.rights, refiner.solutions, refiner.rounds = factor, rights, solutions, rounds
        refiner.room = new_vector(2 * factor.size + round_up(factor.size, STRIP), cnp.NPY_DOUBLE)
    share_lap(refiners, &cut, 0)
    return solutions
