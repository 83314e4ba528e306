# The float64 moments pass over one block, on all the threads.

cdef enum:
    ROUND_ROWS = 2_097_152  # that are cut into tasks at a time: longer float64 sums leave more rounding


@cython.final
@cython.no_gc
cdef class Summer(Hand):
    cdef Band band
    cdef Cut cut
    cdef Py_ssize_t top
    cdef double* totals  # for each task, one like the band's

    cdef int do(self, Py_ssize_t task) except -1 nogil:
        cdef Py_ssize_t height = self.band.panel.height
        cdef double* total = self.totals + task * self.band.size
        self.band.panel.seek(
            self.top + first_row(self.cut, task, height), self.top + first_row(self.cut, task + 1, height)
        )
        self.band.add_rows(total)
        self.band.carry(total)
        return 0


@cython.final
@cython.no_gc
cdef class Summing:
    """The means to sum blocks that have one kind of terms."""

    cdef object basis
    cdef Py_ssize_t targets
    cdef Monomials monomials
    cdef list summers

    def __cinit__(self, basis, Py_ssize_t targets, Py_ssize_t rows):
        self.basis, self.targets, self.summers = basis, targets, []
        self.monomials = repeated_monomials(len(basis.shift) - targets, basis.recipes, rows)

    cdef Py_ssize_t sum(
        self, tuple block, Py_ssize_t rows, const Scaling* scaling, n_jobs, pair[:, ::1] sums
    ) except -1:
        """Fill `sums`, which are zeros, and return the rows that have weight."""
        cdef Py_ssize_t top = 0, counted = 0, width = scaling.size + self.targets, rounds = rows // ROUND_ROWS + 1
        cdef double row_cost = products_cost(0, width) / (1 if self.monomials is None else 3)
        cdef Cut cut = cut_rows((rows + rounds - 1) // rounds, row_cost, 3 * width * width, n_jobs)
        cdef Summer summer
        cdef Panel panel
        while len(self.summers) < cut.threads:
            panel = Panel(scaling.variables, self.targets, products_height(width, scaling.variables), self.basis)
            self.summers.append(summer := Summer.__new__(Summer))
            summer.band = Band(panel, 0, width, self.monomials)
        for summer in self.summers:
            summer.band.panel.adopt(scaling)
            summer.band.panel.read(block)
            require(summer.band.panel.reader.rows == rows and sums.shape[0] == sums.shape[1] == width)
        while top < rows:
            cut.rows = min(cut.rows, rows - top)
            self.sum_round(cut, top, sums)
            top += cut.rows
        if self.monomials is not None:
            self.monomials.fill_triangle(sums)
        copy_lower_to_upper(sums)
        for summer in self.summers:
            counted, summer.band.panel.arrays = counted + summer.band.panel.counted, None
        return counted

    cdef int sum_round(self, Cut cut, Py_ssize_t top, pair[:, ::1] sums) except -1:
        cdef Summer summer = self.summers[0]
        cdef Band band = summer.band
        cdef cnp.ndarray room = new_sums(cut.tasks * band.size)
        cdef double* totals = <double*>room.data
        cdef Py_ssize_t i, task, length
        for summer in self.summers:
            summer.cut, summer.top, summer.totals = cut, top, totals
        if cut.tasks == 1 and cut.rows * band.size < BRIEF_WORK:
            summer.do(0)
        else:
            share_tasks(self.summers[:cut.threads], cut.tasks)
        for i in range(band.last):
            length = i + 1 if band.monomials is None else band.columns
            for task in range(cut.tasks):
                add_terms(wide_row(sums, i), totals + task * band.size + i * band.pitch, length)
        return 0


def sum_block(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return all the products of a block, and the rows that have weight."""
    cdef Scaling scaling = scaling_of(basis, targets)
    sums = new_matrix(scaling.size + targets, scaling.size + targets, cnp.NPY_CDOUBLE)
    return sums, Summing(basis, targets, rows).sum(block, rows, &scaling, n_jobs, sums)
