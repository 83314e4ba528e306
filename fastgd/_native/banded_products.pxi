# The float64 moments pass over few rows of many columns. A task with its own share of the rows would spend more on its
# p² sums than a thread saves, so here each takes a band of the triangle. No sum depends on where the bands meet.

cdef enum:
    BANDED_DEPTH = 16  # rows for each column; beyond, it costs more that every band copies them
    BANDED_ROWS = 4000  # at most: they fit one running sum, and a polynomial's repeated products are not yet copied


@cython.final
@cython.no_gc
cdef class BandSummer(Hand):
    cdef PyObject** bands
    cdef pair[:, ::1] sums

    cdef int do(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        return write_band(<Band>self.bands[task], self.sums)


cdef int write_band(Band band, pair[:, ::1] sums) except -1 nogil:
    cdef Py_ssize_t i, j
    cdef const double* recent = band.recent
    cdef wide* row
    band.add_rows(NULL)
    for i in range(band.first, band.last):
        row = wide_row(sums, i)
        for j in range(i + 1):
            row[j] = widen(recent[j])
        recent += band.pitch
    copy_lower_to_upper(sums, band.first, band.last)
    return 0


cpdef bint suits_bands(Py_ssize_t rows, Py_ssize_t width):
    return NARROW <= width and rows <= min(BANDED_DEPTH * width, BANDED_ROWS) and rows * width * width <= 8.0 * LAP_COST


cdef tuple sum_in_bands(tuple block, Py_ssize_t rows, Py_ssize_t targets, basis, n_jobs):
    """Return all the products of a block that `suits_bands`, and the rows that have weight."""
    cdef Scaling scaling = scaling_of(basis, targets)
    cdef Py_ssize_t task, first = 0, last, threads = 1, width = scaling.size + targets
    cdef Py_ssize_t height = products_height(width, scaling.variables)
    cdef double cost = rows * products_cost(0, width), lead = 2 * WAKING_COST / cost  # the caller's, while others wake
    require(suits_bands(rows, width) and rows <= CARRY * height)
    if cost > 5 * WAKING_COST:
        threads = min(<Py_ssize_t>sqrt(cost / WAKING_COST), width // NARROW + 1, <Py_ssize_t>thread_count(n_jobs))
    cdef list bands = []
    cdef Band band
    for task in range(1, threads + 1):
        last = width if task == threads else <Py_ssize_t>(width * sqrt(lead + (1 - lead) * task / threads)) // 4 * 4
        band = Band(Panel(scaling.variables, targets, min(height, rows), basis), first, last, None)
        band.panel.read(block)
        require(band.panel.reader.rows == rows)
        bands.append(band)
        first = last
    cdef cnp.npy_intp[2] shape = [width, width]
    cdef cnp.ndarray sums = cnp.PyArray_EMPTY(2, shape, cnp.NPY_CDOUBLE, 0)
    cdef BandSummer summer = BandSummer.__new__(BandSummer)
    summer.bands, summer.sums = PySequence_Fast_ITEMS(bands), borrow(sums, SOME_PAIRS)
    cdef Cut cut = Cut(threads, cost / threads, 1, threads, 1, threads)
    share_lap([summer] * threads, &cut, 0)
    return sums, band.panel.counted
