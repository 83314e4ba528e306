# The float64 moments pass over one block, on all the threads.


@cython.final
@cython.no_gc
cdef class Summer(Hand):
    cdef Band band
    cdef double* totals  # for each task, one like the band's

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        self.band.panel.seek(start, stop)
        self.band.add_rows(self.totals + task * self.band.size)
        self.band.carry(self.totals + task * self.band.size)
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
        cdef Py_ssize_t lap, counted = 0, width = scaling.size + self.targets
        cdef Py_ssize_t height = products_height(width, scaling.variables, self.basis.is_rough)
        cdef double row_cost = products_cost(0, width) / (1 if self.monomials is None else 3)
        cdef Cut cut = cut_rows(rows, row_cost, 3 * width * width, height, n_jobs)
        cdef Summer summer
        while len(self.summers) < cut.threads:
            self.summers.append(summer := Summer.__new__(Summer))
            summer.band = Band(Panel(scaling.variables, self.targets, height, self.basis), 0, width, self.monomials)
        for summer in self.summers:
            summer.band.panel.adopt(scaling)
            summer.band.read(block)
            require(summer.band.panel.reader.rows == rows and sums.shape[0] == sums.shape[1] == width)
        for lap in range(cut.laps):
            self.sum_lap(&cut, lap, sums)
        if self.monomials is not None:
            self.monomials.fill_triangle(sums)
        copy_lower_to_upper(sums)
        for summer in self.summers:
            counted, summer.band.panel.arrays = counted + summer.band.panel.counted, None
        return counted

    cdef int sum_lap(self, const Cut* cut, Py_ssize_t lap, pair[:, ::1] sums) except -1:
        cdef Summer summer = self.summers[0]
        cdef Band band = summer.band
        cdef cnp.ndarray room = new_sums(cut.tasks * band.size)
        cdef double* totals = <double*>room.data
        cdef Py_ssize_t i, task, length
        for summer in self.summers:
            summer.totals = totals
        if cut.tasks == 1 and cut.rows * band.size < BRIEF_WORK:
            summer.do(0, 0, cut.rows)
        else:
            share_lap(self.summers, cut, lap)
        for i in range(band.last):
            length = i + 1 if band.monomials is None else band.columns
            for task in range(cut.tasks):
                add_terms(wide_row(sums, i), totals + task * band.size + i * band.pitch, length)
        return 0
