# The float64 factor of a Gram matrix. It tells how well float64 serves the data, and solves the usual, regular case.

cdef enum:
    TASK_COLUMNS = (31 // STRIP + 1) * STRIP  # more would reuse the cache better, and leave more to one thread
    THREAD_COLUMNS = 90  # for each thread; with fewer, they would mostly wait for each other
    CLEARANCE = 16  # how far the least eigenvalue must exceed a floor, since it is only an estimate


@cython.final
@cython.no_gc
cdef class Cholesky:
    """The factor U of the first `size` columns of a Gram matrix, scaled to a unit diagonal: gram = U.T @ U.

    A column is passed over if it is `barred`, or if earlier ones leave less than `threshold` of it unexplained. Later
    columns, the targets, are only measured.
    """

    cdef const pair[:, ::1] gram
    cdef cnp.ndarray memory  # of the next five
    cdef double* strips
    cdef double* scale
    cdef double* inverse  # of the factor's diagonal, and zero for a column that was passed over
    cdef double* unexplained
    cdef double* work
    cdef Py_ssize_t size
    cdef Py_ssize_t threads
    cdef atomic_long finished  # columns
    cdef double threshold
    cdef readonly Py_ssize_t rank
    cdef readonly double smallest  # an estimate of the least eigenvalue of the columns that were kept
    cdef readonly Py_ssize_t weakest  # the column that takes the greatest part in that direction
    cdef readonly double amplification  # by how much that column's coefficient magnifies an error in the sums

    def __init__(self, const pair[:, ::1] gram, Py_ssize_t size, double threshold, n_jobs, barred=()):
        self.prepare(gram, size, threshold, barred)
        self.complete(n_jobs)

    cdef int prepare(self, const pair[:, ::1] gram, Py_ssize_t size, double threshold, barred) except -1:
        cdef Py_ssize_t j, width = gram.shape[0], padded = round_up(width, STRIP)
        require(size <= width == gram.shape[1])
        if self.memory is None or self.gram.shape[0] != width:
            self.memory = new_vector(8 + 4 * padded + triangle_size(width), cnp.NPY_DOUBLE)
        else:
            memset(self.memory.data, 0, self.memory.shape[0] * sizeof(double))
        self.gram, self.size, self.threshold = gram, size, threshold
        self.finished, self.rank, self.amplification = 0, 0, 0
        self.scale = <double*>round_up(<Py_ssize_t>self.memory.data, 64)  # the start of a cache line
        self.inverse, self.unexplained = self.scale + padded, self.scale + 2 * padded
        self.work, self.strips = self.scale + 3 * padded, self.scale + 4 * padded
        for j in range(width):
            self.scale[j] = 1 / sqrt(gram[j, j].real) if gram[j, j].real > 0 else 0
            self.inverse[j] = j < size
        for j in barred:
            require(0 <= j < size)
            self.inverse[j] = 0
        return 0

    cdef int complete(self, n_jobs) except -1:
        cdef Py_ssize_t task, width = self.gram.shape[0], tasks = (width - 1) // TASK_COLUMNS + 1
        cdef Cut cut = Cut(width, width * width / 100.0, 1, tasks, 1, width // THREAD_COLUMNS)
        self.threads = 1
        if cut.threads < 2:
            for task in range(tasks):  # so brief that letting go of the GIL would show
                self.do_task(task * TASK_COLUMNS)
            self.probe()
        else:
            self.threads = cut.threads = min(cut.threads, <Py_ssize_t>thread_count(n_jobs))
            share_lap([Factoring(self) for _ in range(cut.threads)], &cut, 0)
            with nogil:
                self.probe()
        return 0

    cdef void do_task(self, Py_ssize_t first) noexcept nogil:
        """Work out a task's columns, as far down as the tasks that have finished allow, until all before it have."""
        cdef Py_ssize_t top, bottom = 0
        while bottom < first:
            top, bottom = bottom, self.finished
            if top == bottom:
                sched_yield()
            self.fill(first, top, bottom)
        self.fill(first, first, first + TASK_COLUMNS)
        self.finished = first + TASK_COLUMNS

    cdef void fill(self, Py_ssize_t first, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
        """Work out some rows of the task whose columns begin at `first`."""
        cdef Py_ssize_t left
        while top < bottom:
            left = max(first, top)
            while left < min(first + TASK_COLUMNS, self.gram.shape[0]):
                self.fill_block(top, left)
                left += STRIP
            top += STRIP

    cdef void fill_block(self, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
        """Work out a block, from those above it and from the strip in which its rows meet the diagonal."""
        cdef Py_ssize_t i, k = 0, rows = min(<int>STRIP, self.gram.shape[0] - top)
        cdef const double* earlier = self.strips + strip_start(top)
        cdef double* own = self.strips + strip_start(left)
        cdef double* row
        for i in range(top, top + rows):
            self.read_gram(i, left, own + i * STRIP)
        while k < top:
            for i in range((rows + 3) // 4):
                row = own + (top + 4 * i) * STRIP
                subtract_products(row, earlier + k * STRIP + 4 * i, own + k * STRIP, min(<int>DEPTH, top - k))
            k += DEPTH
        for i in range(rows):
            row = own + (top + i) * STRIP
            if i and i % 4 == 0:
                subtract_products(row, earlier + top * STRIP + i, own + top * STRIP, i)
            for k in range(top + i - i % 4, top + i):
                subtract_multiple(row, earlier[k * STRIP + i], own + k * STRIP)
            if top == left:
                self.judge(top + i, row[i])
            scale_past(top + i - left, row, self.inverse[top + i])

    cdef inline void read_gram(self, Py_ssize_t i, Py_ssize_t left, double* out) noexcept nogil:
        cdef const wide* row = wide_row(self.gram, i) + left
        cdef const double* scales = self.scale + left
        cdef double scale = self.scale[i]
        cdef Py_ssize_t j = 0, count = min(<int>STRIP, self.gram.shape[0] - left)
        while j + LANES <= count:
            store(out + j, load_evens(&row[j].high) * splat(scale) * load(scales + j))
            j += LANES
        for j in range(j, count):
            out[j] = row[j].high * scale * scales[j]

    cdef inline void judge(self, Py_ssize_t j, double unexplained) noexcept nogil:
        self.unexplained[j] = unexplained
        self.inverse[j] = 1 / sqrt(unexplained) if self.inverse[j] and unexplained > self.threshold else 0
        self.rank += self.inverse[j] != 0

    cdef void probe(self) noexcept nogil:
        """Find the weakest direction by two rounds of inverse iteration, from a fixed and irregular start."""
        cdef Py_ssize_t j, _
        cdef double norm = 1
        cdef unsigned int scramble = 1
        for j in range(self.size):
            scramble = scramble * 1664525u + 1013904223u
            self.work[j] = (scramble >> 8) / 8388608.0 - 1
        for _ in range(2):
            for j in range(self.size):
                self.work[j] /= norm
            substitute(self.strips, self.inverse, self.size, self.work)
            norm = sqrt(dot(self.work, self.work, self.size)) + 1e-300
        self.smallest = 1 / norm
        for j in range(self.size):
            if not fabs(self.work[j]) <= self.amplification:
                self.weakest, self.amplification = j, fabs(self.work[j])

    cdef double divide(self, double* x) noexcept nogil:
        """Replace x, which is as long as `work`, with inverse(gram) @ x. Return its length for columns of norm 1."""
        cdef Py_ssize_t j
        for j in range(self.size):
            x[j] *= self.scale[j]
        substitute(self.strips, self.inverse, self.size, x)
        cdef double length = sqrt(dot(x, x, self.size))
        for j in range(self.size):
            x[j] *= self.scale[j]
        return length

    def solve(self, cnp.ndarray rights, Py_ssize_t rounds):
        """Return a regression on the kept columns for each of `rights`, which begin as rows of the Gram matrix.

        Every round after the first refines them in 106 bits.
        """
        return refine_all(self, rights, rounds)

    cpdef double gain(self, cnp.ndarray slope) except -1:
        """Return slope @ inverse(gram) @ slope / 4 for the columns after the first, or infinity unless all were kept.

        If the slope is that of a sum of squares, Newton's step lowers the sum by so much.
        """
        cdef const double* values = <double*>vector_data(slope, cnp.NPY_DOUBLE, self.size - 1)
        if self.rank < self.size - 1:
            return INFINITY
        memcpy(self.work + 1, values, (self.size - 1) * sizeof(double))
        self.divide(self.work)
        return fabs(inner(self.work + 1, values, self.size - 1)) / 4

    def kept(self):
        """Return whether each column was kept."""
        result = new_vector(self.size, cnp.NPY_BOOL)
        result[:] = [self.inverse[j] != 0 for j in range(self.size)]
        return result

    cpdef list passed_over(self):
        """Return the columns that were passed over and are not all zeros."""
        return [j for j in range(self.size) if self.scale[j] and not self.inverse[j]]

    cpdef double least_unexplained(self):
        """Return the smallest share of a target that the kept columns leave unexplained."""
        cdef Py_ssize_t j
        cdef double least = 1
        for j in range(self.size, self.gram.shape[0]):
            least = min(least, self.unexplained[j]) if self.scale[j] else least
        return least

    def clears(self, cnp.ndarray floor):
        return self.is_above(<double*>vector_data(floor, cnp.NPY_DOUBLE, self.size))

    cdef bint is_above(self, const double* floor) noexcept:
        """Tell whether every column but those of zeros was kept, and lies well above the floor."""
        cdef Py_ssize_t j
        for j in range(self.size):
            if self.scale[j] and not (self.inverse[j] and self.smallest > CLEARANCE * floor[j] * self.scale[j] ** 2):
                return False
        return True


@cython.final
@cython.no_gc
cdef class Factoring(Hand):
    cdef Cholesky factor
    cdef Py_ssize_t work

    def __cinit__(self, Cholesky factor):
        self.factor = factor

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t first = task * TASK_COLUMNS
        self.factor.do_task(first)
        return pause(&self.work, first * first * TASK_COLUMNS)  # only now, since later tasks wait for this one
