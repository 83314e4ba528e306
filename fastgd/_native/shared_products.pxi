# The float64 moments pass over one block, on all the threads.

cdef enum:
    ROUND_ROWS = 2_097_152  # that are cut into tasks at a time: longer float64 sums leave more rounding


@cython.final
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


cpdef Py_ssize_t sum_block(
    tuple block, Py_ssize_t rows, Py_ssize_t variables, Py_ssize_t targets, basis, n_jobs, pair[:, ::1] sums
) except -1:
    """Add all the products of a block to `sums`, which are zeros, and return the rows that have weight."""
    cdef Py_ssize_t top = 0, counted = 0, width = sums.shape[0], height = min(rows, products_height(width, variables))
    cdef Py_ssize_t rounds = rows // ROUND_ROWS + 1
    cdef Cut cut = cut_rows((rows + rounds - 1) // rounds, products_cost(0, width), 2 * width * width, n_jobs)
    cdef Monomials monomials = repeated_monomials(variables, basis.recipes, rows)
    cdef Summer summer
    summers = [Summer.__new__(Summer) for _ in range(cut.threads)]
    for summer in summers:
        summer.band = Band(Panel(variables, targets, height, basis), 0, width, monomials)
        summer.band.panel.read(block)
        require(summer.band.panel.reader.rows == rows and summer.band.panel.width == width == sums.shape[1])
    while top < rows:
        cut.rows = min(cut.rows, rows - top)
        sum_round(summers, cut, top, sums)
        top += cut.rows
    if monomials is not None:
        monomials.fill_triangle(sums)
    copy_lower_to_upper(sums)
    for summer in summers:
        counted += summer.band.panel.counted
    return counted


cdef int sum_round(list summers, Cut cut, Py_ssize_t top, pair[:, ::1] sums) except -1:
    cdef Band band = (<Summer>summers[0]).band
    cdef cnp.ndarray room = new_matrix(cut.tasks, band.size, cnp.NPY_DOUBLE)
    cdef double* totals = <double*>room.data
    cdef Py_ssize_t i, task, length
    cdef Summer summer
    for summer in summers:
        summer.cut, summer.top, summer.totals = cut, top, totals
    share_tasks(summers, cut.tasks)
    for i in range(band.last):
        length = i + 1 if band.monomials is None else band.columns
        for task in range(cut.tasks):
            add_terms(wide_row(sums, i), totals + task * band.size + i * band.pitch, length)
    return 0
