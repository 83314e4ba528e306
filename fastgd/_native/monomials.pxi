# The products of a polynomial's terms repeat: x² times y² is xy times xy. So each is summed once, and then copied.
#
# A term is its factors in order, with ones in front to fill the degree. Of all the pairs of terms with one product,
# the one that is summed has the earlier half of the factors on its left. So the terms that a term meets are those
# from some place on: a staircase. Its thinnest steps are turned to lie along the rows of the last term and of y.

cdef enum:
    REPAYING_ROWS = 4096  # with fewer, copying a product costs more than summing it


@cython.final
cdef class Monomials:
    cdef Py_ssize_t[:, ::1] factors  # of each term; variables count from 1, and 0 is the ones
    cdef Py_ssize_t[::1] children  # plus a variable: the term's product with it, unless it comes before its factors
    cdef Py_ssize_t[::1] start  # the first column that each term meets
    cdef Py_ssize_t size, degree

    def __init__(self, Py_ssize_t variables, const Py_ssize_t[:, ::1] recipes):
        cdef Py_ssize_t j, k, parent, variable
        self.size, self.degree = 1 + variables + recipes.shape[0], 1
        j = self.size - 1
        while j > variables:
            j, self.degree = recipes[j - 1 - variables, 0], self.degree + 1
        self.factors = new_matrix(self.size, self.degree, cnp.NPY_INTP)
        self.children, self.start = new_matrix(2, self.size, cnp.NPY_INTP)
        for j in range(1, self.size):
            parent = recipes[j - 1 - variables, 0] if j > variables else 0
            variable = recipes[j - 1 - variables, 1] if j > variables else j
            for k in range(1, self.degree):
                self.factors[j, k - 1] = self.factors[parent, k]
            self.factors[j, self.degree - 1], self.children[parent] = variable, j - variable
        for j in range(1, self.size - 1):
            for k in range(self.degree):
                self.start[j] = self.children[self.start[j]] + self.factors[j, self.degree - 1]

    cdef inline Py_ssize_t start_of(self, Py_ssize_t row) noexcept nogil:
        return self.start[row] if row < self.size else 0

    cdef cnp.ndarray steps(self, Py_ssize_t first, Py_ssize_t last):
        """Return those of some rows of the products that have any to sum, the longest first."""
        steps = sorted([(self.start_of(j), j) for j in range(first, last) if self.start_of(j) < self.size - 1])
        return cnp.PyArray_FROM_OT([row for _, row in steps], cnp.NPY_INTP)

    cdef void add_products(
        self, Panel panel, Py_ssize_t* row, Py_ssize_t count, double* out, Py_ssize_t out_pitch
    ) noexcept nogil:
        cdef Py_ssize_t j, end, rows
        cdef const double* columns = &panel.columns[0, 0]
        while count:
            rows, j = min(count, TILE_ROWS), self.start_of(row[0])
            end = self.size - 1 if j else panel.width
            while j < end:
                add_picked_tile(
                    rows, row, columns, columns + j * panel.pitch, panel.pitch, panel.padded, out + j, out_pitch,
                    next_span(&panel.ahead, 8, columns), False
                )
                j += 4
            row, count = row + rows, count - rows

    cpdef fill_triangle(self, pair[:, ::1] sums):
        """Complete the lower triangle from the staircase."""
        cdef Py_ssize_t i, j, k, from_i, mine, other, work = 0, degree = self.degree
        cdef Py_ssize_t halves[2]
        require(self.size <= sums.shape[0] == sums.shape[1])
        with nogil:
            for i in range(self.size - 1):
                for j in range(i + 1):
                    halves[0] = halves[1] = from_i = 0
                    for k in range(2 * degree):  # merge the two lists of factors
                        mine = self.factors[i, from_i] if from_i < degree else self.size
                        other = self.factors[j, k - from_i] if k - from_i < degree else self.size
                        halves[k >= degree] = self.children[halves[k >= degree]] + min(mine, other)
                        from_i += mine < other
                    k = halves[1] == self.size - 1
                    sums[i, j] = sums[halves[k], halves[1 - k]]
                pause(&work, WIDE_WORK * degree * i)


cpdef Monomials repeated_monomials(Py_ssize_t variables, recipes, Py_ssize_t rows):
    """Return None unless the terms include powers, and the rows are enough."""
    if recipes is None or rows < REPAYING_ROWS or recipes[0, 0] != recipes[0, 1]:
        return None
    return Monomials(variables, recipes)
