# Imports and small helpers that every part shares.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, NAN, fabs, frexp, isfinite, ldexp, sqrt
from libc.string cimport memcpy, memset

cnp.import_array()

ctypedef double complex pair  # holds a 106-bit number; see wide.pxi

ctypedef fused summand:
    double
    pair

cdef enum:
    WORK_BETWEEN_PAUSES = 400_000_000  # multiplications: 10 to 50 ms, so Ctrl-C is prompt and the GIL is left alone
    BRIEF_WORK = 500_000  # multiplications, about 10 µs, for which the GIL is kept: letting go of it would show
    WIDE_WORK = 32  # what one in 106 bits counts for
    MARGIN = 16  # doubles about what one thread writes, so that no other thread's data shares those cache lines


cdef inline int require(bint condition) except -1:
    """Refuse arrays whose shapes disagree, since the loops do not check their bounds."""
    if not condition:
        raise ValueError("The kernel was given arrays whose shapes do not match.")
    return 0


cdef inline int pause(Py_ssize_t* work, Py_ssize_t amount) except -1 nogil:
    """Count the work of a long loop, and let Ctrl-C in once enough has been done."""
    work[0] += amount
    if work[0] > WORK_BETWEEN_PAUSES:
        work[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline void* resized(void* memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline cnp.ndarray new_vector(cnp.npy_intp length, int kind):
    return cnp.PyArray_ZEROS(1, &length, kind, 0)


cdef inline cnp.ndarray new_matrix(cnp.npy_intp rows, cnp.npy_intp columns, int kind):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, kind, 0)


cdef cnp.ndarray new_sums(cnp.npy_intp length):
    """Return zeros that are written now. A fresh page that is read first is mapped twice, which stops every thread."""
    cdef cnp.ndarray sums = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
    memset(sums.data, 0, length * sizeof(double))
    return sums


cdef inline cnp.ndarray new_room(Py_ssize_t rows, Py_ssize_t columns):
    """Return zeros for `aligned_view`, in rows that are an odd number of cache lines apart to spread over the cache."""
    return new_matrix(rows + 2, round_up(columns, 16) + 8, cnp.NPY_DOUBLE)


cdef inline double[:, ::1] aligned_view(double[:, ::1] room) noexcept:
    """Return the part in which each row starts a cache line, less a row at each end as a margin."""
    cdef Py_ssize_t skip = (-<size_t>&room[1, 0]) % 64 // sizeof(double)
    return room[1:room.shape[0] - 1, skip:skip + room.shape[1] - 8]


cdef double[:, ::1] aligned_matrix(Py_ssize_t rows, Py_ssize_t columns):
    return aligned_view(new_room(rows, columns))


cdef double[:, ::1] SOME_DOUBLES = new_matrix(1, 1, cnp.NPY_DOUBLE)
cdef pair[:, ::1] SOME_PAIRS = new_matrix(1, 1, cnp.NPY_CDOUBLE)


cdef inline summand[:, ::1] borrow(cnp.ndarray matrix, summand[:, ::1] like) noexcept:
    """Return a view of a new matrix in a tenth of the usual time. The view does not keep the matrix alive."""
    cdef summand[:, ::1] view = like
    view._data, view.strides[0] = matrix.data, matrix.shape[1] * sizeof(summand)
    view.shape[0], view.shape[1] = matrix.shape[0], matrix.shape[1]
    return view


cdef inline bint is_single(values):
    return cnp.PyArray_CheckExact(values) and cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT


cdef inline void* vector_data(cnp.ndarray vector, int kind, Py_ssize_t length) except NULL:
    """Check a vector and return its memory, in a tenth of a memoryview's time: that shows in the smallest fits."""
    require(cnp.PyArray_TYPE(vector) == kind and cnp.PyArray_ISCARRAY_RO(vector) and cnp.PyArray_SIZE(vector) == length)
    return cnp.PyArray_DATA(vector)
